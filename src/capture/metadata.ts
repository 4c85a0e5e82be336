import { MAX_INT } from "../encoding/bytes.js";
import { type Name, ROOT } from "../encoding/paths.js";
import { tooLarge, VarveError } from "../errors.js";
import { type Entry, type Metadata, NO_XATTRS } from "../layers/entry.js";
import { SELINUX_LABEL, SYMLINK_MODE } from "../layers/entry-codec.js";
import { excessInXattrs } from "../layers/limits.js";
import { type Directory, type Inode, type Stat, using } from "../platform/files.js";

/** Of a directory that is known to have no xattrs. */
export function bareMetadata({ mode, uid, gid, mtime, mtimeNs }: Stat): Metadata {
  return { mode, uid, gid, mtime, mtimeNs, xattrs: NO_XATTRS };
}

export function metadataOf(inode: Inode, { mode, uid, gid, mtime, mtimeNs }: Stat): Metadata {
  const found = inode.xattrs();
  if (found.length === 0) return { mode, uid, gid, mtime, mtimeNs, xattrs: NO_XATTRS };
  // At once, so that many such files cannot fill the memory. The caller adds the path.
  const { limit, what, max } = excessInXattrs(found) ?? {};
  if (limit) {
    const message = `It has ${what} of more than ${max} bytes. Remove some, or exclude it.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit, max });
  }
  return { mode, uid, gid, mtime, mtimeNs, xattrs: found.filter(([name]) => name !== SELINUX_LABEL) };
}

/** The metadata of something that is to be recorded. A tmpfs holds times and sizes that an entry cannot. */
export function readMetadata(inode: Inode, stat: Stat): Metadata {
  if (Math.abs(stat.mtime) > MAX_INT) throw tooLarge("Its modification time");
  if (stat.size > Number.MAX_SAFE_INTEGER) throw tooLarge("Its size");
  return metadataOf(inode, stat);
}

/** The entry of a symlink, FIFO or device, none of which is opened for reading. */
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
      throw new VarveError("IO", `A ${stat.type} was taken for a special file.`);
  }
}
