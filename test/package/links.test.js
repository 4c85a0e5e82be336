/** What the pages point to is there. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PAGES, PROJECT } from "./pages.js";

const links = PAGES.flatMap(({ path, prose }) =>
  [...prose.matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, file, anchor]) => ({
    from: path,
    to: file ? join(dirname(path), file) : path,
    anchor,
  })),
);

function anchorsOf(path) {
  const headings = PAGES.find((page) => page.path === path)?.prose.match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every link leads to a file", () => {
  expect(links.length).toBeGreaterThan(50);
  expect(links.filter(({ to }) => !existsSync(join(PROJECT, to)))).toEqual([]);
});

test("every anchor leads to a heading", () => {
  const anchored = links.filter(({ anchor }) => anchor);
  expect(anchored.length).toBeGreaterThan(10);
  expect(anchored.filter(({ to, anchor }) => !anchorsOf(to).includes(anchor))).toEqual([]);
});

test("the README leads to every page of the manual", () => {
  const indexed = links.filter(({ from }) => from === "README.md").map(({ to }) => to);
  const manual = PAGES.map(({ path }) => path).filter((path) => path.startsWith("docs/"));
  expect(manual.filter((path) => !indexed.includes(path))).toEqual([]);
});

const mentions = (pattern) => PAGES.flatMap(({ text }) => text.match(pattern) ?? []);

test("every file of the project that a page names is there", () => {
  const named = mentions(/(?<=[` ])(?:bench|examples|scripts|src|stress|test)\/[\w./-]+\.(?:js|ts|md)\b/g);
  expect(named.length).toBeGreaterThan(10);
  // That one is in the samples' own project.
  expect(named.filter((path) => path !== "src/app.js" && !existsSync(join(PROJECT, path)))).toEqual([]);
});

test("the pages name npm scripts that exist, and the file that npm pack makes", () => {
  const { scripts, name, version } = JSON.parse(readFileSync(join(PROJECT, "package.json"), "utf8"));
  const named = mentions(/(?<=npm run (?:-s )?)\w[\w-]*/g);
  expect(named).toContain("bench");
  expect(named.filter((script) => !(script in scripts))).toEqual([]);
  expect(new Set(mentions(/varve-[\d.]+\.tgz/g))).toEqual(new Set([`${name}-${version}.tgz`]));
});

test("the page on internals lists exactly the folders of src", () => {
  const { prose } = PAGES.find(({ path }) => path === "docs/internals.md");
  const listed = [...prose.matchAll(/^\| `src\/(\w+)\/`/gm)].map(([, folder]) => folder);
  const folders = readdirSync(join(PROJECT, "src"), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(listed.sort()).toEqual(folders.map(({ name }) => name).sort());
});
