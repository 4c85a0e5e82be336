import { type Name, ROOT } from "../encoding/paths.js";
import { VarveError } from "../errors.js";
import { type Entry, type Metadata, NO_XATTRS } from "../layers/entry.js";
import { type Directory, type Inode, type Stat, using } from "../platform/files.js";

/** The host's policy sets this label, on every file, and would refuse another host's. */
const SELINUX_LABEL = "security.selinux";
const MAX_XATTR_BYTES = 1024 * 1024;

export function readMetadata(inode: Inode, { mode, uid, gid, mtime, mtimeNs }: Stat): Metadata {
  const found = inode.xattrs();
  if (found.length === 0) return { mode, uid, gid, mtime, mtimeNs, xattrs: NO_XATTRS };
  if (found.reduce((sum, [name, value]) => sum + name.length + value.length, 0) > MAX_XATTR_BYTES) {
    throw Object.assign(new Error("it has more than 1 MiB of xattrs. Remove some, or exclude it"), {
      code: "E2BIG",
    });
  }
  return { mode, uid, gid, mtime, mtimeNs, xattrs: found.filter(([name]) => name !== SELINUX_LABEL) };
}

/** The entry of a symlink, FIFO or device, none of which is opened for reading. */
export function readSpecial(directory: Directory, name: Name, stat: Stat): Entry {
  const common = { name, link: ROOT, ...using(directory.openInode(name), (inode) => readMetadata(inode, stat)) };
  switch (stat.type) {
    case "symlink":
      // Linux gives every symlink these bits, and other systems must come to the same digest.
      return { type: stat.type, ...common, mode: 0o777, target: directory.readLink(name) };
    case "fifo":
      return { type: stat.type, ...common };
    case "char-device":
    case "block-device":
      return { type: stat.type, ...common, major: stat.major, minor: stat.minor };
    default:
      throw new VarveError("IO", `A ${stat.type} was taken for a special file.`);
  }
}
