/** The mount table, and the system calls that change it. But for the table, they block, and need Linux 5.2. */
import { closeSync, constants, openSync, readFileSync, statfsSync } from "node:fs";
import { type ByteString, toByteString } from "../encoding/bytes.js";
import type { Path } from "../encoding/paths.js";
import { errnoOf } from "../errors.js";
import { cFunction, checked, errno, systemError } from "./libc.js";
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, fstatfs, O_CLOEXEC } from "./linux-calls.js";
import { otherMountTables } from "./open-files.js";

const mount = cFunction("int mount(void *, void *, void *, unsigned long, void *)");
const umount = cFunction("int umount2(void *, int)");
const openTree = cFunction("long syscall(long, long, void *, long)");
const moveMount = cFunction("long syscall(long, long, void *, long, void *, long)");
const statfs = cFunction("int statfs(void *, void *)");

const SYS_OPEN_TREE = 428;
const SYS_MOVE_MOUNT = 429;
const MOVE_MOUNT_F_EMPTY_PATH = 4;
const OVERLAYFS_MAGIC = 0x794c7630;
const OPEN_TREE_CLONE = 1;
const MS_REMOUNT = 32;
const MS_BIND = 4096;
const MNT_DETACH = 2;
const MNT_EXPIRE = 4;
const UMOUNT_NOFOLLOW = 8;
/** These have the same values for statfs(2) and mount(2). */
const READ_ONLY = 1;
const NOSUID_NODEV_NOEXEC = 2 | 4 | 8;

const cString = (text: string): Uint8Array => Buffer.from(`${text}\0`);

interface Mount {
  device: string;
  point: ByteString;
  source: string;
}

/** In the order of mounting. Empty where the system has no table to ask. See proc_pid_mountinfo(5). */
function mountTable(): Mount[] {
  let table: string;
  try {
    table = readFileSync("/proc/self/mountinfo", "latin1");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
  const decode = (field = ""): ByteString =>
    field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))) as ByteString;
  return table.split("\n").map((line) => {
    const fields = line.split(" ");
    return { device: fields[2] ?? "", point: decode(fields[4]), source: decode(fields[fields.indexOf("-") + 2]) };
  });
}

/** The mount points below a directory, relative to it. */
export function mountsBelow(directory: string): Path[] {
  const prefix = toByteString(Buffer.from(`${directory}/`));
  return mountTable().flatMap(({ point }) =>
    point.startsWith(prefix) ? [point.slice(prefix.length) as Path] : [],
  );
}

/** The topmost mount at a path. */
export function mountAt(path: string): Mount | undefined {
  const wanted = toByteString(Buffer.from(path));
  return mountTable().findLast(({ point }) => point === wanted);
}

/** Whether another mount namespace shows a filesystem, as a sandbox's does. That does not keep a mount busy. */
export function isMountedElsewhere(device: string | undefined): boolean {
  for (const table of otherMountTables())
    if (table.split("\n").some((line) => line.split(" ", 3)[2] === device)) return true;
  return false;
}

export function isOverlay(path: string): boolean {
  return statfsSync(path).type === OVERLAYFS_MAGIC;
}

/** Lends `work` a function that opens directories, which are closed afterwards. */
function withDirectories<Result>(work: (open: (path: string) => number) => Result): Result {
  const descriptors: number[] = [];
  try {
    return work((path) => {
      descriptors.push(openSync(path, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW));
      return descriptors.at(-1) as number;
    });
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}

function flagsOf(directory: number | string): number {
  const result = Buffer.alloc(120);
  checked(
    typeof directory === "number" ? fstatfs(directory, result) : statfs(cString(directory), result),
    "statfs",
  );
  return result.readUInt32LE(80);
}

export interface OverlayMount {
  source: string;
  point: string;
  /** Topmost first. */
  lower: string[];
  upper: string;
  work: string;
  options: string[];
}

/** Mounts an overlay that can be written, with the `nosuid`, `nodev` and `noexec` of the directory that it covers. */
export function mountOverlay({ source, point, lower, upper, work, options }: OverlayMount): void {
  withDirectories((open) => {
    // By descriptor, a path needs no escaping and takes little of the one page that all options must fit in.
    const link = (descriptor: number): string => `/proc/self/fd/${descriptor}`;
    const named = (path: string): string => link(open(path));
    const data = [`lowerdir=${lower.map(named).join(":")}`, `upperdir=${named(upper)}`, `workdir=${named(work)}`];
    const target = open(point);
    const [flags, text] = [flagsOf(target) & NOSUID_NODEV_NOEXEC, [...data, ...options].join(",")];
    checked(mount(cString(source), cString(link(target)), cString("overlay"), flags, cString(text)), "mount");
    // The kernel mounts read-only, and reports success, if it cannot make its own directory in `work`.
    if (!(flagsOf(point) & READ_ONLY)) return;
    umount(cString(point), MNT_DETACH | UMOUNT_NOFOLLOW);
    throw systemError("ENOSPC", "mount");
  });
}

/** Whether `unmount` would work now. */
export function canUnmount(point: string): boolean {
  // The first such call only marks an idle mount, and the next use of the mount clears the mark.
  const isIdle = umount(cString(point), MNT_EXPIRE | UMOUNT_NOFOLLOW) < 0 && errno() === "EAGAIN";
  flagsOf(point);
  return isIdle;
}

/**
 * Takes a mount that nobody uses out of sight, and returns a descriptor of its root, by which it lives on. The slow
 * part of unmounting, a sync of the whole filesystem below, then comes when that is closed. Undefined if it is in use.
 */
export function unmount(point: string): number | undefined {
  const flags = OPEN_TREE_CLONE | O_CLOEXEC | AT_SYMLINK_NOFOLLOW;
  const mounted = mountAt(point);
  const root = checked(openTree(SYS_OPEN_TREE, AT_FDCWD, cString(point), flags), "open_tree");
  if (umount(cString(point), UMOUNT_NOFOLLOW) < 0) {
    const code = errno();
    closeSync(root);
    if (code === "EBUSY") return undefined;
    throw systemError(code, "umount");
  }
  let isShown = true;
  try {
    // A bind mount does not make it busy, and would go on showing it.
    isShown = mountTable().some(({ device }) => device === mounted?.device);
  } finally {
    if (isShown) putBack(root, point);
  }
  return isShown ? undefined : root;
}

/** Brings into sight again what `unmount` took, and closes the descriptor. It needs no disk space, nor a descriptor. */
export function putBack(root: number, point: string): void {
  try {
    const own = flagsOf(root) & NOSUID_NODEV_NOEXEC;
    const flags = own | (flagsOf(point) & NOSUID_NODEV_NOEXEC);
    checked(
      moveMount(SYS_MOVE_MOUNT, root, cString(""), AT_FDCWD, cString(point), MOVE_MOUNT_F_EMPTY_PATH),
      "move_mount",
    );
    if (flags !== own) checked(mount(null, cString(point), null, MS_REMOUNT | MS_BIND | flags, null), "mount");
  } finally {
    closeSync(root);
  }
}
