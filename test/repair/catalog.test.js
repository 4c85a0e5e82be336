import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { openStore } from "varve";
import { describe, expect, test } from "vitest";
import { packsOf, saveNoise } from "../gc/packs.js";
import { imageOf, importBytes } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { collect, open, refusal, sandbox, write } from "../support/sandbox.js";
import {
  affected,
  afterDamage,
  B,
  catalogOf,
  expectSound,
  flip,
  overwrite,
  spoil,
  twoSnapshots,
  wipeFrames,
  withDatabase,
} from "./damage.js";

const PAGE = 4096;
const lose = (store) => fs.rmSync(catalogOf(store));

function pagesOf(store, table) {
  const query = "SELECT pageno FROM dbstat WHERE name = ? ORDER BY path";
  return withDatabase(store, (db) => db.prepare(query).pluck().all(table));
}

const wipePage = (store, page) => overwrite(catalogOf(store), (page - 1) * PAGE, noise(PAGE));
const wipeTable = (table) => (store) => wipePage(store, pagesOf(store, table)[0]);
const run = (sql) => (store) => withDatabase(store, (db) => db.exec(`PRAGMA foreign_keys = OFF; ${sql}`));

describe("a store without a catalog that can be read", () => {
  test.for([
    ["is missing", lose],
    ["is empty", (store) => fs.truncateSync(catalogOf(store))],
    ["is one byte", (store) => fs.truncateSync(catalogOf(store), 1)],
    ["is noise", (store) => fs.writeFileSync(catalogOf(store), noise(8192))],
    [
      "is an empty database",
      (store) => {
        lose(store);
        new Database(catalogOf(store)).exec("VACUUM").close();
      },
    ],
  ])("refuses all else, and is rebuilt, when that %s", async ([, damage]) => {
    const made = await twoSnapshots({ exclude: ["cache/"], labels: { team: "x" }, config: { cpus: 2 } });
    const before = {
      snapshots: await made.store.snapshots.list(),
      files: readDisk(made.ws.path),
      info: await made.ws.info(),
    };
    const store = await afterDamage(made.store, damage);
    const packs = readDisk(join(store.path, "packs"));
    for (const call of [
      () => store.gc(),
      () => store.snapshots.list(),
      () => store.workspaces.create(),
      () => openStore(store.path, { readOnly: true }),
    ])
      expect((await refusal(call(), "CORRUPT_DATA")).message).toContain("repair");
    expect((await store.verify()).problems).toMatchObject([{ message: expect.stringContaining("catalog") }]);

    const { ok, rebuilt, notes } = await store.repair();
    expect([ok, rebuilt]).toEqual([
      true,
      { recovered: [made.first.id, made.second.id], leftOut: [], workspaces: [made.ws.id] },
    ]);
    expect(notes.join(" ")).toContain("later edits, merges and removals are lost");
    expect(readDisk(join(store.path, "packs"))).toEqual(packs);
    expect(await store.snapshots.list()).toEqual(before.snapshots);
    const ws = await store.workspaces.get("main");
    expect(await ws.info()).toEqual({ ...before.info, createdAt: expect.any(String) });
    expect(await collect(ws.changes())).toEqual([]);
    await expectSound(store);
    expect(await readSnapshot(store, "second")).toEqual(before.files);
  });
});

test("workspaces inside the store outlive the catalog and the next gc", async () => {
  const { store: old, ws: unknown } = await sandbox({ a: "never saved" });
  const managed = await old.workspaces.create({ name: "inside" });
  write(managed.path, { work: "never saved" });
  for (const { statePath } of [managed, unknown]) write(statePath, { memory: "state" });
  const store = await afterDamage(old, lose);
  const { notes } = await store.repair();
  await store.gc();
  expect(texts(readDisk((await store.workspaces.get(managed.id)).path))).toEqual({ work: "never saved" });
  for (const { statePath } of [managed, unknown]) expect(texts(readDisk(statePath))).toEqual({ memory: "state" });

  expect(notes).toContainEqual(expect.stringMatching(`${unknown.id}.*Update its path`));
  const ws = await store.workspaces.get(unknown.id);
  await ws.update({ name: "main", path: unknown.path });
  expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ a: "never saved" });
});

describe("a damaged catalog keeps all that only it knew:", () => {
  async function lived() {
    const made = await twoSnapshots();
    const { store, ws } = made;
    write(ws.path, { third: "3" });
    await ws.snapshot({ name: "third" });
    await store.snapshots.remove("second");
    await store.snapshots.update("first", { name: "renamed", labels: { edited: "yes" } });
    await store.templates.set("base", "renamed");
    await ws.setDefault("renamed");
    write(ws.path, { unsaved: "work" });
    await ws.revert("third");
    return made;
  }

  async function stateOf(store) {
    const ws = await store.workspaces.get("main");
    return [await store.snapshots.list(), await store.templates.list(), await ws.info(), await ws.undoPoints()];
  }

  const firstPage = (store) => wipePage(store, 1);
  test.for([
    ["the header", (store) => overwrite(catalogOf(store), 0, Buffer.alloc(100))],
    ["the first page", firstPage],
    ["the first page, after a vacuum", (store) => [run("VACUUM"), firstPage].map((step) => step(store))],
    ["the table of objects", wipeTable("objects")],
    ["the table of packs", wipeTable("packs")],
    ["an index", wipeTable("sqlite_autoindex_snapshots_1")],
    ["an index that is gone", run("DROP INDEX snapshots_by_parent")],
    ["an object's place", run("UPDATE objects SET slot = slot + 1 WHERE size = 40000")],
    ["an object's frame", run("UPDATE objects SET frame = 999 WHERE size = 40000")],
    ["a frame's place", run("UPDATE frames SET offset = offset + 1 WHERE id = 1")],
    ["a pack's row", run("DELETE FROM packs WHERE id = 1")],
    ["the totals", run("UPDATE totals SET pack_bytes = 1")],
    ["a snapshot's roots", run("UPDATE snapshots SET body = json_set(body, '$.roots', '52010000')")],
    ["a snapshot's excludes", run(`UPDATE snapshots SET body = json_set(body, '$.exclude', json('["*"]'))`)],
  ])("%s", async ([, damage]) => {
    const { store: old } = await lived();
    const before = await stateOf(old);
    const store = await afterDamage(old, damage);
    expect((await store.verify()).ok).toBe(false);
    const damagedBytes = fs.statSync(catalogOf(store)).size;
    const result = await store.repair();
    expect(result).toMatchObject({ ok: true, rebuilt: { recovered: [], leftOut: [], workspaces: [] }, notes: [] });
    expect(fs.statSync(result.setAside[0]).size).toBe(damagedBytes);
    expect(await stateOf(store)).toEqual(before);
    await expectSound(store);
    const ws = await store.workspaces.get("main");
    await ws.undo();
    expect(fs.readFileSync(join(ws.path, "unsaved"), "utf8")).toBe("work");
  });

  test.for([
    ["the table of snapshots", wipeTable("snapshots")],
    ["the rows of snapshots", run("UPDATE snapshots SET body = '{' || body")],
  ])("but for the edits, when that is %s", async ([, damage]) => {
    const { store: old, first } = await lived();
    const [, ...before] = await stateOf(old);
    const store = await afterDamage(old, damage);
    await refusal(store.snapshots.list(), "CORRUPT_DATA");
    expect((await store.repair()).rebuilt.recovered).toHaveLength(2);
    const [snapshots, ...after] = await stateOf(store);
    expect(snapshots.map(({ name, parent }) => [name, parent])).toEqual([
      ["first", null],
      ["third", first.id],
    ]);
    expect(after).toEqual(before);
    await expectSound(store);
  });

  test.for(["templates", "undo_points"])("but for the table of %s, and says so", async (table) => {
    const store = await afterDamage((await lived()).store, wipeTable(table));
    expect(await store.repair()).toMatchObject({ ok: true, notes: [expect.stringContaining(table)] });
  });

  test("whichever page is lost, the snapshots are not", async () => {
    const { root, store: old } = await lived();
    const ids = (await old.snapshots.list()).map(({ id }) => id);
    await old.close();
    for (let page = 1; page <= fs.statSync(catalogOf(old)).size / PAGE; page++) {
      const path = join(root, `copy-${page}`);
      fs.cpSync(old.path, path, { recursive: true });
      wipePage({ path }, page);
      const store = await open(path, { threads: 0 });
      expect((await store.repair()).problems, `page ${page}`).toEqual([]);
      expect((await store.snapshots.list()).map(({ id }) => id)).toEqual(expect.arrayContaining(ids));
      expect(await store.workspaces.list()).toMatchObject([{ name: "main" }]);
      await store.close();
    }
  });
});

test.for([
  [
    "two pages in the middle are lost",
    (store) => [3, 7].map((at) => wipePage(store, pagesOf(store, "snapshots")[at])),
  ],
  [
    "the file is cut short",
    (store) => fs.truncateSync(catalogOf(store), (pagesOf(store, "snapshots").at(-2) - 1) * PAGE),
  ],
])("only the rows that are gone lose their edits when %s", async ([, damage]) => {
  const { store: old, ws } = await sandbox({ a: "a" });
  for (let i = 0; i < 60; i++) await old.snapshots.update((await ws.snapshot()).id, { name: `edited-${i}` });
  const store = await afterDamage(old, damage);
  const { ok, rebuilt } = await store.repair();
  const snapshots = await store.snapshots.list();
  expect([ok, snapshots.length]).toEqual([true, 60]);
  expect(snapshots.filter(({ name }) => name === null).map(({ id }) => id)).toEqual(rebuilt.recovered);
  expect(rebuilt.recovered.length).toBeGreaterThan(0);
  expect(rebuilt.recovered.length).toBeLessThan(15);
});

describe("the record of a snapshot that gc has taken", () => {
  /** The second snapshot keeps nearly all of the first one's pack, so gc leaves the record of the middle one too. */
  async function withRemnant() {
    const { store, ws } = await sandbox();
    const first = await saveNoise(ws, { only: 50_000 });
    write(ws.path, { large: noise(900_000) });
    const middle = await ws.snapshot();
    fs.rmSync(join(ws.path, "only"));
    const last = await ws.snapshot();
    for (const { id } of [first, middle]) await store.snapshots.remove(id);
    await store.gc();
    return { store: await afterDamage(store, lose), middle, last };
  }

  test("does not bring back a broken snapshot", async () => {
    const { store, middle, last } = await withRemnant();
    const { ok, rebuilt, notes } = await store.repair();
    expect([ok, rebuilt.recovered, rebuilt.leftOut]).toEqual([true, [last.id], [middle.id]]);
    expect(notes).toContainEqual(expect.stringContaining(middle.id.slice(0, 8)));
    expect(await store.snapshots.list()).toMatchObject([{ id: last.id, parent: null, stats: { added: 1 } }]);
    await expectSound(store);
  });

  test("does so on request", async () => {
    const { store, middle } = await withRemnant();
    await store.repair();
    expect(affected(await store.repair({ rebuild: true }))).toEqual([`${middle.id} only`]);
  });
});

test("a flawed row is kept, and reported, where its record is lost too", async () => {
  const { store: old, first, firstPack } = await twoSnapshots();
  wipeFrames(firstPack, "record");
  const store = await afterDamage(old, run("UPDATE snapshots SET name = '' WHERE name = 'first'"));
  expect((await store.repair()).problems).toMatchObject([{ message: expect.stringContaining(first.id) }]);
  await store.snapshots.update(first.id, { name: "mended" });
  expect((await store.repair()).ok).toBe(true);
  await expectSound(store);
});

test("a catalog from an old backup is brought up to date", async () => {
  const { store: old, ws } = await sandbox({ a: "1" });
  await ws.snapshot();
  await old.close();
  const backup = fs.readFileSync(catalogOf(old));
  const newer = await open(old.path);
  write(ws.path, { a: "2" });
  const { id } = await (await newer.workspaces.get("main")).snapshot();
  const store = await afterDamage(newer, () => fs.writeFileSync(catalogOf(old), backup));
  expect((await store.repair()).rebuilt.recovered).toEqual([id]);
  expect(texts(await readSnapshot(store, id))).toEqual({ a: "2" });
});

test("a lost catalog and a damaged pack are mended together", async () => {
  const { store: old, first, second, firstPack } = await twoSnapshots();
  spoil(old, B);
  flip(firstPack, -1);
  const store = await afterDamage(old, lose);
  const { ok, healed, notes } = await store.repair();
  expect([ok, healed]).toEqual([true, [first.id, second.id]]);
  expect(notes).toContainEqual(expect.stringContaining("cannot be named"));
  await expectSound(store);
});

test("an import that was not trusted is not trusted after a rebuild", async () => {
  const elsewhere = await sandbox({ tool: "x" });
  fs.chmodSync(join(elsewhere.ws.path, "tool"), 0o4755);
  const { id } = await elsewhere.ws.snapshot();
  const { store: old } = await sandbox();
  await importBytes(old, await imageOf(elsewhere.store, id));
  const store = await afterDamage(old, lose);
  await store.repair();
  const fork = await store.workspaces.create({ from: id });
  expect([packsOf(store).length, fs.statSync(join(fork.path, "tool")).mode & 0o7777]).toEqual([1, 0o755]);
});

test("a file of an image cannot pass for a record, whatever its frame says", async () => {
  const elsewhere = await sandbox({ a: "a" });
  await elsewhere.ws.snapshot();
  const row = withDatabase(elsewhere.store, (db) => db.prepare("SELECT * FROM snapshots").get());
  const fields = { id: "f".repeat(32), parent: null, workspace: null, name: null, createdAt: 0 };
  write(elsewhere.ws.path, { b: JSON.stringify({ ...JSON.parse(row.body), ...fields, version: 1 }) });
  const { id } = await elsewhere.ws.snapshot();
  const image = await imageOf(elsewhere.store, [row.id, id]);
  for (let at = image.indexOf("varvepak") + 32; image[at] !== 0xff; at += 16 + image.readUInt32LE(at + 4))
    image[at] = 3;
  createHash("sha256")
    .update(image.subarray(0, -32))
    .digest()
    .copy(image, image.length - 32);

  const { store: old } = await sandbox();
  await importBytes(old, image);
  const store = await afterDamage(old, lose);
  expect((await store.repair()).rebuilt.recovered).toEqual([row.id, id]);
});

test("a rebuild does not pass over a watermark that it cannot read for the moment", async () => {
  const { store: first } = await twoSnapshots();
  const path = join(first.path, "watermark");
  const store = await afterDamage(first, () => {
    lose(first);
    fs.rmSync(path);
    fs.symlinkSync("watermark", path);
  });
  expect((await refusal(store.repair(), "IO")).message).toContain("watermark");
  fs.rmSync(path);
  fs.writeFileSync(path, `${"99".padStart(15, "0")}\n`);
  expect((await store.repair()).ok).toBe(true);
  await expectSound(store);
});
