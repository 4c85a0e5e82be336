/**
 * Converts a tar member's headers to an entry that the store can hold, or throws an error that names the member.
 */

import { type ErrorReason, quote, VarveError } from "../../../errors.js";
import { type ByteString, MAX_INT } from "../../../layers/encoding/bytes.js";
import {
  MAX_DEPTH,
  MAX_NAME_BYTES,
  mentionPath,
  nameOf,
  type Path,
  ROOT,
  tooDeep,
  toText,
} from "../../../layers/encoding/paths.js";
import {
  directoryEntry,
  EMPTY_CONTENT,
  EMPTY_TREE,
  type Entry,
  fileEntry,
  type Metadata,
  NO_XATTRS,
} from "../../../layers/entry.js";
import { SELINUX_LABEL, SYMLINK_MODE } from "../../../layers/entry-codec.js";
import { excessIn, LONG_NAME, MAX_XATTR_VALUE_BYTES, overLimit } from "../../../layers/limits.js";
import { parseAcl } from "./acl.js";
import { type Header, TYPE_FLAGS } from "./header.js";
import { parseTime, type Records, xattrsIn } from "./pax.js";

/** A file's entry has its size, and no hash yet. */
export type Member = { path: Path; entry: Entry; linkTo?: never } | { path: Path; entry?: never; linkTo: Path };

const MAX_ID = 0xffffffff;
const CONTIGUOUS_FILE = "7";
const SPARSE = "a sparse file. Make the archive without --sparse, or with bsdtar's --no-read-sparse";
const CONTINUED = "continued from another volume. Make the archive in one piece";
const UNSUPPORTED_FLAGS: Record<string, string> = {
  S: SPARSE,
  M: CONTINUED,
  D: "a directory of an incremental dump. Make a plain archive",
  V: "a volume label. Make the archive without one",
};
/** Records that change what a member's bytes mean. */
const UNSUPPORTED_RECORDS: [RegExp, string][] = [
  [/^(GNU\.sparse\.|SCHILY\.realsize$|SUN\.holesdata$)/, SPARSE],
  [/^GNU\.volume\.(filename|size|offset)$/, CONTINUED],
];

function mention(path: string): string {
  return `The archive's member ${mentionPath(path as Path)}`;
}

export function badMember(path: string, reason: ErrorReason, what: string): VarveError {
  const message = `${mention(path)} ${what}. Make the archive without it.`;
  return new VarveError("INVALID_IMAGE", message, { reason, path: toText(path as Path) });
}

function unsupportedMember(path: string, what: string): VarveError {
  const details = { reason: "member-type", path: toText(path as Path) } as const;
  return new VarveError("UNSUPPORTED", `${mention(path)} is ${what}.`, details);
}

/** Joins names into a path, and throws if the path exceeds the store's limits. */
export function pathOf(names: readonly string[], member: string): Path {
  const path = names.join("/") as Path;
  if (names.length > MAX_DEPTH) throw tooDeep(path);
  if (names.some(({ length }) => length > MAX_NAME_BYTES)) throw overLimit(member as Path, LONG_NAME);
  return path;
}

function cleanPath(text: string, member: string): Path {
  const names = text.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..")) throw badMember(member, "escape", `climbs out with ".."`);
  if (text === "" || text.includes("\0")) throw badMember(member, "malformed", "has a malformed path");
  return pathOf(names, member);
}

function inRange(path: string, field: string, value: number, max: number, min = 0): number {
  if (value >= min && value <= max) return value;
  throw badMember(path, "malformed", `has a malformed ${field}, or one out of range`);
}

/** A record with no value leaves the header's field in force. */
function numberOf(
  path: string,
  header: Header,
  records: Records,
  field: "uid" | "gid" | "size",
  max: number,
): number {
  const text = records.get(field);
  return inRange(path, field, text ? Number(/^\d+$/.exec(text)?.[0]) : header[field], max);
}

function xattrsAndMode(path: string, records: Records, plainMode: number): Pick<Metadata, "xattrs" | "mode"> {
  let mode = plainMode;
  if (records.size === 0) return { mode, xattrs: NO_XATTRS };
  const xattrs = xattrsIn(records);
  xattrs.delete(SELINUX_LABEL as ByteString);
  for (const kind of ["access", "default"]) {
    const [text, name] = [records.get(`SCHILY.acl.${kind}`), `system.posix_acl_${kind}` as ByteString];
    if (!text || xattrs.has(name)) continue;
    if (text.length > MAX_XATTR_VALUE_BYTES)
      throw overLimit(path as Path, { limit: "xattr", what: "an ACL", max: MAX_XATTR_VALUE_BYTES });
    const acl = parseAcl(text);
    if (!acl) throw unsupportedMember(path, "under an ACL without numeric ids. Make the archive with --xattrs");
    if (kind === "default" || acl.mask !== undefined) xattrs.set(name, acl.xattr);
    if (kind === "access" && acl.mask !== undefined) mode = (mode & ~0o070) | (acl.mask << 3);
  }
  for (const name of xattrs.keys())
    if (name === "" || name.includes("\0")) throw badMember(path, "malformed", "has a malformed xattr");
  return { mode, xattrs: xattrs.size === 0 ? NO_XATTRS : [...xattrs].sort(([a], [b]) => (a < b ? -1 : 1)) };
}

function metadataOf(path: string, header: Header, records: Records): Metadata {
  const time = records.get("mtime");
  const { mtime, mtimeNs } = time ? parseTime(time) : { mtime: header.mtime, mtimeNs: 0 };
  return {
    // Some tars put the type's bits in the mode.
    ...xattrsAndMode(path, records, inRange(path, "mode", header.mode, MAX_ID) & 0o7777),
    uid: numberOf(path, header, records, "uid", MAX_ID),
    gid: numberOf(path, header, records, "gid", MAX_ID),
    mtime: inRange(path, "mtime", mtime, MAX_INT, -MAX_INT),
    mtimeNs,
  };
}

function typeOf(path: string, { flag }: Header, records: Records): keyof typeof TYPE_FLAGS {
  for (const key of records.keys()) {
    const what = UNSUPPORTED_RECORDS.find(([pattern]) => pattern.test(key))?.[1];
    if (what) throw unsupportedMember(records.get("GNU.sparse.name") ?? path, what);
  }
  if (flag === CONTIGUOUS_FILE) return "file";
  for (const [type, typeFlag] of Object.entries(TYPE_FLAGS))
    if (typeFlag === flag) return type as keyof typeof TYPE_FLAGS;
  const what = UNSUPPORTED_FLAGS[flag] ?? `of the unknown type ${quote(flag)}. Make the archive without it`;
  throw unsupportedMember(path, what);
}

function memberOf(header: Header, records: Records): Member {
  const given = records.get("path") || header.name;
  const target = (records.get("linkpath") || header.linkName) as ByteString;
  const path = cleanPath(given, given);
  const size = numberOf(given, header, records, "size", Number.MAX_SAFE_INTEGER);
  let type = typeOf(given, header, records);
  // Old tars have no type flag for directories, and mark them with a trailing slash.
  if (type === "file" && size === 0 && given.endsWith("/")) type = "directory";
  if (path === ROOT && type !== "directory") throw badMember(given, "malformed", "would replace the root");
  // Tar programs disagree on whether data follows such a header, so either reading could confuse data and members.
  if (size > 0 && type !== "file" && type !== "directory")
    throw unsupportedMember(given, `a ${type} with data. Make the archive with another tar`);
  if (type === "hard-link") return { path, linkTo: cleanPath(target, given) };

  const [name, metadata] = [nameOf(path), metadataOf(given, header, records)];
  const common = { name, link: ROOT, ...metadata };
  switch (type) {
    case "file":
      return { path, entry: fileEntry(name, metadata, { ...EMPTY_CONTENT, size }) };
    case "directory":
      return { path, entry: directoryEntry(name, metadata, EMPTY_TREE) };
    case "symlink":
      if (target === "" || target.includes("\0")) throw badMember(given, "malformed", "has a malformed target");
      return { path, entry: { type, ...common, mode: SYMLINK_MODE, target } };
    case "fifo":
      return { path, entry: { type, ...common } };
    default: {
      const major = inRange(given, "device number", header.major, MAX_ID);
      return {
        path,
        entry: { type, ...common, major, minor: inRange(given, "device number", header.minor, MAX_ID) },
      };
    }
  }
}

export function toMember(header: Header, records: Records): Member {
  const member = memberOf(header, records);
  const excess = member.entry && excessIn(member.entry);
  if (excess) throw overLimit(member.path, excess);
  return member;
}
