import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { imageOf, importBytes } from "../image/hosts.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { sandbox, write } from "../support/sandbox.js";
import { affected, afterDamage, B, catalogOf, expectSound, spoil, twoSnapshots } from "./damage.js";

beforeEach(needsRoot);

const lose = (store) => fs.rmSync(catalogOf(store));

test.for([
  ["mounted", () => {}],
  ["unmounted, as after a reboot", (path) => execFileSync("umount", [path])],
])("an overlay workspace that is %s outlives the catalog", async ([, meanwhile]) => {
  const { store: old, ws: source } = await sandbox({ kept: "1", deleted: "2" });
  await source.snapshot({ name: "base" });
  const { id, path } = await old.workspaces.create({ from: "base", driver: "overlay" });
  write(path, { unsaved: "3" });
  fs.rmSync(join(path, "deleted"));
  const store = await afterDamage(old, lose);
  meanwhile(path);
  expect((await store.repair()).ok).toBe(true);
  await expectSound(store);
  const ws = await store.workspaces.get(id);
  expect((await ws.info()).driver).toBe("overlay");
  expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ kept: "1", unsaved: "3" });
  expect(texts(readDisk(path))).toEqual({ kept: "1", unsaved: "3" });
});

test("what an overlay withheld does not become trusted with the loss of the catalog", async () => {
  const elsewhere = await sandbox({ tool: "x" });
  fs.chmodSync(join(elsewhere.ws.path, "tool"), 0o4755);
  const { id } = await elsewhere.ws.snapshot();
  const { store: old } = await sandbox();
  await importBytes(old, await imageOf(elsewhere.store, id));
  const overlay = await old.workspaces.create({ name: "overlay", from: id, driver: "overlay" });
  await overlay.snapshot();
  const store = await afterDamage(old, lose);
  await store.repair();
  const fork = await store.workspaces.create({
    from: (await (await store.workspaces.get("overlay")).snapshot()).id,
  });
  expect(fs.statSync(join(fork.path, "tool")).mode & 0o7777).toBe(0o755);
});

test("a cached layer heals what no workspace shows any more", async () => {
  const { store, ws, first, second } = await twoSnapshots();
  const overlay = await store.workspaces.create({ from: "first", driver: "overlay" });
  for (const { path } of [ws, overlay]) fs.rmSync(join(path, "dir/b"));
  spoil(store, B);
  expect(await store.repair()).toMatchObject({ ok: true, healed: [first.id, second.id] });
});

test("an overlay workspace can be saved when the pages of its base are lost for good", async () => {
  const { store, ws, secondPack, second } = await twoSnapshots();
  const overlay = await store.workspaces.create({ from: "second", driver: "overlay" });
  for (const { path } of [ws, overlay]) write(path, { "dir/more": "text" });
  // Its time is part of the page, which so cannot be made again from the layer either.
  for (const key of fs.readdirSync(join(store.path, "layers")))
    fs.utimesSync(join(store.path, "layers", key, "files/dir"), 1, 1);
  fs.rmSync(secondPack);
  expect(affected(await store.repair())).toEqual([`${second.id} `]);
  expect(await readSnapshot(store, (await overlay.snapshot()).id)).toEqual(readDisk(overlay.path));
  await overlay.revert("first");
  await store.snapshots.remove(second.id);
  await expectSound(store);
});
