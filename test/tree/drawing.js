/** Trees as text: "a(b(c) d)" is a root `a` with the children `b` and `d`, and `c` below `b`. */
import { readDisk, readSnapshot } from "../support/disk.js";
import { sandbox, write } from "../support/sandbox.js";

/**
 * A store with the drawn snapshots, taken by the workspace "main", which is left empty. Each has its letter as its
 * name, and adds a file of that name. `ids` maps names to ids.
 */
export async function grow(drawing, settings) {
  const { root, store, ws } = await sandbox({}, settings);
  const ids = {};
  const parents = [null];
  let last;
  for (const token of drawing.match(/\w+|[()]/g)) {
    if (token === "(") parents.push(last);
    else if (token === ")") parents.pop();
    else {
      await ws.revert(parents.at(-1), { undo: false });
      write(ws.path, { [token]: `from ${token}` });
      last = (await ws.snapshot({ name: token })).id;
      ids[token] = last;
    }
  }
  await ws.revert(null, { undo: false });
  return { root, store, ws, ids };
}

export async function draw(store) {
  const nodes = await store.snapshots.tree();
  const below = (id) =>
    nodes
      .filter(({ parent }) => parent === id)
      .map((node) => (node.children.length > 0 ? `${node.name}(${below(node.id)})` : node.name))
      .join(" ");
  return below(null);
}

/** The files and state of every snapshot and every workspace, by id. */
export async function readEverything(store) {
  const all = {};
  for (const { id } of await store.snapshots.list())
    all[id] = [await readSnapshot(store, id), await readSnapshot(store, id, "state")];
  for (const { id, path, statePath } of await store.workspaces.list())
    all[id] = [readDisk(path), readDisk(statePath)];
  return all;
}
