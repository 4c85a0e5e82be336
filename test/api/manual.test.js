/** The manual names all that the report promises. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { API_PAGE, apiPage } from "../../scripts/api-page.js";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const REPORT = read("test/api/report.md");

const sorted = (names) => [...new Set(names)].sort();
const membersOf = (union) =>
  sorted(REPORT.match(new RegExp(`^type ${union} =[^;]*`, "m"))[0].match(/(?<=")[\w-]+(?=")/g));

/** The words that are set as code in one column of the tables under a heading. */
function column(page, heading, index) {
  const section = read(`docs/${page}`)
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  const rows = section.match(/^\|.*$(?!\n\| ?-)/gm);
  return sorted(rows.flatMap((row) => row.split("|")[index].match(/(?<=`)[\w-]+(?=`)/g) ?? []));
}

test("the API page is what the types say", async () => {
  expect(await apiPage(), "Run: npm run api-report").toBe(readFileSync(API_PAGE, "utf8"));
});

test("it has every call, option and field", () => {
  const names = sorted(
    REPORT.split("\n## Agent tools")[0].match(/(?<=^(?: +|function |const )(?:readonly )?)\w+(?=\??[:(])/gm),
  );
  const words = new Set(read("docs/api.md").match(/\w+(?=\??[:(])/g));
  expect(names.length).toBeGreaterThan(100);
  expect(names.filter((name) => !words.has(name))).toEqual([]);
});

test("the page of errors lists exactly the codes, reasons and limits", () => {
  expect(column("errors.md", "Codes", 1)).toEqual(membersOf("ErrorCode"));
  expect(column("errors.md", "Reasons", 2)).toEqual(membersOf("ErrorReason"));
  expect(column("errors.md", "Limits", 3)).toEqual(membersOf("ErrorLimit"));
});

test("the page of the command line lists exactly the commands", () => {
  const commands = sorted(REPORT.split("\n## Commands")[1].match(/(?<=^varve )[a-z]+/gm));
  expect(column("cli.md", "Commands", 2)).toEqual(commands);
});
