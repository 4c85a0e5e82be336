/** The mount table, and the system calls that change it. The calls block, and need Linux 5.2. */
import { closeSync, constants, openSync, readFileSync, statfsSync } from "node:fs";
import { errnoOf } from "../errors.js";
import { type ByteString, NO_BYTES } from "../layers/encoding/bytes.js";
import type { Path } from "../layers/encoding/paths.js";
import { hostPath, native, systemError } from "./native.js";
import { otherMountTables } from "./proc.js";

const OVERLAYFS_MAGIC = 0x794c7630;
const MS_REMOUNT = 32;
const MS_BIND = 4096;
const MNT_DETACH = 2;
const MNT_EXPIRE = 4;
const UMOUNT_NOFOLLOW = 8;
/** These have the same values for statfs(2) and mount(2). */
const READ_ONLY = 1;
const NOSUID_NODEV_NOEXEC = 2 | 4 | 8;

interface Mount {
  /** Unique among all namespaces. */
  id: string;
  device: string;
  point: ByteString;
  source: string;
}

/** Lists mounts in the order of mounting, or none if the system has no such table. See proc_pid_mountinfo(5). */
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
    const [id = "", , device = ""] = fields;
    return { id, device, point: decode(fields[4]), source: decode(fields[fields.indexOf("-") + 2]) };
  });
}

/** The mount points below a directory, relative to it. */
export function mountsBelow(directory: string): Path[] {
  const prefix = hostPath(`${directory}/`);
  return mountTable().flatMap(({ point }) =>
    point.startsWith(prefix) ? [point.slice(prefix.length) as Path] : [],
  );
}

/** The topmost mount at a path. */
export function mountAt(path: string): Mount | undefined {
  const wanted = hostPath(path);
  return mountTable().findLast(({ point }) => point === wanted);
}

/**
 * Whether a filesystem is mounted in another mount namespace, such as a sandbox's. That does not cause EBUSY here.
 */
export function isMountedElsewhere(device: string | undefined): boolean {
  // A process whose namespace link is hidden may share our namespace. Its table then has the ids of our own mounts.
  const own = new Set(mountTable().map(({ id }) => id));
  for (const table of otherMountTables()) {
    const mounts = table.split("\n").map((line) => line.split(" ", 3));
    if (mounts.some(([id = "", , other]) => other === device && !own.has(id))) return true;
  }
  return false;
}

export function isOverlay(path: string): boolean {
  return statfsSync(path).type === OVERLAYFS_MAGIC;
}

/** Passes `work` a function that opens directories, and closes them afterwards. */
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
  return typeof directory === "number"
    ? native().mountFlags(directory, "")
    : native().mountFlags(-1, hostPath(directory));
}

/** Returns the error code if the unmount fails. */
function tryUnmount(point: string, flags = 0): string | undefined {
  try {
    native().unmount(hostPath(point), flags | UMOUNT_NOFOLLOW);
    return undefined;
  } catch (error) {
    return errnoOf(error);
  }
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

/** Mounts a writable overlay, which inherits `nosuid`, `nodev` and `noexec` from its mount point. */
export function mountOverlay({ source, point, lower, upper, work, options }: OverlayMount): void {
  withDirectories((open) => {
    // A /proc/self/fd path needs no escaping and is short, which matters because all options must fit in one page.
    const link = (descriptor: number): string => `/proc/self/fd/${descriptor}`;
    const named = (path: string): string => link(open(path));
    const data = [`lowerdir=${lower.map(named).join(":")}`, `upperdir=${named(upper)}`, `workdir=${named(work)}`];
    const target = open(point);
    const [flags, text] = [flagsOf(target) & NOSUID_NODEV_NOEXEC, [...data, ...options].join(",")];
    native().mount(hostPath(source), hostPath(link(target)), "overlay", flags, text);
    // The kernel mounts read-only, and reports success, if it cannot make its own directory in `work`.
    if (!(flagsOf(point) & READ_ONLY)) return;
    tryUnmount(point, MNT_DETACH);
    throw systemError("ENOSPC", "mount");
  });
}

/** Whether `unmount` would work now. */
export function canUnmount(point: string): boolean {
  // The first MNT_EXPIRE call only marks an idle mount as expired, and the `flagsOf` below clears that mark.
  const isIdle = tryUnmount(point, MNT_EXPIRE) === "EAGAIN";
  flagsOf(point);
  return isIdle;
}

/**
 * Unmounts an idle mount, and returns a descriptor of its root, or undefined if the mount is in use. The descriptor
 * keeps the filesystem alive, so the slow part of unmounting (a sync of the underlying filesystem) happens when it
 * is closed.
 */
export function unmount(point: string): number | undefined {
  const mounted = mountAt(point);
  const root = native().cloneMount(hostPath(point));
  const code = tryUnmount(point);
  if (code) {
    closeSync(root);
    if (code === "EBUSY") return undefined;
    throw systemError(code, "umount");
  }
  let isStillMounted = true;
  try {
    // A bind mount does not cause EBUSY, but would keep the filesystem visible.
    isStillMounted = mountTable().some(({ device }) => device === mounted?.device);
  } finally {
    if (isStillMounted) reattach(root, point);
  }
  return isStillMounted ? undefined : root;
}

/** Undoes `unmount`, and closes the descriptor. This needs no disk space and no new descriptor. */
export function reattach(root: number, point: string): void {
  try {
    const own = flagsOf(root) & NOSUID_NODEV_NOEXEC;
    const flags = own | (flagsOf(point) & NOSUID_NODEV_NOEXEC);
    native().moveMount(root, hostPath(point));
    if (flags !== own) native().mount(NO_BYTES, hostPath(point), "", MS_REMOUNT | MS_BIND | flags, "");
  } finally {
    closeSync(root);
  }
}
