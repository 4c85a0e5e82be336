/** What a user can see of a store, by name and without times, so that two runs of the story can be compared. */
import { readDisk, readView, without } from "../../test/support/disk.js";

/** Where a revert puts what it has replaced and cannot delete. */
const SET_ASIDE = /^\.varve-staging-\w+-/;

/** A workspace's two directories, read without the library. */
export function liveContent({ path, statePath }) {
  const read = (directory) =>
    Object.fromEntries(
      Object.entries(without(readDisk(directory), "mtimeNs")).filter(([name]) => !SET_ASIDE.test(name)),
    );
  return { files: read(path), state: read(statePath) };
}

export async function savedContent(store, ref) {
  if (ref === null) return { files: {}, state: {} };
  const view = await store.snapshots.view(ref);
  try {
    return {
      files: without(await readView(view), "mtimeNs"),
      state: without(await readView(view.state), "mtimeNs"),
    };
  } finally {
    await view.close();
  }
}

/** It reads every byte of every snapshot, and lets each workspace settle what was interrupted. */
export async function observe(store) {
  const all = await store.snapshots.list();
  const nameOf = (id) => id && all.find((snapshot) => snapshot.id === id).name;
  const seen = { snapshots: [], templates: [], workspaces: [] };
  for (const { id, name, parent, labels } of all)
    seen.snapshots.push({ name, parent: nameOf(parent), labels, ...(await savedContent(store, id)) });
  for (const { name, snapshot } of await store.templates.list()) seen.templates.push([name, nameOf(snapshot)]);
  for (const { id } of await store.workspaces.list()) {
    const ws = await store.workspaces.get(id);
    const { name, status, ...info } = await ws.info();
    // A workspace that repair has found again may have only its id for a name.
    seen.workspaces.push({
      name: name === id ? "" : name,
      status,
      active: nameOf(info.active),
      default: nameOf(info.default),
      applies: (await ws.undoPoints()).filter(({ applied }) => applied).length,
    });
  }
  seen.workspaces.sort((a, b) => a.name.localeCompare(b.name));
  return seen;
}
