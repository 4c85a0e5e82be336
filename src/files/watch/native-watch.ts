/** Wraps the addon's inotify watch (native/jobs/watch.h), and decides how many watches it may use. */

import { statfsSync } from "node:fs";
import { throwIfAborted } from "../../errors.js";
import { ByteWriter } from "../../layers/encoding/bytes.js";
import type { Path } from "../../layers/encoding/paths.js";
import { using } from "../../platform/files.js";
import type { Handle } from "../../platform/native.js";
import { native } from "../../platform/native.js";
import { writeIdentity, writeList } from "../../platform/native-jobs.js";
import { inotifyWatches, listProcesses, openInodesOf } from "../../platform/proc.js";
import type { Context } from "../../store/context.js";
import type { Storage } from "../../store/storage.js";
import type { DirectoryHandle } from "../directory.js";
import { Cursor, handleOf } from "../directory.js";
import type { Timestamp } from "../timestamp.js";
import { takeTimestamp, writeTimestamp } from "../timestamp.js";

/** ext4, XFS, btrfs, tmpfs, overlayfs, F2FS and ZFS. A network or FUSE filesystem can change without an event. */
const LOCAL_FILESYSTEMS = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0xf2f52010, 0x2fc12fc1]);
/**
 * The user's editor and dev server need watches too. Files get watches only while the user stays below the first
 * share of the limit, and directories up to the second.
 */
const [FILE_SHARE, DIRECTORY_SHARE] = [0.5, 0.9];
/** Files are watched only if the workspace has room to grow by this factor. */
const GROWTH = 1.2;
const STATES = ["current", "behind", "lost"] as const;

/** `isWhole` is false if only a directory's own metadata has changed. */
export type ChangedPath = [path: Path, isWhole: boolean];

/** A file that may be written without an event, and the time at which its content was last known. */
export type PolledFile = [path: Path, since: Timestamp];

export function canWatch({ path }: DirectoryHandle): boolean {
  return process.platform === "linux" && LOCAL_FILESYSTEMS.has(statfsSync(path).type);
}

async function openInodes({ timeSlice }: Context, { device }: DirectoryHandle): Promise<Set<bigint>> {
  const inodes = new Set<bigint>();
  await timeSlice.eachSlow(listProcesses(), (pid) => {
    for (const inode of openInodesOf(pid, device)) inodes.add(inode);
  });
  return inodes;
}

export class NativeWatch {
  /** Whether each file has a watch of its own, which also sees writes through hard links elsewhere. */
  readonly watchesFiles: boolean;
  readonly #storage: Storage;
  readonly #directory: DirectoryHandle;
  readonly #watch: Handle<"watch">;

  private constructor(storage: Storage, directory: DirectoryHandle, excluded: Path[], max: number, files: boolean) {
    this.watchesFiles = files;
    this.#storage = storage;
    this.#directory = directory;
    this.#watch = using(new Cursor(directory), ({ root }) => {
      const settings = new ByteWriter().uint(root.descriptor).uint(directory.device);
      writeIdentity(settings, handleOf(storage.layout.root).identity);
      writeTimestamp(settings, takeTimestamp(storage.context, directory));
      writeList(settings.flag(files).uint(max), excluded);
      return native().openWatch(settings.peek());
    });
  }

  /** Resolves once every directory is watched, or to undefined if one cannot be. */
  static async start(
    storage: Storage,
    directory: DirectoryHandle,
    { excluded, entries }: { excluded: Path[]; entries: number },
    signal: AbortSignal,
  ): Promise<NativeWatch | undefined> {
    const { limit, used } = await inotifyWatches();
    const room = (share: number): number => Math.max(0, Math.floor(share * limit) - used);
    const watchesFiles = GROWTH * entries < room(FILE_SHARE);
    const max = room(watchesFiles ? FILE_SHARE : DIRECTORY_SHARE);
    const watch = new NativeWatch(storage, directory, excluded, max, watchesFiles);
    let isWatching = false;
    try {
      isWatching = await watch.#addAll(signal);
      return isWatching ? watch : undefined;
    } finally {
      if (!isWatching) await watch.close();
    }
  }

  /** A file that was opened before its directory was watched raised no event, so /proc is asked instead. */
  async #addAll(signal: AbortSignal): Promise<boolean> {
    const walk = async (inodes: bigint[]): Promise<boolean> => {
      let answer = await this.#run([], inodes);
      for (; answer === "behind"; answer = await this.#run([])) throwIfAborted(signal);
      return answer !== "lost";
    };
    const before = await openInodes(this.#storage.context, this.#directory);
    if (!(await walk([...before]))) return false;
    const since = [...(await openInodes(this.#storage.context, this.#directory))].filter(
      (each) => !before.has(each),
    );
    return since.length === 0 || walk(since);
  }

  async #run(polled: readonly PolledFile[], inodes?: bigint[]): Promise<ChangedPath[] | "behind" | "lost"> {
    const { nativeJobs, context } = this.#storage;
    const request = new ByteWriter().uint(nativeJobs.sliceMs);
    writeTimestamp(request, takeTimestamp(context, this.#directory));
    request.flag(inodes !== undefined);
    if (inodes) request.uint(inodes.length);
    for (const inode of inodes ?? []) request.uint(Number(inode >> 32n)).uint(Number(BigInt.asUintN(32, inode)));
    for (const [path, since] of polled) writeTimestamp(request.sized(path), since);
    const answer = await nativeJobs.run("watch", [request.peek()], this.#watch);
    const state = STATES[answer.uint()] as (typeof STATES)[number];
    if (state !== "current") return state;
    const changed: ChangedPath[] = [];
    while (!answer.done) changed.push([answer.sized(), answer.flag()]);
    return changed;
  }

  /**
   * Returns what has changed since the last call, "behind" if events come faster than they are handled, or "lost"
   * if this watch has missed some for good. Calls must not overlap.
   */
  read(polled: readonly PolledFile[]): Promise<ChangedPath[] | "behind" | "lost"> {
    return this.#run(polled);
  }

  /** Must not be called while `read` is pending. */
  async close(): Promise<void> {
    await this.#storage.nativeJobs.run("closeWatch", [new Uint8Array(0)], this.#watch);
  }
}
