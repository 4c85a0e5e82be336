import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { scratch, write } from "../support/sandbox.js";

const SCRIPT = fileURLToPath(new URL("../../scripts/check-imports.js", import.meta.url));

function check(files) {
  const root = scratch();
  write(root, files);
  const { status, stderr } = spawnSync(process.execPath, [SCRIPT, root], { encoding: "utf8" });
  return { status, problem: stderr.trim() };
}

it("the import check accepts imports that point one way, and types that are erased", () => {
  const files = {
    "errors.ts": 'import type { Json } from "./api/common.js";',
    "layers/a.ts": 'import type { Readable } from "node:stream";\nimport type { B } from "./b.js";',
    "layers/b.ts": 'import "./a.js";',
    "platform/native.ts": 'load("./varve.node");',
    "gc/sweep.ts": 'import "../layers/b.js";\nexport const sweep = task("sweep", run);',
    "worker.ts": "const TASKS: Task[] = [sweep];",
    "cli/main.ts": 'import { openStore } from "../index.js";',
  };
  expect(check(files)).toEqual({ status: 0, problem: "" });
});

it.each([
  ["gc/ comes after tree/", { "tree/a.ts": 'import {\n  b,\n} from "../gc/b.js";' }],
  ["top level comes after gc/", { "gc/a.ts": 'export type { B } from "../store.js";' }],
  ["has no place in ORDER", { "helpers/a.ts": "" }],
  ["cycle: gc/a.ts -> gc/b.ts -> gc/a.ts", { "gc/a.ts": 'import "./b.js";', "gc/b.ts": 'import "./a.js";' }],
  [
    "layers/a.ts -> errors.ts -> node:util",
    { "layers/a.ts": 'import "../errors.js";', "errors.ts": 'await import("node:util");' },
  ],
  ["loads the addon outside platform/", { "files/a.ts": 'load(new URL("varve.node", import.meta.url));' }],
  ["loads the addon outside platform/", { "files/a.ts": 'import { loadOwnAddon } from "../platform/addons.js";' }],
  ["imports errors.ts, not index.ts", { "cli/a.ts": 'import { quote } from "../errors.js";' }],
  ["the task sweep, which worker.ts does not list", { "gc/a.ts": 'const sweep = transaction(\n  "sweep", f);' }],
  ["the task stage, which worker.ts does not list", { "gc/a.ts": 'const stage = wrapper("stage", f);' }],
])("the import check reports: %s", (problem, files) => {
  expect(check(files)).toEqual({ status: 1, problem: expect.stringContaining(problem) });
});
