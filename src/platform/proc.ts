/**
 * Reads from /proc which files other processes have open for writing. Processes that we may not inspect are left
 * out.
 */
import { constants, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { errnoOf } from "../errors.js";
import type { ByteString } from "../layers/encoding/bytes.js";
import { inodeKey } from "./files.js";
import { statTarget } from "./native-files.js";

/** The error codes which mean that a process has exited, or that we may not inspect it. */
const HIDDEN: ReadonlySet<string | undefined> = new Set(["ENOENT", "ESRCH", "EACCES", "EPERM", "ENAMETOOLONG"]);

function unlessHidden<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (HIDDEN.has(errnoOf(error))) return undefined;
    throw error;
  }
}

const text = (path: string): string => unlessHidden(() => readFileSync(path, "latin1")) ?? "";
const link = (path: string): ByteString | undefined =>
  unlessHidden(() => readlinkSync(path, "latin1") as ByteString);

/**
 * Returns no pids if /proc is missing or belongs to another pid namespace, whose pids would mean other processes.
 */
export function listProcesses(): number[] {
  if (link("/proc/self") !== String(process.pid)) return [];
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

export function threadsOf(pid: number): number[] {
  return (unlessHidden(() => readdirSync(`/proc/${pid}/task`)) ?? []).map(Number);
}

export function commandOf(pid: number): string {
  return Buffer.from(text(`/proc/${pid}/comm`), "latin1")
    .toString()
    .trim();
}

export function workingDirectoryOf(pid: number): ByteString | undefined {
  return link(`/proc/${pid}/cwd`);
}

export interface OpenFile {
  /** The path as the process sees it, which may be in another mount namespace. */
  path: ByteString;
  /** The file's `inodeKey`. */
  inode: string;
  /** "append" is `O_APPEND`. "stream" is write-only, and at the file's end. */
  access: "append" | "stream" | "random" | "map";
  descriptor?: number;
  isReadToo?: boolean;
}

export function isStandardOutput({ descriptor }: OpenFile): boolean {
  return descriptor === 1 || descriptor === 2;
}

function accessOf(pid: number, descriptor: string, size: number): OpenFile["access"] {
  const [, position, octal = "0"] =
    /^pos:\s*(\d+)\nflags:\s*(\d+)/.exec(text(`/proc/${pid}/fdinfo/${descriptor}`)) ?? [];
  const flags = Number.parseInt(octal, 8);
  if (flags & constants.O_APPEND) return "append";
  return flags & constants.O_WRONLY && Number(position) >= size ? "stream" : "random";
}

/** The regular files that a process can write through a descriptor. */
export function descriptorsOf(pid: number): OpenFile[] {
  return (unlessHidden(() => readdirSync(`/proc/${pid}/fd`)) ?? []).flatMap((descriptor) => {
    const at = `/proc/${pid}/fd/${descriptor}`;
    const path = link(at);
    // The link's permission bits show the descriptor's access mode.
    const mode = (path?.startsWith("/") && unlessHidden(() => lstatSync(at).mode)) || 0;
    if (!path || !(mode & constants.S_IWUSR)) return [];
    const stat = statTarget(at);
    if (stat?.type !== "file") return [];
    return {
      path,
      inode: inodeKey(stat),
      access: accessOf(pid, descriptor, stat.size),
      descriptor: Number(descriptor),
      isReadToo: (mode & constants.S_IRUSR) !== 0,
    };
  });
}

const SHARED_MAP = /^\S+ .w.s \S+ (\w+):(\w+) (\d+) +(.*)$/gm;

/** What a process has mapped shared and writable: files, and shared memory. See proc_pid_maps(5). */
export function sharedMapsOf(pid: number): OpenFile[] {
  return Array.from(
    text(`/proc/${pid}/maps`).matchAll(SHARED_MAP),
    ([, major = "", minor = "", number = "", path = ""]) => {
      const device = Number.parseInt(major, 16) * 2 ** 20 + Number.parseInt(minor, 16);
      const inode = `${device}:${BigInt(number) >> 32n}:${BigInt.asUintN(32, BigInt(number))}`;
      return { path: path.replaceAll("\\012", "\n") as ByteString, inode, access: "map" };
    },
  );
}

/** The numbers of the inodes on a device that a process has open, and of all that it has mapped. */
export function openInodesOf(pid: number, device: number): bigint[] {
  const opened = (unlessHidden(() => readdirSync(`/proc/${pid}/fd`)) ?? []).flatMap((descriptor) => {
    const file = statTarget(`/proc/${pid}/fd/${descriptor}`);
    return file?.type === "file" && file.device === device
      ? (BigInt(file.inodeHigh) << 32n) | BigInt(file.inodeLow)
      : [];
  });
  const mapped = text(`/proc/${pid}/maps`).matchAll(/^(?:\S+ ){4}([1-9]\d*) /gm);
  return [...opened, ...Array.from(mapped, ([, number = ""]) => BigInt(number))];
}

/** How many inotify watches this user may have, and how many the user's processes have now. */
export async function inotifyWatches(): Promise<{ limit: number; used: number }> {
  const limits = ["fs/inotify/max_user_watches", "user/max_inotify_watches"].map((name) =>
    text(`/proc/sys/${name}`),
  );
  let used = 0;
  for (const pid of listProcesses()) {
    if ((await stat(`/proc/${pid}`).catch(() => undefined))?.uid !== process.geteuid?.()) continue;
    for (const descriptor of unlessHidden(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      if (link(`/proc/${pid}/fd/${descriptor}`) !== "anon_inode:inotify") continue;
      const lines = await readFile(`/proc/${pid}/fdinfo/${descriptor}`, "latin1").catch(() => "");
      used += lines.match(/^inotify /gm)?.length ?? 0;
    }
  }
  return { limit: Math.min(...limits.filter(Boolean).map(Number), Number.MAX_SAFE_INTEGER), used };
}

/** The mount table of each namespace that is not known to be ours, in the format of proc_pid_mountinfo(5). */
export function* otherMountTables(): Generator<string> {
  const seen = new Set([undefined, link("/proc/self/ns/mnt")]);
  for (const pid of listProcesses()) {
    const namespace = link(`/proc/${pid}/ns/mnt`);
    if (namespace !== undefined && seen.has(namespace)) continue;
    seen.add(namespace);
    // Anyone may read a mount table, even if the namespace link is hidden. Reading a zombie's table gives EINVAL.
    try {
      yield readFileSync(`/proc/${pid}/mountinfo`, "latin1");
    } catch (error) {
      if (!HIDDEN.has(errnoOf(error)) && errnoOf(error) !== "EINVAL") throw error;
    }
  }
}

/** The number of the system call that a thread is blocked in. */
export function blockedIn(thread: number): number {
  return Number.parseInt(text(`/proc/${thread}/syscall`), 10);
}

export function hasExited(thread: number): boolean {
  return !/\) [^ZX] [^)]*$/.test(text(`/proc/${thread}/stat`));
}
