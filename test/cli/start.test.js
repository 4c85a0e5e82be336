import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch, write } from "../support/sandbox.js";
import { commandLine, MAIN } from "./run.js";

test("a snapshot loads no script of the package that the code cache lacks", () => {
  const root = scratch();
  write(root, {
    "project/file": "text",
    "list.cjs": 'process.on("exit", () => console.error(JSON.stringify(Object.keys(require.cache))));',
  });
  const varve = commandLine(root, join(root, "project"));
  varve.ok("init");
  const { status, stderr } = varve.with({ NODE_OPTIONS: `--require ${join(root, "list.cjs")}` }).run("snapshot");
  expect(status, stderr).toBe(0);
  const scripts = JSON.parse(stderr).filter((path) => /\/dist\/[^/]+\.cjs$/.test(path));
  expect(scripts).toEqual([MAIN, join(MAIN, "../command.cjs")]);
});
