/** What an earlier version wrote opens whole, for good. If one of these fails, mend the library, and not the fixture. */
import { createReadStream, readFileSync, readlinkSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage, openImage } from "varve";
import { describe, expect, onTestFinished, test } from "vitest";
import { needsOverlay } from "../overlay/support.js";
import { newSite, useMinio } from "../remote/support.js";
import { catalogOf, overwrite, withDatabase } from "../repair/damage.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { isRoot } from "../support/needs.js";
import { collect, open, refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { SETTINGS, TREES } from "./fixtures/1/contents.js";
import { NOTES, PASSPHRASE, REPOSITORY, RETENTION, STEP } from "./fixtures/2/contents.js";
import { expectContent, expectFields, fixturesOf, SOUND } from "./fixtures.js";
import { parseImage } from "./second-implementation.js";
import { forgeSnapshot, plant, readingOf, withinReach } from "./trees.js";
import { SETS } from "./unpack.js";

const FAMILY = { base: null, edit: "base", branch: "base" };
const HISTORY = { base: null, edit: "base" };
const SINCE_FORMAT_2 = SETS.filter((set) => Number(set) >= 2);
const IN_STORE = { ...FAMILY, imported: null };
const EDIT_LAYER = ["added added", "modified chunked", "deleted fifo", "modified readme", "deleted wide/150"];

const emptyStore = () => open(join(scratch(), "store"));

function expectOnDisk(ws, { files, state }) {
  expect(readDisk(ws.path)).toEqual(readingOf(withinReach(files)));
  expect(readDisk(ws.statePath)).toEqual(readingOf(withinReach(state)));
}

/** Even without root, where owners and devices are only carried forward, a fork comes to the same digest. */
async function expectForks(store, key, { ID, FACTS }) {
  const ws = await store.workspaces.create({ from: ID[key], compat: SETTINGS.compat });
  expectOnDisk(ws, TREES[key]);
  expect((await ws.snapshot({ rescan: true })).digest).toBe(FACTS.snapshots[key].digest);
  return ws;
}

const arriving = () => ({ trusted: true, to: { path: join(scratch(), "moved"), compat: SETTINGS.compat } });

/** The workspace "main" has arrived with its history. */
async function expectMoved(set, store, { workspace }) {
  const { ID } = fixturesOf(set);
  const { exclude, ignoreFile, maxFileSize, labels, config, requireStopped } = SETTINGS;
  const settings = { exclude, ignoreFile, maxFileSize, labels, config, requireStopped };
  expectFields(workspace, { ...settings, active: ID.edit, default: ID.base });
  expectOnDisk(workspace, TREES.edit);
  expect((await store.snapshots.list({ workspace: workspace.id })).map(({ id }) => id)).toEqual([ID.base, ID.edit]);
  await expectContent(store, ID.base, TREES.base);
}

test("the same files, captured anew, have the same digest", async () => {
  const [{ ws }, { FACTS }] = [await sandbox(), fixturesOf("1")];
  for (const key of ["base", "edit", "many"]) {
    expect(forgeSnapshot(TREES[key]).digest).toBe(FACTS.snapshots[key].digest);
    const [files, state] = [withinReach(TREES[key].files), withinReach(TREES[key].state)];
    plant(ws.path, files);
    plant(ws.statePath, state);
    const { digest } = isRoot ? FACTS.snapshots[key] : forgeSnapshot({ files, state });
    expect((await ws.snapshot()).digest).toBe(digest);
  }
});

describe.each(SETS)("a store of the fixtures %s", (set) => {
  const { FACTS, ID, unpack, expectSnapshots } = fixturesOf(set);

  test.each([{ readOnly: false }, { readOnly: true }])("has all its snapshots: %o", async (options) => {
    const store = await open(unpack("store"), options);
    await expectSnapshots(store, IN_STORE);
    expect(await store.verify({ full: true })).toEqual(SOUND);
    expect(await store.templates.list()).toEqual([{ name: "golden", snapshot: ID.base }]);
    const rows = (await store.snapshots.tree()).map((row) => [
      row.id,
      row.depth,
      row.trusted,
      row.activeIn.sort(),
      row.defaultIn,
    ]);
    expect(rows.sort()).toEqual(
      [
        [ID.base, 0, true, [], ["main"]],
        [ID.edit, 1, true, ["main"], []],
        [ID.branch, 1, true, [], []],
        [ID.imported, 0, false, ["live", "paused"], []],
      ].sort(),
    );
    expect(await summary(store.snapshots.layer("edit"))).toEqual(EDIT_LAYER);
    expectFields((await store.snapshots.get("edit")).stats, { added: 1, modified: 2, deleted: 2 });
  });

  test("has all its workspaces, and those in its own directory have moved with it", async () => {
    const store = await open(unpack("store"));
    const [main, live, paused, ...others] = await store.workspaces.list();
    expect(others).toEqual([]);
    const selections = { active: ID.edit, default: ID.base, origin: null };
    expectFields(main, {
      name: "main",
      status: "stopped",
      driver: "directory",
      ...FACTS.workspaces.main,
      ...SETTINGS,
      ...selections,
    });
    for (const [info, name, status] of [
      [live, "live", "stopped"],
      [paused, "paused", "paused"],
    ]) {
      const facts = FACTS.workspaces[name];
      const home = join(store.path, "workspaces", facts.id);
      const paths = { path: join(home, "files"), statePath: join(home, "state") };
      expectFields(info, {
        name,
        status,
        ...facts,
        ...paths,
        active: ID.imported,
        default: null,
        origin: ID.imported,
      });
    }
  });

  test("has the unsaved changes and the state of a workspace", async () => {
    const ws = await (await open(unpack("store"))).workspaces.get("live");
    expectOnDisk(ws, TREES.live);
    for (const [area, path] of [
      ["files", "notes"],
      ["state", "chat.json"],
    ]) {
      // Without root, tar has changed the owners.
      const changes = (await collect(ws.changes({ area }))).filter(
        ({ fields }) => isRoot || `${fields}` !== "owner",
      );
      expect(await summary(changes)).toEqual([`modified ${path}`]);
    }
  });

  test("resumes a paused workspace from the pause alone", async () => {
    const store = await open(unpack("store"));
    const ws = await store.workspaces.get("paused");
    await store.gc({ thorough: true });
    expect((await ws.resume()).status).toBe("stopped");
    expectOnDisk(ws, TREES.paused);
    await expectContent(store, (await ws.snapshot()).id, TREES.paused);
  });

  test("brings back the work in an undo point", async () => {
    const store = await open(unpack("store"));
    const ws = await store.workspaces.get("main");
    await store.gc({ thorough: true });
    const [point, ...others] = await ws.undoPoints();
    expect(others).toEqual([]);
    expectFields(point, { id: FACTS.undoPoint, active: ID.branch, unsaved: true, restored: false, paths: null });
    await ws.update({ path: scratch() });
    expect((await ws.undo()).active).toBe(ID.branch);
    expectOnDisk(ws, TREES.undone);
  });

  test("forks, and can be written to and collected", async () => {
    const store = await open(unpack("store"));
    await refusal(store.workspaces.create({ from: "golden" }), "SNAPSHOT_NOT_RESTORABLE");
    const ws = await expectForks(store, "base", { ID, FACTS });
    const { blocks, size } = statSync(join(ws.path, "sparse"));
    expect(512 * blocks).toBeLessThan(size / 2);
    write(ws.path, { readme: "today" });
    const today = await ws.snapshot();
    // The old objects are found, and not stored again.
    expect(today.storedBytes).toBeLessThan(4096);
    await store.snapshots.remove(ID.branch);
    await store.gc({ thorough: true });
    await store.close();

    const again = await open(store.path);
    expect(await again.verify({ full: true })).toEqual(SOUND);
    await expectContent(again, ID.edit, TREES.edit);
    expect(texts(await readSnapshot(again, today.id))).toEqual({
      ...texts(readingOf(TREES.base.files)),
      readme: "today",
    });
  });

  test("remembers the ancestors that an import lacked", async () => {
    const [store, file] = [await open(unpack("store")), join(scratch(), "image")];
    await exportImage(store, "imported", file);
    expect(parseImage(readFileSync(file)).manifest.snapshots[0].ancestors).toEqual(["a".repeat(32)]);
  });

  test("gets its snapshots back from the packs, when its catalog is lost", async () => {
    const path = unpack("store");
    rmSync(join(path, "catalog.db"));
    const store = await open(path);
    const { ok, rebuilt } = await store.repair();
    expect([ok, rebuilt.recovered.sort()]).toEqual([
      true,
      Object.keys(IN_STORE)
        .map((key) => ID[key])
        .sort(),
    ]);
    expect((await store.snapshots.get(ID.edit)).name).toBe("as-taken");
    for (const key of Object.keys(IN_STORE)) await expectContent(store, ID[key], TREES[key]);
    expectFields(await (await store.workspaces.get("main")).info(), SETTINGS);
  });

  // Where each table begins depends on which schema was vacuumed.
  test.each([
    { vacuumed: false, upgraded: false },
    { vacuumed: true, upgraded: false },
    { vacuumed: true, upgraded: true },
  ])("loses nothing with the first page of its catalog: %o", async ({ vacuumed, upgraded }) => {
    const stateOf = async (store) => [
      await store.snapshots.list(),
      await (await store.workspaces.get("main")).undoPoints(),
    ];
    const path = unpack("store");
    // The fixtures leave the last table empty, which a VACUUM moves furthest.
    const lastTable = (db) => db.prepare("SELECT * FROM shortfalls").all();
    const rows = withDatabase({ path }, (db) => {
      db.exec("INSERT INTO shortfalls SELECT key, 'files', '', 'x', x'00', NULL, 1 FROM workspaces");
      if (vacuumed) db.exec("VACUUM");
      return lastTable(db);
    });
    if (upgraded) await (await open(path)).close();
    overwrite(catalogOf({ path }), 0, Buffer.alloc(4096));
    const store = await open(path);
    expect(await store.repair()).toMatchObject({ ok: true, notes: [] });
    expect(await stateOf(store)).toEqual(await stateOf(await open(unpack("store"))));
    await store.close();
    expect(withDatabase(store, lastTable)).toEqual(rows);
  });

  test("mounts an overlay with its live layer", async (context) => {
    needsOverlay(context);
    const store = await open(unpack("overlay-store"));
    const ws = await store.workspaces.get("overlay");
    expectFields(await ws.info(), {
      ...FACTS.workspaces.overlay,
      driver: "overlay",
      mounted: true,
      active: ID.imported,
    });
    expectOnDisk(ws, TREES.overlay);
    await expectContent(store, (await ws.snapshot()).id, TREES.overlay);
    await ws.revert("imported");
    expectOnDisk(ws, TREES.imported);
    expect(await store.verify({ full: true })).toEqual(SOUND);
  });
});

describe.each(SETS)("an image of the fixtures %s", (set) => {
  const { FACTS, ID, fixture, expectSnapshots } = fixturesOf(set);

  async function opened(name) {
    const image = await openImage(fixture(name));
    onTestFinished(() => image.close());
    expect(await image.verify()).toEqual(SOUND);
    return image;
  }

  test("is read without a store", async () => {
    const image = await opened("whole.varve");
    expect(image.base).toBeNull();
    await expectSnapshots(image, FAMILY);
    expect(await summary(image.snapshots.layer("edit"))).toEqual(EDIT_LAYER);
  });

  test.each([fixture, (name) => createReadStream(fixture(name))])(
    "is imported, and forks: way %#",
    async (input) => {
      const store = await emptyStore();
      await importImage(store, input("whole.varve"), { trusted: true });
      await expectSnapshots(store, FAMILY);
      await expectForks(store, "edit", { ID, FACTS });
    },
  );

  test("that is thin needs its base, and is whole with it", async () => {
    const { id, digest } = FACTS.snapshots.base;
    expect((await opened("thin.varve")).base).toEqual({ id, digest });
    const store = await emptyStore();
    await refusal(importImage(store, fixture("thin.varve")), "SNAPSHOT_NOT_FOUND");
    await importImage(store, fixture("whole.varve"));
    await store.snapshots.remove(ID.edit);
    await store.gc({ thorough: true });
    expect((await importImage(store, fixture("thin.varve"))).added).toEqual([ID.edit]);
    await expectSnapshots(store, FAMILY);
  });
});

describe("with a server", () => {
  useMinio();
  describe.each(SETS)("and the fixtures %s", (set) => {
    const { FACTS, ID, unpack, uploadedRemote, expectSnapshots } = fixturesOf(set);
    const ON_REMOTE = { ...FAMILY, many: null };

    test("a remote is read by range, and pulled", async () => {
      const remote = await (await uploadedRemote()).open();
      await expectSnapshots(remote, ON_REMOTE);
      expect(await remote.verify({ full: true })).toEqual(SOUND);
      expect(await remote.tags.list()).toEqual([
        { name: "latest", snapshot: ID.edit },
        { name: "team/stable", snapshot: ID.base },
      ]);
      const store = await emptyStore();
      for (const ref of ["team/stable", "latest", ID.branch, ID.many])
        await remote.pull(store, ref, { trusted: true });
      await expectSnapshots(store, ON_REMOTE);
      await expectForks(store, "edit", { ID, FACTS });
    });

    test("a remote takes pushes, tags, a removal and a gc", async () => {
      const site = await uploadedRemote();
      const [remote, store] = [await site.open(), await open(unpack("store"))];
      expect((await remote.push(store, "edit")).added).toBe(false);
      await remote.push(store, "imported", { tag: "latest", expect: ID.edit });
      await remote.tags.set("dropped", ID.many, { expect: null });
      await remote.remove(ID.branch);
      await remote.gc({ thorough: true, grace: 0 });

      const other = await site.open();
      await expectSnapshots(other, { base: null, edit: "base", many: null, imported: null });
      expect(await other.verify({ full: true })).toEqual(SOUND);
      expect((await other.snapshots.get("latest")).id).toBe(ID.imported);
    });

    test("a store is pushed to a new remote", async () => {
      const [remote, store] = [await (await newSite()).open(), await open(unpack("store"))];
      for (const key of Object.keys(IN_STORE)) await remote.push(store, ID[key]);
      await expectSnapshots(remote, IN_STORE);
    });
  });

  describe.each(SINCE_FORMAT_2)("and the histories of the fixtures %s", (set) => {
    const { FACTS, uploadedRemote, expectSnapshots } = fixturesOf(set);

    test.each(["history-remote", "encrypted-remote"])("%s becomes a workspace, also after a gc", async (name) => {
      const site = await uploadedRemote(name);
      for (const key of name === "encrypted-remote" ? [FACTS.key, PASSPHRASE] : [undefined]) {
        const [remote, store] = [await site.open({ key }), await emptyStore()];
        await expectSnapshots(remote, HISTORY);
        expect(await remote.verify({ full: true })).toEqual(SOUND);
        await remote.gc({ thorough: true, grace: 0 });
        await expectMoved(set, store, await remote.pull(store, "team/latest", { history: true, ...arriving() }));
      }
    });
  });
});

describe.each(SINCE_FORMAT_2)("what format 2 added, in the fixtures %s", (set) => {
  const { FACTS, fixture, unpack } = fixturesOf(set);

  test.each([
    ["history.varve", "no key", undefined],
    ["encrypted.varve", "a key", FACTS.key],
    ["encrypted.varve", "a passphrase", PASSPHRASE],
  ])("%s becomes a workspace with %s", async (name, _, key) => {
    const store = await emptyStore();
    await expectMoved(set, store, await importImage(store, fixture(name), { key, ...arriving() }));
  });

  test("a retention policy is applied", async () => {
    const store = await open(unpack("agent-store"));
    expect((await (await store.workspaces.get("agent")).info()).retention).toEqual(RETENTION);
    expect((await store.applyRetention()).removed).toEqual([FACTS.steps.old]);
    expectFields(await store.snapshots.get(FACTS.steps.last), { labels: STEP, repositories: [REPOSITORY] });
    expect(await store.verify({ full: true })).toEqual(SOUND);
  });

  test("an apply is remembered and can be undone, and a fork is relocated", async () => {
    const store = await open(unpack("agent-store"));
    const ws = await store.workspaces.get("agent");
    const notes = () => readFileSync(join(ws.path, "notes"), "utf8");
    expect(notes()).toBe(NOTES.applied);
    expect(await ws.apply("forked", { dryRun: true })).toMatchObject({ changes: [], base: FACTS.forked });
    await ws.undo();
    expect(notes()).toBe(NOTES.unsaved);
    const fork = await store.workspaces.create({ from: FACTS.steps.last });
    expect(readlinkSync(join(fork.path, "link"))).toBe(join(fork.path, "notes"));
  });
});
