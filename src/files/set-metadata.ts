import { errnoOf } from "../errors.js";
import type { Path } from "../layers/encoding/paths.js";
import { type Entry, type Metadata, NO_XATTRS, sameMetadata, sameMtime, type Time } from "../layers/entry.js";
import { SETGID, SETUID, withoutPrivileges } from "../layers/privileges.js";
import type { Inode } from "../platform/files.js";
import type { UnappliedRow } from "../store/catalog/directories.js";
import { metadataOf } from "./read-metadata.js";
import { unappliedRow } from "./unapplied.js";

/**
 * Errors that mean that the host forbids a call, or the filesystem does not support it. Any other error fails the
 * checkout.
 */
const DENIED_OR_UNSUPPORTED: ReadonlySet<string | undefined> = new Set([
  "EPERM",
  "EACCES",
  "ENOTSUP",
  "EINVAL",
  "ERANGE",
  "E2BIG",
]);

/** Makes a system call, and returns false if it is forbidden or unsupported. */
export function attempt(call: () => void): boolean {
  try {
    call();
    return true;
  } catch (error) {
    if (DENIED_OR_UNSUPPORTED.has(errnoOf(error))) return false;
    throw error;
  }
}

export interface Policy {
  trusted: boolean;
  /**
   * Set for a directory that overlayfs will read. It is the xattr namespace that overlayfs interprets, and xattrs
   * in it are not applied.
   */
  xattrNamespace?: string;
}

/** Applies the metadata that differs, as far as the host allows, and returns the resulting metadata. */
export function setMetadata(
  inode: Inode,
  wanted: Metadata,
  { isNew, keepTime }: { isNew: boolean; keepTime: boolean },
): Metadata {
  if (isNew && !keepTime) attempt(() => inode.setMtime(wanted.mtime, wanted.mtimeNs));
  let stat = inode.stat();
  const hasXattrs = !isNew || wanted.xattrs.length > 0;

  // The order matters, because chown clears setuid bits and capabilities, and setting an ACL changes the mode.
  if (stat.uid !== wanted.uid || stat.gid !== wanted.gid) {
    if (!attempt(() => inode.chown(wanted.uid, wanted.gid))) attempt(() => inode.chown(-1, wanted.gid));
    stat = inode.stat();
  }
  if (hasXattrs) {
    const present = new Map(metadataOf(inode, stat).xattrs);
    const missing = wanted.xattrs.filter(([name, value]) => present.get(name) !== value);
    for (const [name] of wanted.xattrs) present.delete(name);
    // Changing `user.` xattrs needs write permission on the file.
    if (missing.length + present.size > 0 && stat.type !== "symlink") attempt(() => inode.chmod(stat.mode | 0o200));
    for (const name of present.keys()) attempt(() => inode.removeXattr(name));
    for (const [name, value] of missing) attempt(() => inode.setXattr(name, value));
    stat = inode.stat();
  }
  let xattrs = hasXattrs ? metadataOf(inode, stat).xattrs : NO_XATTRS;
  // If the owner could not be set, a setuid or setgid file would run as the current user or group.
  const foreign = (stat.uid === wanted.uid ? 0 : SETUID) | (stat.gid === wanted.gid ? 0 : SETGID);
  const mode = stat.type === "directory" ? wanted.mode : wanted.mode & ~foreign;
  const setsMode = stat.type !== "symlink" && stat.mode !== mode;
  const setsTime = !isNew && !keepTime && !sameMtime(stat, wanted);
  if (setsMode) attempt(() => inode.chmod(mode));
  if (setsTime) attempt(() => inode.setMtime(wanted.mtime, wanted.mtimeNs));
  if (setsMode || setsTime) stat = inode.stat();
  // chmod rewrites an ACL that disagrees with the mode.
  if (setsMode && xattrs.some(([name]) => name === "system.posix_acl_access"))
    ({ xattrs } = metadataOf(inode, stat));
  const { uid, gid, mtime, mtimeNs } = stat;
  return { mode: stat.type === "symlink" ? wanted.mode : stat.mode, uid, gid, mtime, mtimeNs, xattrs };
}

/**
 * Applies an entry's metadata to an inode. Returns a row that describes the unapplied metadata, if there is any.
 */
export function applyEntry(
  inode: Inode,
  path: Path,
  entry: Entry,
  policy: Policy,
  { isNew = true, touchedAt }: { isNew?: boolean; touchedAt?: Time } = {},
): UnappliedRow | undefined {
  const allowed = policy.trusted ? entry : withoutPrivileges(entry);
  const { xattrNamespace } = policy;
  const wanted = xattrNamespace
    ? { ...allowed, xattrs: allowed.xattrs.filter(([name]) => !name.startsWith(xattrNamespace)) }
    : allowed;
  const got = setMetadata(inode, touchedAt ? { ...wanted, ...touchedAt } : wanted, { isNew, keepTime: false });
  return sameMetadata(got, entry) ? undefined : unappliedRow(path, entry, got, !sameMetadata(allowed, entry));
}
