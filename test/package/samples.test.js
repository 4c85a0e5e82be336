import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { scratch, write } from "../support/sandbox.js";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

/** Runs the JavaScript samples of some pages, in order and in one directory, and returns what they print. */
function runSamples(...pages) {
  const cwd = scratch();
  write(cwd, { "project/README.md": "the project" });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(PROJECT, join(cwd, "node_modules/varve"));
  const samples = pages.flatMap((page) => [
    ...readFileSync(join(PROJECT, page), "utf8").matchAll(/```js\n(.*?)```/gs),
  ]);
  const run = ([, input]) =>
    execFileSync(process.execPath, ["--input-type=module"], { cwd, input, encoding: "utf8" });
  return { cwd, printed: samples.map(run).join("") };
}

test("the README's sample runs", () => {
  expect(readdirSync(join(runSamples("README.md").cwd, "store/workspaces"))).toHaveLength(2);
});

test("the samples of the library and of images run", () => {
  expect(runSamples("docs/library.md", "docs/images.md").printed).toMatch(/^\/.*\nthe project\n\/.*\ntrue\n$/);
});

test("the sample of the agent tools runs", () => {
  expect(runSamples("docs/agents.md").printed).toBe("text/markdown\nthe project\n");
});

test("the samples of embedding run", () => {
  expect(runSamples("docs/embedding.md").printed).toBe("WRITER_CONFLICT\nstopped\ncold boot\n3 saved\n");
});

test("every link between pages leads to a file", () => {
  const pages = [
    "README.md",
    ...readdirSync(join(PROJECT, "docs"))
      .filter((page) => page.endsWith(".md"))
      .map((page) => `docs/${page}`),
  ];
  const targets = pages.flatMap((page) =>
    [...readFileSync(join(PROJECT, page), "utf8").matchAll(/\]\((?!https:)([^)#]+)/g)].map(([, to]) =>
      join(dirname(page), to),
    ),
  );
  expect(targets.length).toBeGreaterThan(10);
  expect(targets.filter((target) => !existsSync(join(PROJECT, target)))).toEqual([]);
});
