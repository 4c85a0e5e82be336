/**
 * Copies the files that were in use during a capture, and the files that changed beside them, as of one instant. It
 * runs in the helper process, in rounds:
 *
 *   1. Copy the files while their writers run.
 *   2. Compare. A copy is consistent if its file is unchanged since the last round, or is a log that only grew.
 *   3. Suspend the writers of the other files, and patch those copies.
 *
 * If a writer cannot be suspended, the comparison is repeated until the file stops changing or the time is up.
 */

import { type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import type { Metadata } from "../../layers/entry.js";
import { type Stat, sameVersion, using } from "../../platform/files.js";
import { helperTask } from "../../platform/helper.js";
import { commandOf, isStandardOutput } from "../../platform/proc.js";
import { hasStuckThread, Suspension } from "../../platform/suspend.js";
import { sleepSync } from "../../platform/waiting.js";
import { Cursor, type DirectoryHandle } from "../directory.js";
import type { ScanSettings } from "../scan/findings.js";
import { isBefore } from "../timestamp.js";
import { Copies } from "./copies.js";
import { type FileInUse, Rescan, type RescannedDirectory } from "./rescan.js";
import { isSequential, WriterSearch, type WritingProcess } from "./writers.js";

const TIMEOUT_MS = 2000;
/** The number of rounds to try even after the timeout has passed. */
const MIN_ROUNDS = 5;
const MAX_SUSPENSIONS = 20;
const MAX_PAUSE_MS = 20;
const MAX_STATS = 100;

export interface ProcessInfo {
  pid: number;
  command: string;
}

export interface CopyRequest {
  settings: ScanSettings;
  paths: Path[];
  /** A directory for the copies. */
  copies: DirectoryHandle;
  /** False if the host freezes the writers itself. There is then no need to suspend them or to wait. */
  suspendsWriters: boolean;
}

export interface InUseCopy {
  directories: RescannedDirectory[];
  ancestors: Map<Path, Metadata>;
  /** The files whose copies may be torn. `processes` lists their writers, as far as those are visible. */
  unstable: Path[];
  processes: ProcessInfo[];
}

const withPartners = (writers: readonly WritingProcess[]): number[] => [
  ...new Set(writers.flatMap(({ pid, partners }) => [pid, ...partners])),
];

/** Takes the stats of several files as of one instant, by repeating until two passes in a row agree. */
function statsAtOnce(files: readonly FileInUse[]): { stats: Stat[]; areAtOnce: boolean } {
  let stats = files.map(({ file }) => file.stat());
  for (let attempt = 0; attempt < MAX_STATS && files.length > 1; attempt++) {
    const last = stats;
    stats = files.map(({ file }) => file.stat());
    // The first file's stat was taken between two equal stats of each other file.
    if (stats.every((stat, at) => at === 0 || sameVersion(stat, last[at] as Stat)))
      return { stats, areAtOnce: true };
  }
  return { stats, areAtOnce: files.length < 2 };
}

class Rounds {
  readonly #request: CopyRequest;
  readonly #rescan: Rescan;
  readonly #copies: Copies;
  readonly #writers: WriterSearch;
  /** The files that have been seen to change, whose writers must be suspended. */
  readonly #changing = new Set<Path>();
  readonly #refused = new Set<number>();
  #directories: Path[];
  #suspensions = 0;

  constructor(request: CopyRequest, rescan: Rescan, copies: Copies) {
    this.#request = request;
    this.#rescan = rescan;
    this.#copies = copies;
    this.#writers = new WriterSearch(request.settings.directory.path, rescan.statAt);
    this.#directories = request.paths.map(parentOf);
    for (const path of request.paths) rescan.want(path);
  }

  run(): InUseCopy {
    const { paths, suspendsWriters } = this.#request;
    const deadline = performance.now() + (suspendsWriters ? TIMEOUT_MS : 0);
    this.#writers.search(paths);
    let unstable = this.#round();
    for (let round = 2; unstable.length > 0 && !hasStuckThread(); round++) {
      if (round > MIN_ROUNDS && performance.now() > deadline) break;
      if (round > 3) sleepSync(Math.random() * MAX_PAUSE_MS);
      if (round > 2) for (const path of unstable) this.#changing.add(path);
      // If suspending the known writers did not help, there must be an unknown writer.
      if (this.#suspensions > 0 || unstable.some((path) => this.#writers.of(path).length === 0))
        this.#writers.search(unstable);
      unstable = this.#round();
    }
    const pids = new Set(unstable.flatMap((path) => this.#writers.of(path)).map(({ pid }) => pid));
    const { rescanned, ancestors } = this.#rescan;
    const processes = [...pids].map((pid) => ({ pid, command: commandOf(pid) }));
    return { directories: [...rescanned.values()], ancestors, unstable, processes };
  }

  /** Returns the files whose copies are not known to be consistent. */
  #round(): Path[] {
    const suspension = new Suspension();
    const isSuspended = (path: Path): boolean => {
      const pids = withPartners(this.#writers.of(path));
      return pids.length > 0 && pids.every((pid) => suspension.has(pid));
    };
    let [suspended, others, unstable]: [FileInUse[], FileInUse[], FileInUse[]] = [[], [], []];
    try {
      this.#suspendWriters(suspension);
      const inUse = this.#rescanDirectories((path) => !isSuspended(path) && !this.#isLog(path));
      [suspended, others] = [
        inUse.filter(({ path }) => isSuspended(path)),
        inUse.filter(({ path }) => !isSuspended(path)),
      ];
      for (const each of suspended) this.#update(each, each.file.stat());
      unstable = suspended.filter(({ file, listed }) => !sameVersion(file.stat(), listed));
    } finally {
      suspension.release();
    }
    unstable.push(...this.#compare(others));
    // A directory without a writer needs no further round.
    this.#directories = [...suspended, ...others].map(({ path }) => parentOf(path));
    return unstable.map(({ path }) => path);
  }

  /**
   * Repeats until no new writer appears, since a process may open more files or start another process before it is
   * suspended.
   */
  #suspendWriters(suspension: Suspension): void {
    const wanted = (): number[] =>
      [...this.#changing]
        .map((path) => withPartners(this.#writers.of(path)))
        .filter((pids) => !pids.some((pid) => this.#refused.has(pid)))
        .flat()
        .filter((pid) => !suspension.has(pid));
    if (!this.#request.suspendsWriters || wanted().length === 0 || this.#suspensions++ >= MAX_SUSPENSIONS) return;
    for (let pids = wanted(); pids.length > 0; pids = wanted()) {
      suspension.add(pids);
      for (const pid of pids) if (!suspension.has(pid)) this.#refused.add(pid);
      this.#writers.refresh(pids);
    }
  }

  #rescanDirectories(mayClose: (path: Path) => boolean): FileInUse[] {
    const { paths, settings } = this.#request;
    const asked = new Set([...paths, ...this.#changing]);
    const isActive = (path: Path): boolean => {
      const stat = asked.has(path) ? undefined : this.#rescan.statAt(path);
      return asked.has(path) || (stat !== undefined && !isBefore(stat, settings.timestamp));
    };
    const writers = this.#writers.all.filter(({ files }) => [...files.keys()].some(isActive));
    const files = writers.flatMap((writer) => [...writer.files.keys()]);
    for (const path of files) if (this.#isMapped(path)) this.#rescan.want(path);
    const trees = writers.flatMap(({ trees }) => trees);
    return this.#rescan.run([...this.#directories, ...files.map(parentOf)], trees, mayClose);
  }

  #isMapped(path: Path): boolean {
    return this.#writers.opensOf(path).some(({ access }) => access === "map");
  }

  #isLog(path: Path): boolean {
    const opens = this.#writers.opensOf(path);
    return opens.length > 0 && opens.every(isSequential);
  }

  /** Whether every write to the file is sure to change its times. */
  #hasReliableTimes(path: Path): boolean {
    return this.#writers.opensOf(path).length > 0 && !this.#isMapped(path);
  }

  /** Whether any prefix of the file is consistent with the other files of its writers. */
  #mayGrow(path: Path): boolean {
    const hasLogsOnly = ({ files }: WritingProcess): boolean => [...files.values()].flat().every(isSequential);
    return (
      !this.#isMapped(path) && this.#writers.of(path).every((each) => each.files.size === 1 || hasLogsOnly(each))
    );
  }

  /**
   * Whether a grown file can be accepted without suspending its writers. The file could be a manifest that names
   * files which were created or deleted after its directory was listed.
   */
  #canAcceptGrowth({ path, rescanned }: FileInUse): boolean {
    const pids = withPartners(this.#writers.of(path));
    const canSuspend =
      this.#request.suspendsWriters &&
      this.#suspensions < MAX_SUSPENSIONS &&
      pids.length > 0 &&
      !pids.some((pid) => this.#refused.has(pid));
    return (
      !canSuspend || this.#writers.opensOf(path).every(isStandardOutput) || this.#rescan.hasSameNames(rescanned)
    );
  }

  /** Updates a file's copy. Returns true if the previous copy was equal to the file, or to a prefix of it. */
  #update(each: FileInUse, stat: Stat): boolean {
    const { path, file } = each;
    const old = this.#copies.of(path)?.stat;
    const isAtRest = this.#hasReliableTimes(path) && isBefore(stat, this.#request.settings.timestamp);
    const isPrefix = (isAtRest && old && sameVersion(old, stat)) || this.#copies.update(path, file, stat);
    this.#rescan.record(each, isAtRest);
    return isPrefix;
  }

  /** Updates the copies of files whose writers are running, and returns those that may be torn. */
  #compare(files: readonly FileInUse[]): FileInUse[] {
    const byWriter = new Map<number | Path, FileInUse[]>();
    for (const each of files) {
      const writer = this.#writers.of(each.path)[0]?.pid ?? parentOf(each.path);
      byWriter.set(writer, [...(byWriter.get(writer) ?? []), each]);
    }
    return [...byWriter.values()].flatMap((group) => {
      const { stats, areAtOnce } = statsAtOnce(group);
      const canAcceptGrowth = group.map((each) => this.#canAcceptGrowth(each));
      return group.filter((each, at) => {
        const [{ path, file }, stat] = [each, stats[at] as Stat];
        const old = this.#copies.of(path)?.stat;
        const isPrefix = this.#update(each, stat);
        const now = file.stat();
        if (!old) return !(this.#hasReliableTimes(path) && isBefore(now, this.#request.settings.timestamp));
        const hasGrown =
          areAtOnce && now.size > old.size && now.size >= stat.size && this.#mayGrow(path) && canAcceptGrowth[at];
        return !(isPrefix && (hasGrown || sameVersion(now, old)));
      });
    });
  }
}

export const copyInUse = helperTask("copyInUse", (request: CopyRequest): InUseCopy => {
  const directory = using(new Cursor(request.copies), ({ root }) => root.openDirectory(ROOT));
  return using(new Copies(directory), (copies) =>
    using(new Rescan(request.settings, copies), (rescan) => new Rounds(request, rescan, copies).run()),
  );
});
