import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { imageOf, importBytes } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { refusal, sandbox, write } from "../support/sandbox.js";

function packsOf({ path }) {
  return fs.readdirSync(join(path, "packs")).map((name) => join(path, "packs", name));
}

test.for([
  ["missing", (path) => fs.rmSync(path)],
  ["cut short", (path) => fs.truncateSync(path, 1000)],
])("nothing new comes to rely on a pack that is %s", async ([how, damage]) => {
  const { store, ws } = await sandbox({ a: noise(50_000) });
  await ws.snapshot();
  const elsewhere = await sandbox({ b: noise(50_000) });
  const image = await imageOf(elsewhere.store, (await elsewhere.ws.snapshot()).id);
  for (const path of packsOf(store)) damage(path);

  const other = await store.workspaces.create({});
  write(other.path, { c: noise(50_000) });
  expect((await refusal(other.snapshot(), "CORRUPT_DATA")).message).toContain(how);
  expect((await refusal(importBytes(store, image), "CORRUPT_DATA")).message).toContain(how);
  expect(await store.snapshots.list()).toHaveLength(1);
});

test.for([
  ["the pause", (ws) => ws.start().then(() => ws.pause())],
  ["an undo point", (ws, id) => ws.revert(id)],
])("verify finds the damage in %s", async ([what, save]) => {
  const { store, ws } = await sandbox({ a: "a" });
  const { id } = await ws.snapshot();
  const before = packsOf(store);
  write(ws.path, { unsaved: noise(50_000) });
  await save(ws, id);
  expect((await store.verify()).ok).toBe(true);
  for (const path of packsOf(store)) if (!before.includes(path)) fs.rmSync(path);
  expect((await store.verify()).problems).toMatchObject([
    { snapshot: null, area: "files", message: expect.stringContaining(`${what} of the workspace "main"`) },
  ]);
});
