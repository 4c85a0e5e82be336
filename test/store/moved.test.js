import { cpSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { open, scratch, write } from "../support/sandbox.js";

async function storeWithOwnWorkspace() {
  const root = scratch();
  const store = await open(join(root, "first"));
  const ws = await store.workspaces.create({ name: "own" });
  write(ws.path, { file: "saved" });
  await ws.snapshot();
  await store.close();
  return { first: store.path, second: join(root, "second"), ws };
}

test("a workspace in a directory that the store chose moves with the store", async () => {
  const { first, second, ws } = await storeWithOwnWorkspace();
  renameSync(first, second);
  const store = await open(second);
  const { path } = await store.workspaces.get("own");
  expect(path).toBe(ws.path.replace(first, second));
  expect((await store.workspaces.find(join(path, "file"))).id).toBe(ws.id);
});

test("a copy of a store leaves the original's workspaces alone", async () => {
  const { first, second, ws } = await storeWithOwnWorkspace();
  cpSync(first, second, { recursive: true });
  const copy = await (await open(second)).workspaces.get("own");
  await copy.revert(null);
  expect(texts(readDisk(ws.path))).toEqual({ file: "saved" });
  expect(readDisk(copy.path)).toEqual({});
});
