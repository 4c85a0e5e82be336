import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sandbox } from "../support/sandbox.js";

const DEPTH = 1900;

test("a deep tree with a file at every level is saved and forked", async () => {
  const { store, ws } = await sandbox({});
  for (let [level, path] = [0, ws.path]; level < DEPTH; level++) {
    path += "/d";
    mkdirSync(path);
    writeFileSync(`${path}/f`, String(level));
  }
  const { id, stats } = await ws.snapshot();
  expect(stats.files).toBe(DEPTH);
  const fork = await store.workspaces.create({ from: id });
  expect(readFileSync(join(fork.path, "d/".repeat(DEPTH), "f"), "utf8")).toBe(String(DEPTH - 1));
});
