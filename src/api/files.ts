import type { Readable } from "node:stream";
import type { Area, LongCall } from "./common.js";

export type EntryType = "file" | "directory" | "symlink" | "fifo" | "char-device" | "block-device";

/** One path of a view. In names and paths, a byte that is not UTF-8 is a lone surrogate U+DC80..U+DCFF. */
export interface EntryInfo {
  /** Relative to the root, with `/` between names. The root itself is "". */
  path: string;
  name: string;
  type: EntryType;
  /** Permission, setuid, setgid and sticky bits. */
  mode: number;
  uid: number;
  gid: number;
  mtimeNs: string;
  /** Of a file, its length; of a directory, that of all files below it; of a symlink, that of its target. */
  size: number;
  /** Values are base64. */
  xattrs: Record<string, string>;
  /** Of a file. Equal exactly when the bytes are, but not the plain SHA-256 of a file of several chunks. */
  contentId?: string;
  /** Of a symlink. */
  target?: string;
  device?: { major: number; minor: number };
  /** Of every member of a hard-link group: the path of its first member. */
  hardLink?: string;
}

export type ChangedField = "type" | "content" | "mode" | "owner" | "mtime" | "xattrs" | "hardLink";

/** Every path below an added or deleted directory is listed. A directory whose mtime alone differs is not. */
export interface Change {
  path: string;
  kind: "added" | "modified" | "deleted";
  before: EntryInfo | null;
  after: EntryInfo | null;
  /** What differs, when `kind` is "modified". */
  fields: ChangedField[];
  /** Of a live change that is "deleted": the path was not removed, but the next snapshot leaves it out for this reason. */
  leftOut?: "excluded" | SkippedPath["reason"];
  /** With the option `lines`. Null for a binary file. */
  lines?: { added: number; deleted: number } | null;
  /** With the option `patch`: its part of the patch, with bytes as in names. Empty for what git does not record. */
  patch?: string;
}

/** How many paths a diff would list of each kind: a directory that is added or deleted counts with all that is in it. */
export type ChangeCounts = Record<Change["kind"], number>;

/** Which paths a call looks at. A path must pass all that is given. */
export interface PathOptions extends LongCall {
  /** Default: "files". */
  area?: Area;
  /** Only these paths, and what is below them. They are never patterns. */
  paths?: readonly string[];
  /** Only what these gitignore patterns match, one to a string. */
  include?: readonly string[];
  /** Not what these match. */
  exclude?: readonly string[];
}

export interface ChangesOptions extends PathOptions {
  /** Count the lines that each change adds and deletes. */
  lines?: boolean;
  /** Give each change its part of the patch. */
  patch?: boolean;
}

export interface PatchOptions extends PathOptions {
  /** False only names the binary files that differ. That is for reading: `git apply` refuses it. */
  binary?: boolean;
}

/** Offsets in a file. As in `node:fs`, `end` is inclusive. */
export interface ByteRange {
  start?: number;
  end?: number;
}

/** Read access to one saved directory. Symlinks are never followed. A missing path is `PATH_NOT_FOUND`. */
export interface FileTree {
  stat(path: string): Promise<EntryInfo>;
  /** In byte order of the names. */
  readdir(path?: string): Promise<EntryInfo[]>;
  readFile(path: string, range?: ByteRange): Promise<Buffer>;
  createReadStream(path: string, range?: ByteRange): Readable;
  /** Everything below `path`, each directory before its content. */
  walk(path?: string): AsyncIterable<EntryInfo>;
}

/** The files of a snapshot, which cannot be removed until the view is closed. */
export interface View extends FileTree {
  /** The snapshot's id. */
  readonly snapshot: string;
  readonly state: FileTree;
  close(): Promise<void>;
}

/** Which layer supplies a path. */
export interface Resolution {
  entry: EntryInfo;
  /** "live", or the id of the nearest snapshot that added or changed the path. */
  from: string;
}

export interface SkippedPath {
  path: string;
  area: Area;
  reason: "socket" | "mount" | "store" | "too-large";
}
