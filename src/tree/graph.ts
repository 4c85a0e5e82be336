/** Reading snapshots, wherever they are kept. It uses no Node built-in. */

import * as check from "../api/check.js";
import type { Area, Pairs, Ref } from "../api/common.js";
import type { PathOptions, Resolution } from "../api/files.js";
import type { Snapshot, SnapshotFilter, TreeNode } from "../api/snapshots.js";
import { describeEntry } from "../layers/describe.js";
import { lookup } from "../layers/directory.js";
import { type Path, parsePath, Scope } from "../layers/encoding/paths.js";
import { changedFields, type Entry, type Roots } from "../layers/entry.js";
import type { ObjectSource } from "../layers/packs/object.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import { ancestorsFirst } from "./ancestry.js";

const YIELD_ROWS = 256;

/** A snapshot whose data is kept from gc until `release`. An undefined `row` means the empty state. */
export interface HeldSnapshot<Row = SnapshotRecord | undefined> {
  row: Row;
  roots: Roots;
  release(): void;
}

/** The snapshots of a store, an image or a remote. */
export interface SnapshotGraph {
  objects: ObjectSource;
  find(ref: Ref): SnapshotRecord;
  parentOf(snapshot: SnapshotRecord): SnapshotRecord | undefined;
  /**
   * Returns at least the snapshots that match the filter, in the order in which they were added, and the ids of the
   * workspaces that `filter.workspace` refers to.
   */
  candidates(filter: SnapshotFilter): Promise<{ rows: SnapshotRecord[]; workspaces?: string[] }>;
  /** The destroyed workspaces, by id. Only a store has any. */
  destroyed?(): Promise<ReadonlyMap<string, unknown>>;
  /** Returns the record with up-to-date `stats`. Only a graph whose stats can be outdated implements it. */
  withStats?(record: SnapshotRecord): Promise<SnapshotRecord>;
  /** Yields to the event loop if it is time. Only a store's graph is large enough to need it. */
  yieldIfOver?(): Promise<void>;
  pointers(): Map<string, Pointers>;
  hold(kind: "view" | "read", find: () => SnapshotRecord | undefined): HeldSnapshot;
}

/** The workspaces and templates that point at a snapshot. */
export type Pointers = Pick<TreeNode, "activeIn" | "defaultIn" | "templates">;

export function noPointers(): Pointers {
  return { activeIn: [], defaultIn: [], templates: [] };
}

/** The snapshot's git repositories whose HEAD could be read. */
export function repositoriesOf({
  repositories = [],
}: Pick<SnapshotRecord, "repositories">): Snapshot["repositories"] {
  return repositories.filter(({ commit, branch }) => commit !== null || branch !== null);
}

export function describeSnapshot(record: SnapshotRecord): Snapshot {
  const { id, parent, digest, name, description, labels, workspace, compat, config, maxFileSize, trusted } = record;
  return {
    id,
    parent,
    digest,
    name,
    description,
    labels,
    createdAt: new Date(record.createdAt).toISOString(),
    workspace,
    compat,
    config,
    exclude: [...record.ignored.filter((line) => !line.startsWith("#")), ...record.exclude],
    maxFileSize,
    trusted,
    stats: record.stats,
    skipped: record.skipped,
    unstable: record.unstable,
    repositories: repositoriesOf(record),
  };
}

export function hasLabels(labels: Pairs, wanted: Pairs = {}): boolean {
  return Object.entries(wanted).every(([key, value]) => Object.hasOwn(labels, key) && labels[key] === value);
}

/** Lists the oldest first, but each snapshot after its ancestors, whatever their timestamps. */
export async function listRecords(graph: SnapshotGraph, filter: SnapshotFilter): Promise<SnapshotRecord[]> {
  check.options(filter, {
    workspace: check.text,
    name: check.text,
    labels: check.pairs,
    since: check.time,
    until: check.time,
    destroyed: check.flag,
  });
  const since = filter.since === undefined ? Number.NEGATIVE_INFINITY : new Date(filter.since).getTime();
  const until = filter.until === undefined ? Number.POSITIVE_INFINITY : new Date(filter.until).getTime();
  const { rows, workspaces } = await graph.candidates(filter);
  const destroyed = filter.destroyed === undefined ? undefined : await graph.destroyed?.();
  const byTime = rows.toSorted((a, b) => a.createdAt - b.createdAt);
  await graph.yieldIfOver?.();
  const ordered = ancestorsFirst(byTime);
  await graph.yieldIfOver?.();
  return ordered
    .filter((row) => (destroyed?.has(row.workspace ?? "") ?? false) === (filter.destroyed ?? false))
    .filter((row) => row.createdAt >= since && row.createdAt < until && hasLabels(row.labels, filter.labels))
    .filter((row) => row.name === (filter.name ?? row.name) && (workspaces?.includes(row.workspace ?? "") ?? true));
}

export async function listSnapshots(graph: SnapshotGraph, filter: SnapshotFilter): Promise<Snapshot[]> {
  const snapshots: Snapshot[] = [];
  for (const record of await listRecords(graph, filter)) {
    if (snapshots.push(await snapshotOf(graph, record)) % YIELD_ROWS === 0) await graph.yieldIfOver?.();
  }
  return snapshots;
}

export async function snapshotOf(graph: SnapshotGraph, record: SnapshotRecord): Promise<Snapshot> {
  return describeSnapshot((await graph.withStats?.(record)) ?? record);
}

export async function treeRows(graph: SnapshotGraph): Promise<TreeNode[]> {
  const snapshots = await listSnapshots(graph, {});
  const pointers = graph.pointers();
  const nodes = new Map<string, TreeNode>();
  for (const snapshot of snapshots) {
    nodes.set(snapshot.id, {
      ...snapshot,
      depth: 0,
      children: [],
      ...(pointers.get(snapshot.id) ?? noPointers()),
    });
    if (nodes.size % YIELD_ROWS === 0) await graph.yieldIfOver?.();
  }
  const stack: TreeNode[] = [];
  for (const [index, node] of [...nodes.values()].entries()) {
    if (index % YIELD_ROWS === 0) await graph.yieldIfOver?.();
    const parent = nodes.get(node.parent ?? "");
    if (parent) parent.children.push(node.id);
    else stack.push(node);
  }
  stack.reverse();
  const rows: TreeNode[] = [];
  for (let node = stack.pop(); node; node = stack.pop()) {
    if (rows.push(node) % YIELD_ROWS === 0) await graph.yieldIfOver?.();
    for (const id of node.children.toReversed())
      stack.push(Object.assign(nodes.get(id) as TreeNode, { depth: node.depth + 1 }));
  }
  return rows;
}

const PATH_OPTIONS = {
  ...check.LONG_CALL,
  area: check.area,
  paths: check.strings,
  include: check.patterns,
  exclude: check.patterns,
};
export const CHANGES_OPTIONS = { ...PATH_OPTIONS, lines: check.flag, patch: check.flag };
export const PATCH_OPTIONS = { ...PATH_OPTIONS, binary: check.flag };
export const LOG_OPTIONS = { ...PATH_OPTIONS, limit: check.count };

export function scopeOf({ paths }: PathOptions): Scope {
  return new Scope(paths?.map(parsePath));
}

/** Looks up a snapshot. Undefined means the empty state. */
export type Finder = () => SnapshotRecord | undefined;

export function looksSame(entry: Entry, other: Entry | undefined): boolean {
  return other !== undefined && changedFields(other, entry).length === 0;
}

/** Walks up from a snapshot to the one whose layer added the path, or last changed it. */
export async function provenance(
  graph: SnapshotGraph,
  tip: Finder,
  area: Area,
  path: Path,
): Promise<Resolution | undefined> {
  let found: { entry: Entry; row: SnapshotRecord } | undefined;
  for (;;) {
    const child = found?.row;
    // The parent is looked up each time, since a removal may have reparented the snapshot.
    const { row, roots, release } = graph.hold("read", child ? () => graph.parentOf(child) : tip);
    const entry = await lookup(graph.objects, roots[area], path).finally(release);
    if (!row || !entry || (found && !looksSame(found.entry, entry))) break;
    found = { entry: found?.entry ?? entry, row };
  }
  return found && { entry: describeEntry(path, found.entry), from: found.row.id };
}
