/** What the page may ask, and how it is answered. The same messages come from its worker and from the server. */
import type { Area, ByteRange, Change, EntryInfo, ErrorCode, ErrorDetails, Problem, TreeNode } from "../index.js";

/** A path in a snapshot, which is given by its id. */
export interface Place {
  snapshot: string;
  area: Area;
  path: string;
}

export interface About {
  /** Of a thin image: the id of the snapshot that holds the rest. */
  base: string | null;
  /** Of an image that had to be salvaged: what is wrong with it. */
  damage: string | null;
}

/** The layer that supplies a name in a directory. No name stands for all the names that were not given. */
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
  /** Null where several small entries are taken together. */
  entry: EntryInfo | null;
  size: number;
  count: number;
  children?: Tile[];
}

/** Each question, with its request and the items of its answer. */
interface Questions {
  about: [request: object, item: About];
  tree: [request: object, item: TreeNode];
  readdir: [request: Place, item: EntryInfo];
  read: [request: Place & ByteRange, item: Uint8Array];
  diff: [request: { a: string | null; b: string; area: Area }, item: Change];
  origins: [request: Place, item: Origin];
  history: [request: Place, item: Revision];
  search: [request: Place & { pattern: string }, item: EntryInfo];
  tiles: [request: Place, item: Tile];
  zip: [request: Place, item: Uint8Array];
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
}

export interface Advance {
  done: number;
  total: number | null;
}

/** An answer comes in batches, so that it can be shown as it grows, and given up at any point. */
export interface Batch<Item = unknown> {
  items: Item[];
  gaps: Gap[];
  progress?: Advance;
  /** In the last batch. */
  done?: true;
  error?: Failure;
}

/** What `varve inspect` tells the page that it serves. */
export type Served = { kind: "store"; name: string } | { kind: "image"; name: string; size: number };
