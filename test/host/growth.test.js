/** What a store keeps beside the files must grow no faster than they do. */

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { packBytes } from "../gc/packs.js";
import { afterDamage, catalogOf, withDatabase } from "../repair/damage.js";
import { open, sandbox, write } from "../support/sandbox.js";

test("ten times the depth of directories takes ten times the index", async () => {
  const sizes = [];
  for (const depth of [15, 150]) {
    const { ws } = await sandbox();
    execFileSync("mkdir", ["-p", `${"d".repeat(250)}/`.repeat(depth)], { cwd: ws.path });
    await ws.snapshot();
    sizes.push(fs.statSync(join(dirname(ws.statePath), "files.index")).size);
  }
  expect(sizes[1]).toBeLessThan(12 * sizes[0]);
});

test("a long list of skipped files is stored once, survives all that a snapshot does, and goes with the last", async () => {
  const names = Array.from({ length: 1000 }, (_, i) => `${(i * 2654435761).toString(36)}.bin`);
  const { root, store, ws } = await sandbox(Object.fromEntries(names.map((name) => [name, "too large"])), {
    maxFileSize: 4,
  });
  const first = await ws.snapshot({ allowEmpty: true });
  const rowBytes = (table, of = store) =>
    withDatabase(of, (db) => db.prepare(`SELECT total(length(body)) FROM ${table}`).pluck().get());
  const before = packBytes(store) + rowBytes("snapshots") + rowBytes("shared_fields");
  write(ws.path, { small: "1" });
  const second = await ws.snapshot();
  expect(packBytes(store) + rowBytes("snapshots") + rowBytes("shared_fields") - before).toBeLessThan(3000);
  expect(second.skipped).toHaveLength(names.length);

  await store.snapshots.remove(first.id);
  await store.gc({ thorough: true });
  await exportImage(store, second.id, join(root, "image"));
  const imported = await importImage(await open(join(root, "other")), join(root, "image"));
  expect(imported.snapshots[0].skipped).toEqual(second.skipped);

  const rebuilt = await afterDamage(store, () => fs.rmSync(catalogOf(store)));
  expect((await rebuilt.repair()).ok).toBe(true);
  expect((await rebuilt.snapshots.get(second.id)).skipped).toEqual(second.skipped);
  await rebuilt.workspaces.destroy(ws.id, { deleteSnapshots: true });
  await rebuilt.gc();
  expect([rowBytes("shared_fields", rebuilt), packBytes(rebuilt)]).toEqual([0, 0]);
});
