import { tooLarge, VarveError } from "../errors.js";
import { type ByteReader, MAX_INT } from "../layers/encoding/bytes.js";
import { type Name, ROOT } from "../layers/encoding/paths.js";
import { type Entry, type Metadata, NO_XATTRS, type Xattrs } from "../layers/entry.js";
import { SELINUX_LABEL, SYMLINK_MODE } from "../layers/entry-codec.js";
import { excessInXattrs } from "../layers/limits.js";
import { type Directory, type Inode, type Stat, using } from "../platform/files.js";

function checkXattrs(xattrs: Xattrs): void {
  // Checked right after reading, so that many such files cannot fill the memory. The caller adds the path to the
  // error.
  const { limit, what, max } = (xattrs.length > 0 && excessInXattrs(xattrs)) || {};
  if (!limit) return;
  const message = `It has ${what} of more than ${max} bytes. Remove some, or exclude it.`;
  throw new VarveError("LIMIT_EXCEEDED", message, { limit, max });
}

export function metadataOf(inode: Inode, { mode, uid, gid, mtime, mtimeNs }: Stat): Metadata {
  const found = inode.xattrs();
  checkXattrs(found);
  const xattrs = found.length === 0 ? NO_XATTRS : found.filter(([name]) => name !== SELINUX_LABEL);
  return { mode, uid, gid, mtime, mtimeNs, xattrs };
}

/** Checks metadata that is to be saved. A tmpfs allows times and xattrs that are too large for an entry. */
export function checkMetadata(metadata: Metadata): Metadata {
  if (Math.abs(metadata.mtime) > MAX_INT) throw tooLarge("Its modification time");
  checkXattrs(metadata.xattrs);
  return metadata;
}

export function readMetadata(inode: Inode, stat: Stat): Metadata {
  if (stat.size > Number.MAX_SAFE_INTEGER) throw tooLarge("Its size");
  return checkMetadata(metadataOf(inode, stat));
}

/** Decodes metadata from a response of the addon. */
export function readFoundMetadata(answer: ByteReader): Metadata {
  const [mode, uid, gid] = [answer.uint(), answer.uint(), answer.uint()];
  const [mtime, mtimeNs, length] = [(answer.uint() | 0) * 2 ** 32 + answer.uint(), answer.uint(), answer.uint()];
  const xattrs =
    length === 0 ? NO_XATTRS : Array.from({ length }, (): Xattrs[number] => [answer.sized(), answer.sized()]);
  return { mode, uid, gid, mtime, mtimeNs, xattrs };
}

/** Reads the entry of a symlink, FIFO or device, without opening it for reading. */
export function readSpecial(directory: Directory, name: Name, stat: Stat): Entry {
  const common = { name, link: ROOT, ...using(directory.openInode(name), (inode) => readMetadata(inode, stat)) };
  switch (stat.type) {
    case "symlink":
      return { type: stat.type, ...common, mode: SYMLINK_MODE, target: directory.readLink(name) };
    case "fifo":
      return { type: stat.type, ...common };
    case "char-device":
    case "block-device":
      return { type: stat.type, ...common, major: stat.major, minor: stat.minor };
    default:
      throw new VarveError("IO", `Expected a symlink, FIFO or device, but found a ${stat.type}.`);
  }
}
