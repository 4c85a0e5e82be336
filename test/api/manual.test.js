/** The manual names all that the report promises. */
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
const REPORT = read("test/api/report.md");

/** The words that a page sets as code, outside its samples. */
function namesIn(page) {
  const spans = read(`docs/${page}`)
    .replace(/^```.*?^```$/gms, "")
    .match(/`[^`]+`/g);
  return new Set(spans.join(" ").match(/[\w-]+/g));
}

function expectNamed(names, ...pages) {
  expect(names.length).toBeGreaterThan(10);
  const named = pages.map(namesIn);
  expect([...new Set(names)].filter((name) => !named.some((page) => page.has(name)))).toEqual([]);
}

const membersOf = (union) => REPORT.match(new RegExp(`^type ${union} =[^;]*`, "m"))[0].match(/(?<=")[\w-]+(?=")/g);

test("every call, option and field of varve and varve/s3", () => {
  const sections = REPORT.split(/^## /m).filter((section) => /^varve(\/s3)?\n/.test(section));
  const declarations = sections.flatMap((section) => section.split("\n\n"));
  const members = (text) => text.match(/(?<=^(?: +|function |const )(?:readonly )?)\w+(?=\??[:(])/gm) ?? [];
  const isError = (text) => /^(class VarveError|interface ErrorDetails)/.test(text);
  expectNamed(declarations.filter((text) => !isError(text)).flatMap(members), "api.md");
});

test("every code, reason and limit", () => {
  expectNamed([...membersOf("ErrorCode"), ...membersOf("ErrorReason")], "errors.md");
  expectNamed(membersOf("ErrorLimit"), "limits.md", "errors.md");
});

test("and no code or reason that there is not", () => {
  const [codes, reasons] = read("docs/errors.md").split("\n## Reasons\n");
  const rows = reasons.match(/^\|.*/gm).map((row) => row.split("|")[2]);
  const listed = (text, pattern) => [...new Set(text.match(pattern))].sort();
  expect(listed(codes, /(?<=^\| `)[A-Z_]+/gm)).toEqual(membersOf("ErrorCode").sort());
  expect(listed(rows.join(), /(?<=`)[a-z-]+(?=`)/g)).toEqual(membersOf("ErrorReason").sort());
});
