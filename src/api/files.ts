import type { Readable } from "node:stream";
import type { Area, LongCall } from "./common.js";

export type EntryType = "file" | "directory" | "symlink" | "fifo" | "char-device" | "block-device";

/** One entry of a view. In names and paths, a byte that is not UTF-8 is a lone surrogate U+DC80..U+DCFF. */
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
  /** The length of a file, the total length of the files below a directory, or the length of a symlink's target. */
  size: number;
  /** Values are base64. */
  xattrs: Record<string, string>;
  /**
   * Only for files. Ids are equal exactly when contents are. For a file of several chunks it is not the plain
   * SHA-256.
   */
  contentId?: string;
  /** Only for symlinks. */
  target?: string;
  device?: { major: number; minor: number };
  /** Set on every member of a hard-link group: the path of the group's first member. */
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
  /** Set on a live change that is "deleted" when the path still exists: why the next snapshot will leave it out. */
  leftOut?: "excluded" | SkippedPath["reason"];
  /** With the option `lines`. Null for a binary file. */
  lines?: { added: number; deleted: number } | null;
  /**
   * With the option `patch`: this change's part of the patch, with invalid UTF-8 escaped as in names. Empty for
   * changes that git does not record.
   */
  patch?: string;
}

/** The number of paths that a diff would list of each kind, including those below added and deleted directories. */
export type ChangeCounts = Record<Change["kind"], number>;

/** Selects the paths that a call covers. A path must pass every filter that is given. */
export interface PathOptions extends LongCall {
  /** Default: "files". */
  area?: Area;
  /** Only these paths, and what is below them. They are never patterns. */
  paths?: readonly string[];
  /** Only paths that match these gitignore patterns. Each string is one pattern. */
  include?: readonly string[];
  /** Leave out paths that match these patterns. */
  exclude?: readonly string[];
}

export interface ChangesOptions extends PathOptions {
  /** Count the lines that each change adds and deletes. */
  lines?: boolean;
  /** Give each change its part of the patch. */
  patch?: boolean;
}

export interface PatchOptions extends PathOptions {
  /** If false, binary files that differ are only named. Such a patch is for reading: `git apply` refuses it. */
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

/** Read access to a snapshot's files. The snapshot cannot be removed until the view is closed. */
export interface View extends FileTree, AsyncDisposable {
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
