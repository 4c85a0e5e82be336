/**
 * The life of one store, as a list of steps that the power losses and the faults both interrupt. Steps know everything
 * by name, so that any process can take one up, and the same seed always leads through the same states.
 *
 *   prepare      what the user does to the files first
 *   run          one call of the library; what it returns must be the same whenever it succeeds
 *   holds        what must be true once it is done, beyond what `observe` sees
 *   frees        it must work on a full disk
 *   mends        it begins with a damaged store, which only running it to the end makes sound
 *   repeatable   a second run changes nothing more
 */
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, importImage, openStore } from "varve";
import { damageCatalog, damagePack, edit, keepsDamagedCatalog, keepsDamagedPack, loseCatalog } from "./files.js";
import { liveContent, savedContent } from "./observe.js";
import { onRemote, REMOTE_KINDS, settingsIn } from "./remotes.js";

/** Each stands for a filesystem of its own: a sync of one does nothing for the other. */
export const DISKS = ["host", "work"];

/** What steps work on. `plot` is `{ root, inputs, seed, large, driver }`, and plain data. */
export class World {
  store;
  /** Sets this world's pushes apart from those of others that have the same snapshots. */
  nonce = "";

  constructor(plot) {
    this.plot = plot;
    this.storePath = join(plot.root, "host/data/store");
    settingsIn(plot.inputs);
  }

  async open() {
    // Nobody else has the store, so any wait would be for a lock that outlived its holder.
    this.store ??= await openStore(this.storePath, { threads: this.plot.large ? 2 : 0, lockTimeout: 1000 });
  }

  async close() {
    const { store } = this;
    this.store = undefined;
    await store?.close();
  }

  at(path) {
    return join(this.plot.root, "work", path);
  }

  create(options) {
    return this.store.workspaces.create({ ...options, driver: this.plot.driver });
  }

  workspace(name = "main") {
    return this.store.workspaces.get(name);
  }
}

const editing = (label) => async (world) => edit(await world.workspace(), world.plot, label);
const onMain = (call) => async (world) => void (await call(await world.workspace(), world));
const onStore = (call) => async (world) => void (await call(world.store, world));

const snapshot = (name) => ({
  name: `snapshot ${name}`,
  prepare: editing(name),
  run: onMain((ws) => ws.snapshot({ name })),
  holds: async ({ store }, { live }) => assert.deepEqual(await savedContent(store, name), live),
});

/** The watcher's first scan finds the edits, and the snapshot then looks only where it is told to. */
const watchedSnapshot = (name) => ({
  ...snapshot(name),
  name: `snapshot ${name}, with a watcher`,
  run: onMain(async (ws) => {
    const watcher = await ws.watch();
    await ws.snapshot({ name }).finally(() => watcher.close());
  }),
});

const remove = (name, outcome, more) => ({
  name: `remove (${outcome})`,
  run: onStore(async ({ snapshots }) => assert.equal((await snapshots.remove(name)).outcome, outcome)),
  frees: true,
  ...more,
});

const importing = (input, options, more) => ({
  name: `import ${input}`,
  run: onStore((store, { plot }) => importImage(store, join(plot.inputs, input), options)),
  ...more,
});

const exporting = (format, options) => ({
  name: `export ${format}`,
  run: onStore((store, world) => exportImage(store, "two", world.at(format), { format, ...options })),
  async holds(world, { acknowledged }) {
    if (!acknowledged && !fs.existsSync(world.at(format))) return;
    // Docker reads this file, but an import does not.
    if (format === "oci") assert.equal(JSON.parse(fs.readFileSync(world.at("oci/manifest.json"))).length, 1);
    const other = await openStore(world.at(`${format}-store`), { threads: 0 });
    try {
      const { snapshots } = await importImage(other, world.at(format));
      const [copy, original] = [await savedContent(other, snapshots[0].id), await savedContent(world.store, "two")];
      assert.deepEqual(copy.files, original.files);
    } finally {
      await other.close();
      fs.rmSync(world.at(`${format}-store`), { recursive: true });
    }
  },
});

async function onOwnRemote(world, kind, work) {
  const { id } = await world.store.snapshots.get("two");
  return onRemote(world.plot, kind, id + world.nonce, (remote) => work(remote, id));
}

const pushing = (kind) => ({
  name: `push ${kind}`,
  run: async (world) =>
    void (await onOwnRemote(world, kind, (remote, id) =>
      remote.push(world.store, id, { history: true, tag: "tip" }),
    )),
  holds: (world, { acknowledged }) =>
    onOwnRemote(world, kind, async (remote, id) => {
      if (!acknowledged && (await remote.list()).length === 0) return;
      assert.deepEqual(await savedContent(remote, acknowledged ? "tip" : id), await savedContent(world.store, id));
      assert.deepEqual((await remote.verify({ full: true })).problems, []);
    }),
});

const pulling = (kind, name, optionsFor, more) => ({
  name: `pull ${name}`,
  run: onStore((store, world) =>
    onRemote(world.plot, kind, "input", (remote) =>
      remote.pull(store, "tip", { history: true, ...optionsFor(world) }),
    ),
  ),
  ...more,
});

const gc = (name) => ({
  name,
  run: onStore((store) => store.gc({ thorough: true })),
  repeatable: true,
  frees: true,
});

async function paths(changes) {
  const all = [];
  for await (const { kind, path } of changes) all.push(`${kind} ${path}`);
  return all;
}

const hasState = (name) => async (world) => fs.readdirSync((await world.workspace(name)).statePath);

/** A checkout's files are not synced, so they may be anything after a reboot, but the host must be told. */
const checkedOut =
  (name) =>
  async (world, { acknowledged, rebooted }) => {
    await hasState(name)(world);
    const { path, recovery } = await (await world.workspace(name)).info();
    assert(fs.existsSync(path) || !acknowledged, "The workspace's directory is missing.");
    assert(recovery !== null || !rebooted, "The reboot is not reported.");
  };

const repair = (name, damage, holds) => ({
  name,
  prepare: damage,
  run: async ({ store, plot }) => (await store.repair({ from: [join(plot.inputs, "image")] })).problems,
  holds,
  mends: true,
  repeatable: true,
});

async function undoReachesWork(world, { live }) {
  const ws = await world.workspace();
  await ws.undo({ id: (await ws.undoPoints()).findLast(({ unsaved }) => unsaved).id });
  assert.deepEqual(liveContent(ws), live);
}

/** Only the files that an apply replaces are in its undo point. A power loss may harm the others. */
async function undoReachesReplacedWork(world, { live }) {
  const ws = await world.workspace();
  const [{ paths }] = await ws.undoPoints();
  assert(paths.includes("notes.txt"), "The apply has replaced no unsaved work.");
  await ws.undo();
  const { files } = liveContent(ws);
  for (const path of paths) assert.deepEqual(files[path], live.files[path], path);
}

const OPENING = [
  {
    name: "create the store",
    run: (world) => world.open(),
    repeatable: true,
    holds: (_world, { acknowledged, hadStore }) => assert(hadStore || !acknowledged, "The store is gone."),
  },
  {
    name: "create a workspace",
    run: onStore((_, world) => world.create({ name: "main", path: world.at("main") })),
    holds: hasState("main"),
  },
  snapshot("one"),
  snapshot("two"),
];

const MIDDLE = [
  watchedSnapshot("three"),
  { name: "set a template", run: onStore(({ templates }) => templates.set("base", "two")) },
  { name: "label", run: onStore(({ snapshots }) => snapshots.update("two", { labels: { good: "yes" } })) },
  {
    name: "fork a snapshot",
    run: onStore((_, world) => world.create({ name: "copy", from: "base" })),
    holds: checkedOut("copy"),
  },
  { name: "revert", prepare: editing("unsaved"), run: onMain((ws) => ws.revert("two")), holds: undoReachesWork },
  {
    name: "apply",
    prepare: editing("ours"),
    run: onMain((ws) => ws.apply("three", { onConflict: "theirs" })),
    holds: undoReachesReplacedWork,
  },
  remove("three", "deleted"),
];

const SWEEPING = [remove("one", "merged-into-child"), gc("gc")];

const ENDING = [
  { name: "close and open", run: (world) => world.close().then(() => world.open()) },
  importing("image", {}, { repeatable: true }),
  importing("tar", { name: "archive" }),
  exporting("varve"),
  exporting("oci", { directory: true }),
  snapshot("four"),
  remove("four", "merged-into-live", {
    holds: async (world, { live }) => assert.deepEqual(liveContent(await world.workspace()), live),
  }),
  {
    name: "fork a workspace",
    run: onMain((ws, world) => ws.fork({ name: "twin", path: world.at("twin") })),
    holds: checkedOut("twin"),
  },
  {
    name: "pause",
    prepare: editing("paused"),
    run: onMain((ws) => ws.pause()),
    async holds(world, { live }) {
      const ws = await world.workspace();
      await ws.resume();
      assert.deepEqual(liveContent(ws), live);
    },
  },
  { name: "resume", run: onMain((ws) => ws.resume()) },
  { name: "list changes", run: async (world) => paths((await world.workspace()).changes()) },
  { name: "diff", run: ({ store }) => paths(store.snapshots.diff("two", "guest")) },
  { name: "read a view", run: ({ store }) => savedContent(store, "two") },
  { name: "verify", run: async ({ store }) => (await store.verify({ full: true })).ok },
  { name: "usage", run: async ({ store }) => (await store.usage()).snapshots.map((each) => each.logicalBytes) },
  {
    name: "set the default",
    run: onMain(async (ws, { store }) => ws.setDefault((await store.snapshots.get("guest")).id)),
  },
  { name: "cleanup", run: onMain((ws) => ws.cleanup()), holds: checkedOut("main") },
  { name: "undo", run: onMain((ws) => ws.undo()), holds: checkedOut("main") },
  { name: "destroy", run: onStore(({ workspaces }) => workspaces.destroy("copy", { discard: true })), frees: true },
  {
    name: "create a workspace in the store",
    run: onStore((_, world) => world.create({ name: "inner" })),
    holds: async (world) => liveContent(await world.workspace("inner")),
  },
  { name: "remove a template", run: onStore(({ templates }) => templates.remove("base")), frees: true },
  {
    name: "prune",
    frees: true,
    run: onStore((store) => store.prune({ keepNone: true, includeNamed: true, labels: { spare: "yes" } })),
    prepare: ({ store }) => store.snapshots.update("guest-child", { labels: { spare: "yes" } }),
  },
  gc("gc again"),
  repair("repair a pack", damagePack, keepsDamagedPack),
  repair("repair the catalog", damageCatalog, keepsDamagedCatalog),
  repair("repair a lost catalog", loseCatalog),
];

const MOVING = [
  ...REMOTE_KINDS.map(pushing),
  pulling("plain", "plain", () => ({}), { repeatable: true }),
  pulling(
    "encrypted",
    "encrypted, into a workspace",
    (world) => ({ to: { name: "moved", path: world.at("moved") } }),
    { holds: checkedOut("moved") },
  ),
];

/** The large story is short: it is there for worker threads, and for writes that fill more than one pack. */
export function stepsOf({ large }) {
  return large ? [...OPENING, ...SWEEPING] : [...OPENING, ...MIDDLE, ...SWEEPING, ...ENDING, ...MOVING];
}
