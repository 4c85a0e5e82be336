/**
 * Copies the files that were in use during a capture, and all that changed beside them, as they are at one instant. It
 * runs in the helper process, in rounds:
 *
 *   1. copy      with nobody held
 *   2. compare   a file that is as in the last round, or a log that has only grown, has been so all the while
 *   3. hold      the writers of the others, and patch their copies
 *
 * Where a writer cannot be held, it goes on comparing, in the hope of a quiet moment.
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
/** However slow they are. */
const MIN_ROUNDS = 5;
const MAX_HOLDS = 20;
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
  /** False if the host holds the writers itself, so that there is nothing to wait for either. */
  holds: boolean;
}

export interface InUseCopy {
  directories: RescannedDirectory[];
  ancestors: Map<Path, Metadata>;
  /** The files whose copies may be torn, and those of their writers that could be seen. */
  unstable: Path[];
  processes: ProcessInfo[];
}

const withPartners = (writers: readonly WritingProcess[]): number[] => [
  ...new Set(writers.flatMap(({ pid, partners }) => [pid, ...partners])),
];

/** The stats of several files at one instant, if they ever agree twice in a row. */
function statsAtOnce(files: readonly FileInUse[]): { stats: Stat[]; areAtOnce: boolean } {
  let stats = files.map(({ file }) => file.stat());
  for (let attempt = 0; attempt < MAX_STATS && files.length > 1; attempt++) {
    const last = stats;
    stats = files.map(({ file }) => file.stat());
    // The first was looked at between two equal stats of each of the others.
    if (stats.every((stat, at) => at === 0 || sameVersion(stat, last[at] as Stat)))
      return { stats, areAtOnce: true };
  }
  return { stats, areAtOnce: files.length < 2 };
}

class Rounds {
  readonly #request: CopyRequest;
  readonly #sweep: Rescan;
  readonly #copies: Copies;
  readonly #writers: WriterSearch;
  /** The files that have been seen to change, whose writers are to be held. */
  readonly #moving = new Set<Path>();
  readonly #refused = new Set<number>();
  #directories: Path[];
  #holds = 0;

  constructor(request: CopyRequest, sweep: Rescan, copies: Copies) {
    this.#request = request;
    this.#sweep = sweep;
    this.#copies = copies;
    this.#writers = new WriterSearch(request.settings.place.path, sweep.statAt);
    this.#directories = request.paths.map(parentOf);
    for (const path of request.paths) sweep.want(path);
  }

  run(): InUseCopy {
    const { paths, holds } = this.#request;
    const deadline = performance.now() + (holds ? TIMEOUT_MS : 0);
    this.#writers.search(paths);
    let unstable = this.#round();
    for (let round = 2; unstable.length > 0 && !hasStuckThread(); round++) {
      if (round > MIN_ROUNDS && performance.now() > deadline) break;
      if (round > 3) sleepSync(Math.random() * MAX_PAUSE_MS);
      if (round > 2) for (const path of unstable) this.#moving.add(path);
      // After a hold that did not help, there is a writer that was not known.
      if (this.#holds > 0 || unstable.some((path) => this.#writers.of(path).length === 0))
        this.#writers.search(unstable);
      unstable = this.#round();
    }
    const pids = new Set(unstable.flatMap((path) => this.#writers.of(path)).map(({ pid }) => pid));
    const { swept, ancestors } = this.#sweep;
    const processes = [...pids].map((pid) => ({ pid, command: commandOf(pid) }));
    return { directories: [...swept.values()], ancestors, unstable, processes };
  }

  /** Returns the files whose copies are not known to be good. */
  #round(): Path[] {
    const hold = new Suspension();
    const isHeld = (path: Path): boolean => {
      const pids = withPartners(this.#writers.of(path));
      return pids.length > 0 && pids.every((pid) => hold.has(pid));
    };
    let [held, others, unstable]: [FileInUse[], FileInUse[], FileInUse[]] = [[], [], []];
    try {
      this.#hold(hold);
      const inUse = this.#look((path) => !isHeld(path) && !this.#isLog(path));
      [held, others] = [inUse.filter(({ path }) => isHeld(path)), inUse.filter(({ path }) => !isHeld(path))];
      for (const each of held) this.#update(each, each.file.stat());
      unstable = held.filter(({ file, listed }) => !sameVersion(file.stat(), listed));
    } finally {
      hold.release();
    }
    unstable.push(...this.#compare(others));
    // A directory without a writer is done.
    this.#directories = [...held, ...others].map(({ path }) => parentOf(path));
    return unstable.map(({ path }) => path);
  }

  /** A process that was not held yet may have opened more files, or started another. */
  #hold(hold: Suspension): void {
    const wanted = (): number[] =>
      [...this.#moving]
        .map((path) => withPartners(this.#writers.of(path)))
        .filter((pids) => !pids.some((pid) => this.#refused.has(pid)))
        .flat()
        .filter((pid) => !hold.has(pid));
    if (!this.#request.holds || wanted().length === 0 || this.#holds++ >= MAX_HOLDS) return;
    for (let pids = wanted(); pids.length > 0; pids = wanted()) {
      hold.add(pids);
      for (const pid of pids) if (!hold.has(pid)) this.#refused.add(pid);
      this.#writers.refresh(pids);
    }
  }

  #look(mayClose: (path: Path) => boolean): FileInUse[] {
    const { paths, settings } = this.#request;
    const asked = new Set([...paths, ...this.#moving]);
    const isActive = (path: Path): boolean => {
      const stat = asked.has(path) ? undefined : this.#sweep.statAt(path);
      return asked.has(path) || (stat !== undefined && !isBefore(stat, settings.timestamp));
    };
    const writers = this.#writers.all.filter(({ files }) => [...files.keys()].some(isActive));
    const files = writers.flatMap((writer) => [...writer.files.keys()]);
    for (const path of files) if (this.#isMapped(path)) this.#sweep.want(path);
    const trees = writers.flatMap(({ trees }) => trees);
    return this.#sweep.run([...this.#directories, ...files.map(parentOf)], trees, mayClose);
  }

  #isMapped(path: Path): boolean {
    return this.#writers.opensOf(path).some(({ access }) => access === "map");
  }

  #isLog(path: Path): boolean {
    const opens = this.#writers.opensOf(path);
    return opens.length > 0 && opens.every(isSequential);
  }

  /** Whether every write changes its times. */
  #hasTrueTimes(path: Path): boolean {
    return this.#writers.opensOf(path).length > 0 && !this.#isMapped(path);
  }

  /** Whether a prefix of it is all that its writers' other files can depend on. */
  #mayGrow(path: Path): boolean {
    const hasLogsOnly = ({ files }: WritingProcess): boolean => [...files.values()].flat().every(isSequential);
    return (
      !this.#isMapped(path) && this.#writers.of(path).every((each) => each.files.size === 1 || hasLogsOnly(each))
    );
  }

  /**
   * Whether its growth can be taken without a hold. It may be a manifest, which names files that have come and gone beside
   * it since those were listed.
   */
  #standsAlone({ path, swept }: FileInUse): boolean {
    const pids = withPartners(this.#writers.of(path));
    const canHold =
      this.#request.holds &&
      this.#holds < MAX_HOLDS &&
      pids.length > 0 &&
      !pids.some((pid) => this.#refused.has(pid));
    return !canHold || this.#writers.opensOf(path).every(isStandardOutput) || this.#sweep.hasSameNames(swept);
  }

  /** True if the copy was as the file is, or as it begins. */
  #update(each: FileInUse, stat: Stat): boolean {
    const { path, file } = each;
    const old = this.#copies.of(path)?.stat;
    const isAtRest = this.#hasTrueTimes(path) && isBefore(stat, this.#request.settings.timestamp);
    const isPrefix = (isAtRest && old && sameVersion(old, stat)) || this.#copies.update(path, file, stat);
    this.#sweep.record(each, isAtRest);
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
      const standsAlone = group.map((each) => this.#standsAlone(each));
      return group.filter((each, at) => {
        const [{ path, file }, stat] = [each, stats[at] as Stat];
        const old = this.#copies.of(path)?.stat;
        const isPrefix = this.#update(each, stat);
        const now = file.stat();
        if (!old) return !(this.#hasTrueTimes(path) && isBefore(now, this.#request.settings.timestamp));
        const hasGrown =
          areAtOnce && now.size > old.size && now.size >= stat.size && this.#mayGrow(path) && standsAlone[at];
        return !(isPrefix && (hasGrown || sameVersion(now, old)));
      });
    });
  }
}

export const copyInUse = helperTask("copyInUse", (request: CopyRequest): InUseCopy => {
  const directory = using(new Cursor(request.copies), ({ root }) => root.openDirectory(ROOT));
  return using(new Copies(directory), (copies) =>
    using(new Rescan(request.settings, copies), (sweep) => new Rounds(request, sweep, copies).run()),
  );
});
