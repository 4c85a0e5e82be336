import type { ChangedField } from "../api/files.js";
import type { ByteString } from "./encoding/bytes.js";
import type { Name, Path } from "./encoding/paths.js";
import { type Hash, NO_HASH } from "./packs/object.js";

/** A directory's content: the hash of its top page, and totals of everything below it. */
export interface Tree {
  hash: Hash;
  entries: number;
  files: number;
  bytes: number;
}

export const EMPTY_TREE: Tree = { hash: NO_HASH, entries: 0, files: 0, bytes: 0 };

/** A file's bytes. `hash` names its only chunk, or if `listed`, the top page of its list of extents. */
export interface Content {
  size: number;
  hash: Hash;
  listed: boolean;
}

export const EMPTY_CONTENT: Content = { size: 0, hash: NO_HASH, listed: false };

/** Sorted by name. */
export type Xattrs = readonly (readonly [name: ByteString, value: ByteString])[];

export const NO_XATTRS: Xattrs = [];

export interface Metadata {
  mode: number;
  uid: number;
  gid: number;
  /** Whole seconds since 1970, and the nanoseconds after them. */
  mtime: number;
  mtimeNs: number;
  xattrs: Xattrs;
}

export type Time = Pick<Metadata, "mtime" | "mtimeNs">;

interface Named extends Metadata {
  name: Name;
  /** In every member of a hard-link group, the path of the member that a walk meets first; otherwise "". */
  link: Path;
}

export interface FileEntry extends Named, Content {
  type: "file";
}

export interface DirectoryEntry extends Named {
  type: "directory";
  tree: Tree;
}

export type Entry =
  | FileEntry
  | DirectoryEntry
  | (Named & { type: "symlink"; target: ByteString })
  | (Named & { type: "fifo" })
  | (Named & { type: "char-device" | "block-device"; major: number; minor: number });

/** All that a snapshot holds. A root directory's own metadata belongs to the workspace, and is not saved. */
export interface Roots {
  files: Tree;
  state: Tree;
}

export const EMPTY_ROOTS: Roots = { files: EMPTY_TREE, state: EMPTY_TREE };
export const AREAS = ["files", "state"] as const;

/** The metadata for a directory that has none recorded: a root, or a parent that an archive leaves out. */
export const PLAIN_DIRECTORY: Metadata = { mode: 0o755, uid: 0, gid: 0, mtime: 0, mtimeNs: 0, xattrs: NO_XATTRS };

export function directoryEntry(name: Name, metadata: Metadata, tree: Tree): DirectoryEntry {
  const { mode, uid, gid, mtime, mtimeNs, xattrs } = metadata;
  return { type: "directory", name, link: "" as Path, mode, uid, gid, mtime, mtimeNs, xattrs, tree };
}

export function fileEntry(name: Name, metadata: Metadata, { size, hash, listed }: Content): FileEntry {
  const { mode, uid, gid, mtime, mtimeNs, xattrs } = metadata;
  return { type: "file", name, link: "" as Path, mode, uid, gid, mtime, mtimeNs, xattrs, size, hash, listed };
}

/** What is below an entry: nothing, unless it is a directory. */
export function treeOf(entry: Entry | undefined): Tree {
  return entry?.type === "directory" ? entry.tree : EMPTY_TREE;
}

/** The total length of the files at and below an entry. */
export function bytesOf(entry: Entry): number {
  return entry.type === "file" ? entry.size : treeOf(entry).bytes;
}

export function sameRoots(a: Roots, b: Roots): boolean {
  return a.files.hash === b.files.hash && a.state.hash === b.state.hash;
}

export function sameXattrs(a: Xattrs, b: Xattrs): boolean {
  return a.length === b.length && a.every(([name, value], i) => b[i]?.[0] === name && b[i]?.[1] === value);
}

export function sameMtime(a: Time, b: Time): boolean {
  return a.mtime === b.mtime && a.mtimeNs === b.mtimeNs;
}

export function sameMetadata(a: Metadata, b: Metadata): boolean {
  return (
    a.mode === b.mode && a.uid === b.uid && a.gid === b.gid && sameMtime(a, b) && sameXattrs(a.xattrs, b.xattrs)
  );
}

export function sameContent(a: Entry, b: Entry): boolean {
  switch (a.type) {
    case "file":
      return b.type === a.type && a.hash === b.hash && a.listed === b.listed;
    case "directory":
      return b.type === a.type && a.tree.hash === b.tree.hash;
    case "symlink":
      return b.type === a.type && a.target === b.target;
    case "fifo":
      return b.type === a.type;
    default:
      return b.type === a.type && a.major === b.major && a.minor === b.minor;
  }
}

/** Whether two entries could be names of one inode. */
export function sameInode(a: Entry, b: Entry): boolean {
  return sameContent(a, b) && sameMetadata(a, b);
}

export function sameEntry(a: Entry, b: Entry): boolean {
  return a === b || (a.link === b.link && sameInode(a, b));
}

/**
 * The fields to report as changed. A directory's content and mtime are ignored, since they only reflect changes
 * below it.
 */
export function changedFields(before: Entry, after: Entry): ChangedField[] {
  if (before.type !== after.type) return ["type"];
  const fields: ChangedField[] = [];
  const isDirectory = after.type === "directory";
  if (!isDirectory && !sameContent(before, after)) fields.push("content");
  if (before.mode !== after.mode) fields.push("mode");
  if (before.uid !== after.uid || before.gid !== after.gid) fields.push("owner");
  if (!isDirectory && !sameMtime(before, after)) fields.push("mtime");
  if (!sameXattrs(before.xattrs, after.xattrs)) fields.push("xattrs");
  if (before.link !== after.link) fields.push("hardLink");
  return fields;
}
