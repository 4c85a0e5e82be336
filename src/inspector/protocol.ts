/** The page's questions and their answers. The image worker and the server use the same messages. */
import type { Area, ByteRange, Change, EntryInfo, ErrorCode, ErrorDetails, Problem, TreeNode } from "../index.js";

/** A path in a snapshot, which is given by its id. */
export interface SnapshotPath {
  snapshot: string;
  area: Area;
  path: string;
}

export interface About {
  /** For a thin image, the id of the snapshot that has the remaining data. */
  base: string | null;
  /** For an image that had to be salvaged, a description of the damage. */
  damage: string | null;
}

/** The snapshot that last changed a name in a directory. A null name covers all names that were not listed. */
export interface Origin {
  name: string | null;
  from: string;
}

/** A snapshot that changed a path's content. */
export interface Revision {
  snapshot: string;
  kind: Change["kind"];
  /** The path's size afterwards. */
  size: number | null;
}

/** A rectangle of the treemap. */
export interface Tile {
  /** Null for a tile that groups several small entries. */
  entry: EntryInfo | null;
  size: number;
  count: number;
  children?: Tile[];
}

/** Each question, with its request and the items of its answer. */
interface Questions {
  about: [request: { key?: string }, item: About];
  tree: [request: object, item: TreeNode];
  readdir: [request: SnapshotPath, item: EntryInfo];
  read: [request: SnapshotPath & ByteRange, item: Uint8Array];
  compare: [request: Record<"a" | "b", SnapshotPath & ByteRange>, item: { isSame: boolean }];
  diff: [request: { a: string | null; b: string; area: Area }, item: Change];
  origins: [request: SnapshotPath, item: Origin];
  history: [request: SnapshotPath, item: Revision];
  search: [request: SnapshotPath & { pattern: string }, item: EntryInfo];
  tiles: [request: SnapshotPath, item: Tile];
  zip: [request: SnapshotPath, item: Uint8Array];
  verify: [request: object, item: Problem];
}

export type Question = keyof Questions;
export type RequestOf<Name extends Question> = Questions[Name][0];
export type ItemOf<Name extends Question> = Questions[Name][1];

export interface Failure {
  code: ErrorCode;
  message: string;
  details: ErrorDetails;
}

/** A path that an answer had to leave out, with all that is below it. */
export interface Gap {
  path: string;
  message: string;
  /** Set in a thin image's changes, for an entry that has no content by which to tell whether it changed. */
  isUncompared?: true;
}

export interface Progress {
  done: number;
  total: number | null;
}

/** An answer comes in batches, so that it can be shown as it grows and cancelled at any point. */
export interface Batch<Item = unknown> {
  items: Item[];
  gaps: Gap[];
  progress?: Progress;
  /** In the last batch. */
  done?: true;
  error?: Failure;
}

/** What `varve inspect` tells the page that it serves. */
export type Served = { kind: "store"; name: string } | { kind: "image"; name: string; size: number };
