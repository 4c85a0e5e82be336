import * as fs from "node:fs";
import { join } from "node:path";
import { openStore } from "varve";
import { expect, test } from "vitest";
import { overLimit } from "../limits/support.js";
import { open, scratch } from "../support/sandbox.js";

test("a store at the longest path can be repaired, and one further is refused before anything is made", async () => {
  const root = scratch();
  const path = `${join(root, "d".repeat(250))}/`.padEnd(480, "s");
  await overLimit(openStore(`${path}s`), "store-path", 480);
  expect(fs.readdirSync(root)).toEqual([]);
  const store = await open(path);
  const { id } = await (await store.workspaces.create()).snapshot({ allowEmpty: true });
  expect((await store.repair({ rebuild: true })).ok).toBe(true);
  expect(await store.snapshots.list()).toMatchObject([{ id }]);
});
