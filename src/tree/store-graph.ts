import type { SnapshotFilter } from "../api/snapshots.js";
import { isId } from "../platform/ids.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import { isVisible } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { destroyedWorkspaces } from "./destroyed.js";
import { noPointers, type Pointers, type SnapshotGraph } from "./graph.js";
import { hold } from "./holds.js";
import { parentSnapshot, resolveRef, workspaceNotFound } from "./refs.js";
import { withStats } from "./stats.js";

const PAGE_ROWS = 500;

/** Reads every snapshot in the order in which they were added, and yields to the event loop between pages. */
export async function allSnapshots({ catalog, context }: Storage): Promise<SnapshotRow[]> {
  const rows: SnapshotRow[] = [];
  for (;;) {
    const page = catalog.snapshots.after(rows.at(-1)?.seq ?? 0, PAGE_ROWS);
    rows.push(...page);
    if (page.length < PAGE_ROWS) return rows;
    await context.timeSlice.yieldIfOver();
  }
}

/** The snapshots of these workspaces, in the order in which they were added. */
export async function takenBy(
  { catalog, context }: Storage,
  workspaces: readonly string[],
): Promise<SnapshotRow[]> {
  const rows: SnapshotRow[] = [];
  for (const workspace of workspaces) {
    await context.timeSlice.each(catalog.snapshots.idsTakenBy(workspace), (id) => {
      const row = catalog.snapshots.get(id);
      if (row) rows.push(row);
    });
    await context.timeSlice.yieldIfOver();
  }
  return rows.sort((a, b) => a.seq - b.seq);
}

/** A name that no workspace has now means the destroyed ones that had it. */
async function workspacesMeant(storage: Storage, idOrName: string): Promise<string[]> {
  const known = storage.catalog.workspaces.find(idOrName);
  if (known || isId(idOrName)) return [known?.id ?? idOrName];
  const ids = [...(await destroyedWorkspaces(storage))].flatMap(([id, name]) => (name === idOrName ? id : []));
  if (ids.length === 0) throw workspaceNotFound(idOrName);
  return ids;
}

async function candidates(
  storage: Storage,
  { workspace }: SnapshotFilter,
): Promise<{ rows: SnapshotRow[]; workspaces?: string[] }> {
  if (workspace === undefined) return { rows: await allSnapshots(storage) };
  const workspaces = await workspacesMeant(storage, workspace);
  return { rows: await takenBy(storage, workspaces), workspaces };
}

function pointers({ catalog }: Storage): Map<string, Pointers> {
  const all = new Map<string, Pointers>();
  const add = (id: string | null, kind: keyof Pointers, name: string): void => {
    if (id === null) return;
    const known = all.get(id) ?? noPointers();
    known[kind].push(name);
    all.set(id, known);
  };
  for (const workspace of catalog.workspaces.all().filter(isVisible)) {
    add(workspace.active, "activeIn", workspace.name);
    add(workspace.default, "defaultIn", workspace.name);
  }
  for (const { name, snapshot } of catalog.snapshots.templates()) add(snapshot, "templates", name);
  return all;
}

export function storeGraph(storage: Storage): SnapshotGraph {
  const { catalog } = storage;
  return {
    objects: storage.objects,
    find: (ref) => resolveRef(catalog, ref),
    parentOf: ({ id }) => parentSnapshot(catalog, id),
    candidates: (filter) => candidates(storage, filter),
    destroyed: () => destroyedWorkspaces(storage),
    withStats: (record) => withStats(storage, record),
    yieldIfOver: () => storage.context.timeSlice.yieldIfOver(),
    pointers: () => pointers(storage),
    hold: (kind, find) => hold(storage, kind, find as () => SnapshotRow | undefined),
  };
}
