/**
 * Converts a tar member's headers to an entry that the store can hold, or throws an error that names the member.
 */

import { quote } from "../../../errors.js";
import { type ByteString, MAX_INT } from "../../../layers/encoding/bytes.js";
import { nameOf, type Path, ROOT } from "../../../layers/encoding/paths.js";
import {
  directoryEntry,
  EMPTY_CONTENT,
  EMPTY_TREE,
  fileEntry,
  type Metadata,
  NO_XATTRS,
} from "../../../layers/entry.js";
import { SELINUX_LABEL, SYMLINK_MODE } from "../../../layers/entry-codec.js";
import { MAX_XATTR_VALUE_BYTES, overLimit } from "../../../layers/limits.js";
import { badMember, checked, cleanPath, type Member, unsupportedMember } from "../member.js";
import { parseAcl } from "./acl.js";
import { type Header, TYPE_FLAGS } from "./header.js";
import { parseTime, type Records, xattrsIn } from "./pax.js";

const MAX_ID = 0xffffffff;
const CONTINUED = "continued from another volume. Make the archive in one piece";
/** A contiguous file, and GNU's sparse file and directory of an incremental dump. */
const OTHER_FLAGS: Record<string, "file" | "directory"> = { 7: "file", S: "file", D: "directory" };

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
  if (flag === "M" || records.has("GNU.volume.filename")) throw unsupportedMember(path, CONTINUED);
  if (records.has("SCHILY.realsize") || records.has("SUN.holesdata"))
    throw unsupportedMember(path, "a sparse file of star or Solaris. Make the archive with GNU tar or bsdtar");
  if (OTHER_FLAGS[flag]) return OTHER_FLAGS[flag];
  for (const [type, typeFlag] of Object.entries(TYPE_FLAGS))
    if (typeFlag === flag) return type as keyof typeof TYPE_FLAGS;
  throw unsupportedMember(path, `of the unknown type ${quote(flag)}. Make the archive without it`);
}

/** A sparse file's header has a made-up name, so that a tar which cannot expand it does not take it for the file. */
export function nameIn(header: Header, records: Records): string {
  return records.get("GNU.sparse.name") || records.get("path") || header.name;
}

/** The size field, which for a sparse file does not count the holes. */
export function sizeIn(header: Header, records: Records): number {
  return numberOf(nameIn(header, records), header, records, "size", Number.MAX_SAFE_INTEGER);
}

function memberOf(header: Header, records: Records, size: number): Member {
  const given = nameIn(header, records);
  const target = (records.get("linkpath") || header.linkName) as ByteString;
  const path = cleanPath(given, given);
  let type = typeOf(given, header, records);
  // Old tars have no type flag for directories, and mark them with a trailing slash.
  if (type === "file" && size === 0 && given.endsWith("/")) type = "directory";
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

/** `size` is the length of the file, with its holes. */
export function toMember(header: Header, records: Records, size: number): Member {
  return checked(memberOf(header, records, size), nameIn(header, records));
}
