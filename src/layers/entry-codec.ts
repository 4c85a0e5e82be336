/** The canonical encoding of an entry. Digests cover these bytes, so the reader rejects any other encoding. */

import { corrupt, newerFormat } from "../errors.js";
import {
  ByteReader,
  type ByteString,
  ByteWriter,
  fromByteString,
  fromHex,
  toByteString,
  toHex,
} from "./encoding/bytes.js";
import { isValidName, isValidPath, MAX_NAME_BYTES, ROOT } from "./encoding/paths.js";
import { EMPTY_ROOTS, EMPTY_TREE, type Entry, NO_XATTRS, type Roots, type Tree, type Xattrs } from "./entry.js";
import { excessInXattrs, MAX_TARGET_BYTES } from "./limits.js";
import { type Codec, formatHash, HASH_BYTES, type Hash, NO_HASH } from "./packs/object.js";

const TREE_VERSION = 1;
/** This xattr is never saved: the host's policy sets it on every file, and would refuse another host's label. */
export const SELINUX_LABEL = "security.selinux";
/** Linux gives every symlink this mode. It is recorded on other systems too, so that digests match. */
export const SYMLINK_MODE = 0o777;

const TYPES = ["file", "directory", "symlink", "fifo", "char-device", "block-device"] as const;
const TYPE_MASK = 7;
const LISTED = 8;
const LINKED = 16;
const HAS_XATTRS = 32;
const MAX_U32 = 0xffffffff;
/** More xattrs than this would not fit in Linux's list of xattr names. */
const MAX_XATTRS = 32768;
const ROOTS_TAG = "R";

export function readHash(reader: ByteReader): Hash {
  return reader.fixed(HASH_BYTES) as Hash;
}

export function writeTree(writer: ByteWriter, tree: Tree): void {
  writer.uint(tree.entries);
  if (tree.entries > 0) writer.uint(tree.files).uint(tree.bytes).fixed(tree.hash);
}

export function readTree(reader: ByteReader): Tree {
  const entries = reader.uint();
  if (entries === 0) return EMPTY_TREE;
  const files = reader.uint(entries);
  const bytes = reader.uint();
  return { hash: readHash(reader), entries, files, bytes };
}

export function writeEntry(writer: ByteWriter, entry: Entry): void {
  const listed = entry.type === "file" && entry.listed;
  const flags = (listed ? LISTED : 0) | (entry.link ? LINKED : 0) | (entry.xattrs.length > 0 ? HAS_XATTRS : 0);
  writer.sized(entry.name).uint(TYPES.indexOf(entry.type) | flags);
  writer.uint(entry.mode).uint(entry.uid).uint(entry.gid).int(entry.mtime).uint(entry.mtimeNs);
  if (entry.link) writer.sized(entry.link);
  if (entry.xattrs.length > 0) writer.uint(entry.xattrs.length);
  for (const [name, value] of entry.xattrs) writer.sized(name).sized(value);
  if (entry.type === "file") writer.uint(entry.size).fixed(entry.hash);
  else if (entry.type === "directory") writeTree(writer, entry.tree);
  else if (entry.type === "symlink") writer.sized(entry.target);
  else if (entry.type !== "fifo") writer.uint(entry.major).uint(entry.minor);
}

function readXattrs(reader: ByteReader): Xattrs {
  const xattrs: [ByteString, ByteString][] = [];
  for (let left = reader.uint(MAX_XATTRS); left > 0; left--) {
    const name = reader.sized();
    if (name <= (xattrs.at(-1)?.[0] ?? "") || name.includes("\0")) throw corrupt("an xattr's name is malformed");
    xattrs.push([name, reader.sized()]);
  }
  if (xattrs.length === 0) throw corrupt("an entry's xattrs are missing");
  if (excessInXattrs(xattrs)) throw corrupt("an entry's xattrs are too long");
  return xattrs;
}

export function readEntry(reader: ByteReader): Entry {
  const name = reader.sized(MAX_NAME_BYTES);
  if (!isValidName(name)) throw corrupt("an entry has a name that no directory can hold");
  const tag = reader.uint(TYPE_MASK | LISTED | LINKED | HAS_XATTRS);
  const type = TYPES[tag & TYPE_MASK];
  const listed = (tag & LISTED) !== 0;
  if (!type || (listed && type !== "file") || (tag & LINKED && type === "directory")) {
    throw corrupt("an entry has an unknown type");
  }
  const mode = reader.uint(0o7777);
  const uid = reader.uint(MAX_U32);
  const gid = reader.uint(MAX_U32);
  const mtime = reader.int();
  const mtimeNs = reader.uint(999_999_999);
  const link = tag & LINKED ? reader.sized() : ROOT;
  if (tag & LINKED && !isValidPath(link)) throw corrupt("a hard link is malformed");
  const xattrs = tag & HAS_XATTRS ? readXattrs(reader) : NO_XATTRS;
  switch (type) {
    case "file": {
      const size = reader.uint();
      if (size === 0 && listed) throw corrupt("an empty file has extents");
      const hash = size === 0 ? NO_HASH : readHash(reader);
      return { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs, size, hash, listed };
    }
    case "directory":
      return { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs, tree: readTree(reader) };
    case "symlink": {
      if (mode !== SYMLINK_MODE) throw corrupt("a symlink's mode is not 0777");
      const target = reader.sized(MAX_TARGET_BYTES);
      if (target === "" || target.includes("\0")) throw corrupt("a symlink's target is malformed");
      return { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs, target };
    }
    case "fifo":
      return { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs };
    default: {
      const major = reader.uint(MAX_U32);
      return { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs, major, minor: reader.uint(MAX_U32) };
    }
  }
}

export function encodeEntries(entries: Iterable<Entry>): Uint8Array {
  const writer = new ByteWriter();
  for (const entry of entries) writeEntry(writer, entry);
  return writer.take();
}

export function decodeEntries(bytes: Uint8Array): Entry[] {
  const reader = new ByteReader(bytes);
  const entries: Entry[] = [];
  while (!reader.done) entries.push(readEntry(reader));
  return entries;
}

function encodeRoots(roots: Roots): Uint8Array {
  const writer = new ByteWriter().fixed(ROOTS_TAG).uint(TREE_VERSION);
  writeTree(writer, roots.files);
  writeTree(writer, roots.state);
  return writer.take();
}

export function digestOf(roots: Roots, codec: Codec): string {
  return formatHash(codec.hash(encodeRoots(roots)));
}

/** Encodes roots as the hex string that JSON records hold. */
export function formatRoots(roots: Roots): string {
  return toHex(toByteString(encodeRoots(roots)));
}

export function parseRoots(hex: string): Roots {
  const reader = new ByteReader(fromByteString(fromHex(hex)));
  if (reader.fixed(1) !== ROOTS_TAG) throw corrupt("a snapshot's roots are malformed");
  const version = reader.uint();
  if (version > TREE_VERSION) throw newerFormat("A snapshot", version, TREE_VERSION);
  const roots = { files: readTree(reader), state: readTree(reader) };
  if (version === 0 || !reader.done) throw corrupt("a snapshot's roots are malformed");
  return roots;
}

/** The roots of a snapshot, an undo point or a pause, or empty roots if `saved` is undefined. */
export function rootsOf(saved: { roots: string } | undefined): Roots {
  return saved ? parseRoots(saved.roots) : EMPTY_ROOTS;
}
