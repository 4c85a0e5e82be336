/** Compares two trees, and gives the result as a list of changes or as a patch. */

import { Readable } from "node:stream";
import type { Change, ChangesOptions, EntryInfo, PatchOptions, PathOptions } from "../api/files.js";
import { throwIfAborted } from "../errors.js";
import { describeChanges } from "../layers/describe.js";
import { fromText, type Path, Scope } from "../layers/encoding/paths.js";
import { AREAS, type Roots, type Tree } from "../layers/entry.js";
import type { ObjectSource } from "../layers/packs/object.js";
import { TreeReader } from "../layers/view.js";
import type { Gate } from "../platform/gate.js";
import { TimeSlice } from "../platform/time-slice.js";
import type { Finder, HeldSnapshot, SnapshotGraph } from "./graph.js";
import { patchOf, withDetails } from "./patch/index.js";
import { PathSelection } from "./selection.js";

/** Reads a regular file from one side of a comparison. */
export type ReadFile = (entry: EntryInfo) => AsyncIterable<Uint8Array>;

export interface ComparedSides {
  before: ReadFile;
  after: ReadFile;
}

/** Converts changes to a call's result. It runs while both sides can still be read. */
export type Format<Item> = (changes: AsyncIterable<Change>, sides: ComparedSides) => AsyncIterable<Item>;

export function asChanges({ lines, patch }: ChangesOptions): Format<Change> {
  if (!lines && !patch) return (changes) => changes;
  return async function* (changes, sides) {
    for await (const change of changes) yield await withDetails(change, sides, { lines, patch });
  };
}

export function asPatch({ binary = true }: PatchOptions): Format<Uint8Array> {
  return async function* (changes, sides) {
    for await (const change of changes) yield* patchOf(change, sides, binary);
  };
}

export function byteStream(gate: Gate, blocks: AsyncGenerator<Uint8Array>): Readable {
  return Readable.from(gate.iterate(blocks), { objectMode: false });
}

export function savedFiles(objects: ObjectSource, tree: Tree): ReadFile {
  const reader = new TreeReader(objects, tree);
  return async function* ({ path }) {
    yield* (await reader.open(path)).blocks;
  };
}

/** Whether a diff would list anything. Trees also differ by the mtime of a directory, which is no change. */
export async function hasChanges(objects: ObjectSource, a: Roots, b: Roots): Promise<boolean> {
  for (const area of AREAS)
    for await (const _change of describeChanges(objects, a[area], b[area], { scope: new Scope() })) return true;
  return false;
}

interface Trees extends ComparedSides {
  objects: ObjectSource;
  a: Tree;
  b: Tree;
  /** The paths that are on disk but not in `b`, and why. */
  leftOut?: ReadonlyMap<Path, NonNullable<Change["leftOut"]>>;
}

export function compareTrees<Item>(
  { objects, a, b, leftOut, before, after }: Trees,
  scope: PathSelection,
  signal: AbortSignal | undefined,
  format: Format<Item>,
): AsyncIterable<Item> {
  const timeSlice = new TimeSlice();
  // A large file takes long to read, and reading its holes never yields to the event loop.
  const cancellable = (read: ReadFile): ReadFile =>
    async function* (entry) {
      for await (const block of read(entry)) {
        await timeSlice.yieldIfOver();
        throwIfAborted(signal);
        yield block;
      }
    };
  async function* changes(): AsyncGenerator<Change> {
    for await (const change of describeChanges(objects, a, b, { scope, signal, leftOut }))
      if (scope.passes(fromText(change.path), change)) yield change;
  }
  return format(changes(), { before: cancellable(before), after: cancellable(after) });
}

export async function* compareSnapshots<Item>(
  graph: SnapshotGraph,
  [first, second]: [Finder, Finder],
  options: PathOptions,
  format: Format<Item>,
): AsyncGenerator<Item> {
  const { area = "files", signal } = options;
  const { objects } = graph;
  const scope = new PathSelection(options);
  const old = graph.hold("read", first);
  let fresh: HeldSnapshot | undefined;
  try {
    fresh = graph.hold("read", second);
    const [a, b] = [old.roots[area], fresh.roots[area]];
    const trees = { objects, a, b, before: savedFiles(objects, a), after: savedFiles(objects, b) };
    yield* compareTrees(trees, scope, signal, format);
  } finally {
    old.release();
    fresh?.release();
  }
}
