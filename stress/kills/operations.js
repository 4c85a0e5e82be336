/**
 * Each operation prepares a world, and returns
 *   call           what the victim is to do;
 *   steps          functions from one state of the world to the next: a kill may fall between two, not within one
 * and optionally
 *   check          what else must hold, given whether the call is known to be done;
 *   damage         what to do to the store once it is closed;
 *   simplify       what to make of each state before it is compared;
 *   isRepeatable   whether the call can be made again in the state that a kill left.
 */
import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, generateKey, openStore } from "varve";
import { without } from "../../test/support/disk.js";
import { expectOneOf, imageContent, liveContent, readIfThere } from "../audit.js";
import { edit, TOP_DIRECTORIES } from "../edits.js";

const omit = (object, key) => Object.fromEntries(Object.entries(object).filter(([each]) => each !== key));
const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, map(value)]));

const setWorkspace = (name, fields) => (state) => ({
  ...state,
  workspaces: { ...state.workspaces, [name]: { status: "stopped", ...state.workspaces[name], ...fields } },
});

const addSnapshot = (name, parent, content) => (state) => ({
  ...state,
  snapshots: { ...state.snapshots, [name]: { parent, content } },
});

const removeSnapshot = (name) => (state) => {
  const replace = (ref) => (ref === name ? state.snapshots[name].parent : ref);
  return {
    snapshots: mapValues(omit(state.snapshots, name), (each) => ({ ...each, parent: replace(each.parent) })),
    workspaces: mapValues(state.workspaces, (each) => ({ ...each, active: replace(each.active) })),
  };
};

const atOnce =
  (...steps) =>
  (state) =>
    steps.reduce((now, step) => step(now), state);

/** The model knows each file's mtime, which by default becomes the current time where other files stay. */
const SAVED_TIMES = { touch: false };

const revertTo = (world, ws, name) => setWorkspace(ws.name, { active: name, content: world.contents.get(name) });

async function editedWorkspace(world) {
  return world.edit(await world.anyWorkspace());
}

/** A new workspace with a chain of snapshots that nothing else needs. */
async function branch(world) {
  const origin = await world.anySnapshot();
  const ws = await world.store.workspaces.create({ ...world.newWorkspace(), from: origin.id });
  const labels = { branch: ws.name };
  return { ws, origin, labels, newestFirst: (await world.snapshots(ws, 3, labels)).reverse() };
}

/** What a revert discards must be one undo away, even if the revert was finished by another process. */
function undoBringsBack(world, ws) {
  const work = liveContent(ws);
  return async (isDone) => {
    if (!isDone) return;
    await (await world.store.workspaces.get(ws.id)).undo(SAVED_TIMES);
    expectOneOf(liveContent(ws), [work], "Undo does not bring back the unsaved work");
  };
}

async function snapshot(world, call = "snapshot") {
  const [ws, name] = [await editedWorkspace(world), world.newName("snapshot")];
  const content = liveContent(ws);
  world.contents.set(name, content);
  const add = (state) => addSnapshot(name, state.workspaces[ws.name].active, content)(state);
  return { call: [call, ws.name, { name }], steps: [atOnce(add, setWorkspace(ws.name, { active: name }))] };
}

const entriesOf = ({ files }, isWanted) => Object.entries(files).filter(([path]) => isWanted(path));

/** The files of one content, with those below `top` taken from another. */
function graft(content, top, other) {
  const own = entriesOf(content, (path) => !path.startsWith(top));
  return { ...content, files: Object.fromEntries([...own, ...entriesOf(other, (path) => path.startsWith(top))]) };
}

async function revertPart(world) {
  const [ws, { id, name }] = [await editedWorkspace(world), await world.anySnapshot()];
  const saved = world.contents.get(name);
  const top = world.random.pick(TOP_DIRECTORIES.filter((path) => saved.files[path]));
  const content = graft(liveContent(ws), top, saved);
  return {
    call: ["revert", ws.name, id, { ...SAVED_TIMES, paths: [top] }],
    steps: [setWorkspace(ws.name, { content })],
  };
}

/** No snapshot holds what is excluded, so its only copy must come through. */
async function revertWhole(world) {
  const [ws, { id, name }] = [await editedWorkspace(world), await world.anySnapshot()];
  const excluded = join(ws.path, "excluded");
  await ws.update({ exclude: ["excluded"] });
  if (world.random.chance(0.5)) edit({ path: excluded, statePath: excluded }, world.random, 3);
  const content = graft(world.contents.get(name), "excluded", liveContent(ws));
  const checkUndo = undoBringsBack(world, ws);
  return {
    call: ["revert", ws.name, id, SAVED_TIMES],
    steps: [setWorkspace(ws.name, { active: name, content })],
    check: (isDone) => checkUndo(isDone).then(() => fs.rmSync(excluded, { recursive: true, force: true })),
  };
}

/** An apply gives files the current time, which no model knows. */
const timeless = (content) => ({ ...content, files: without(content.files, "mtimeNs") });

/** A fork's changes come into a workspace that has unsaved work, and all or none of them must be there. */
async function apply(world) {
  const { origin, newestFirst } = await branch(world);
  const ws = await world.store.workspaces.create({ ...world.newWorkspace(), from: origin.id });
  const unsaved = world.newName("unsaved");
  fs.writeFileSync(join(ws.path, unsaved), "work");
  const work = timeless(liveContent(ws));
  const files = { ...world.contents.get(newestFirst[0]).files, [unsaved]: work.files[unsaved] };
  async function check(isDone) {
    if (isDone) await (await world.store.workspaces.get(ws.id)).undo();
    expectOneOf(timeless(liveContent(ws)), [work], "The workspace is not as it was before the apply");
    // A snapshot keeps the saved times of the files that the undo has touched, so no later round may use these.
    await world.store.workspaces.destroy(ws.id, { deleteFiles: true, discard: true });
  }
  return {
    call: ["apply", ws.name, (await world.store.snapshots.get(newestFirst[0])).id],
    steps: [setWorkspace(ws.name, { content: timeless({ ...work, files }) })],
    simplify: (state) => setWorkspace(ws.name, { content: timeless(state.workspaces[ws.name].content) })(state),
    check,
  };
}

async function undo(world) {
  const ws = await editedWorkspace(world);
  const work = (await world.observe()).workspaces[ws.name];
  await ws.revert((await world.anySnapshot()).id);
  return { call: ["undo", ws.name], steps: [setWorkspace(ws.name, work)] };
}

async function createFromSnapshot(world) {
  const [options, { id, name }] = [world.newWorkspace(), await world.anySnapshot()];
  return { call: ["create", { ...options, from: id }], steps: [revertTo(world, options, name)] };
}

/** Over files of which there is no other copy. */
async function adopt(world) {
  const options = world.newWorkspace("empty");
  edit({ path: options.path, statePath: options.path }, world.random, 20);
  const files = readIfThere(options.path);
  return {
    call: ["create", options],
    steps: [setWorkspace(options.name, { active: null, content: { files, state: {} } })],
    check: () => expectOneOf(readIfThere(options.path), [files], "The adopted directory has changed"),
  };
}

async function fork(world) {
  const [ws, { name, path }] = [await editedWorkspace(world), world.newWorkspace()];
  const copy = (state) => {
    const { active, content } = state.workspaces[ws.name];
    return setWorkspace(name, { active, content: { files: content.files, state: {} } })(state);
  };
  return { call: ["fork", ws.name, { name, path }], steps: [copy] };
}

/** As if the host had lost them. An overlay's are emptied through the mount. */
function loseDirectories(world, ws) {
  for (const root of [ws.path, ws.statePath]) {
    for (const name of fs.readdirSync(root)) fs.rmSync(join(root, name), { recursive: true });
    if (world.driver === "directory") fs.rmdirSync(root);
  }
}

async function pause(world) {
  const ws = await editedWorkspace(world);
  const work = liveContent(ws);
  async function check(isDone) {
    if (!isDone) return;
    loseDirectories(world, ws);
    await (await world.store.workspaces.get(ws.id)).resume();
    expectOneOf(liveContent(ws), [work], "The pause does not hold the workspace");
  }
  return { call: ["pause", ws.name], steps: [setWorkspace(ws.name, { status: "paused" })], check };
}

async function resume(world) {
  const ws = await editedWorkspace(world);
  const content = liveContent(ws);
  await ws.pause();
  loseDirectories(world, ws);
  const steps = [setWorkspace(ws.name, { content }), setWorkspace(ws.name, { status: "stopped" })];
  return { call: ["resume", ws.name], steps };
}

async function cleanup(world) {
  const { ws, origin, newestFirst } = await branch(world);
  await world.edit(ws).setDefault(origin.id);
  return {
    call: ["cleanup", ws.name, { deleteSnapshots: true }],
    steps: [revertTo(world, ws, origin.name), ...newestFirst.map(removeSnapshot)],
    check: undoBringsBack(world, ws),
  };
}

async function destroy(world) {
  const { ws, newestFirst } = await branch(world);
  const { files } = liveContent(world.edit(ws));
  const forget = (state) => ({ ...state, workspaces: omit(state.workspaces, ws.name) });
  const deleteFiles = world.random.chance(0.5);
  async function check(isDone) {
    if (ws.path.startsWith(world.storePath)) return;
    const allowed = deleteFiles ? (isDone ? [{}] : [files, {}]) : [files];
    expectOneOf(readIfThere(ws.path), allowed, "The directory is neither whole nor, as asked, gone");
  }
  return {
    call: ["destroy", ws.name, { deleteFiles, deleteSnapshots: true, discard: true }],
    steps: [forget, ...newestFirst.map(removeSnapshot)],
    isRepeatable: ({ workspaces }) => ws.name in workspaces,
    check,
  };
}

async function remove(world) {
  const { id, name } = await world.anySnapshot();
  return { call: ["remove", id, { reparent: true }], steps: [removeSnapshot(name)] };
}

async function prune(world) {
  const { ws, origin, labels, newestFirst } = await branch(world);
  await ws.revert(origin.id);
  return {
    call: ["prune", { keepNone: true, includeNamed: true, labels }],
    steps: newestFirst.map(removeSnapshot),
  };
}

/** The options that encrypt one image in two. */
const maybeKey = (world) => (world.random.chance(0.5) ? { key: generateKey() } : {});

async function exportOverFile(world) {
  const [{ id, name }, file] = [await world.anySnapshot(), join(world.root, world.newName("image"))];
  const options = maybeKey(world);
  fs.writeFileSync(file, "older");
  async function check(isDone) {
    if (!isDone && fs.readFileSync(file, "latin1") === "older") return;
    expectOneOf(await imageContent(file, id, options), [world.contents.get(name)], "The image is wrong");
  }
  return { call: ["export", [id], file, { ...options, force: true }], steps: [], check };
}

async function importChain(world) {
  const [sender, file] = [
    await openStore(join(world.root, "sender"), { threads: 0 }),
    join(world.root, world.newName("image")),
  ];
  try {
    const names = await world.snapshots(await sender.workspaces.create(), 2);
    const options = maybeKey(world);
    await exportImage(sender, names, file, options);
    const adds = names.map((name, at) => addSnapshot(name, names[at - 1] ?? null, world.contents.get(name)));
    return { call: ["import", file, options], steps: [atOnce(...adds)] };
  } finally {
    await sender.close();
  }
}

async function gc(world) {
  const { ws, newestFirst } = await branch(world);
  for (const name of newestFirst.slice(1)) await world.store.snapshots.remove(name);
  world.edit(ws);
  return { call: ["gc", { thorough: world.random.chance(0.7) }], steps: [] };
}

/** For a world in which nothing has been removed: that is what a catalog can be rebuilt to exactly. */
async function repair(world) {
  const [image, packs] = [join(world.root, world.newName("image")), join(world.storePath, "packs")];
  await exportImage(world.store, [...world.contents.keys()], image);
  function damage() {
    if (world.random.chance(0.5)) {
      for (const suffix of ["", "-wal", "-shm"])
        fs.rmSync(join(world.storePath, `catalog.db${suffix}`), { force: true });
      return;
    }
    const pack = join(packs, world.random.pick(fs.readdirSync(packs)));
    const bytes = fs.readFileSync(pack);
    bytes[world.random.below(bytes.length)] ^= 1;
    fs.writeFileSync(pack, bytes);
  }
  return { call: ["repair", { from: [image] }], steps: [], damage };
}

export const OPERATIONS = {
  repair,
  snapshot,
  watchedSnapshot: (world) => snapshot(world, "watchedSnapshot"),
  apply,
  revert: (world) => (world.random.chance(0.7) ? revertWhole : revertPart)(world),
  undo,
  create: (world) => (world.random.chance(0.7) ? createFromSnapshot : adopt)(world),
  fork,
  pause,
  resume,
  cleanup,
  destroy,
  remove,
  prune,
  export: exportOverFile,
  import: importChain,
  gc,
};
