/** Finds out who is writing the files that a checkout discards. */

import { errnoOf, VarveError } from "../../errors.js";
import { comparePaths, join, nameOf, type Path, parentOf, toText } from "../../layers/encoding/paths.js";
import { using, type WriteState } from "../../platform/files.js";
import { helperTask } from "../../platform/helper.js";
import { closeKeepingLocks, closeUnlocked } from "../../platform/host-locks.js";
import { commandOf, isStandardOutput, type OpenFile } from "../../platform/proc.js";
import { sleepSync } from "../../platform/waiting.js";
import type { Context } from "../../store/context.js";
import type { Storage } from "../../store/storage.js";
import { unlessGone } from "../directory.js";
import { Opener, type Origin } from "../opener.js";
import { isBefore, isWrittenSince, type Timestamp } from "../timestamp.js";
import type { ProcessInfo } from "./consistent-copy.js";
import { describeUse } from "./recopy.js";
import { isSequential, WriterSearch } from "./writers.js";

/** Many files are open only for a moment, so a short first wait usually avoids a search of all processes. */
const FIRST_WAIT_MS = 20;
const SEARCH_EVERY_MS = 250;

function writersAt(opener: Opener, path: Path, close: typeof closeKeepingLocks): WriteState {
  const [directory, name] = [parentOf(path), nameOf(path)];
  let file: ReturnType<Opener["open"]>;
  try {
    file = opener.open(directory, name);
  } catch (error) {
    if (errnoOf(error) === "EACCES") return "unknown";
    throw error;
  }
  if (typeof file === "string") return "none";
  const writers = opener.lockOutWriters(file, directory, name);
  close(file, writers);
  return writers;
}

interface ProbeInput {
  origin: Origin;
  paths: Path[];
  since: Timestamp;
}

interface Probed {
  /** The files at and below the paths that may have writers. */
  suspects: Path[];
  /** The given paths at or below which something may have been written. */
  changed: Path[];
}

async function probeFiles(context: Context, input: ProbeInput): Promise<Probed> {
  const opener = new Opener(input.origin);
  const [suspects, changed] = [[] as Path[], new Set<Path>()];
  const visit = (top: Path, path: Path, todo: Path[]): void => {
    const stat = opener.cursor.at(parentOf(path)).statOf(nameOf(path));
    // A rename changes the ctime of the renamed entry, so the top path is judged by its mtime too.
    if (stat && (path === top ? isWrittenSince(stat, input.since) : !isBefore(stat, input.since))) changed.add(top);
    if (stat?.type === "directory" && !stat.isMount) {
      const { names } = using(opener.cursor.root.openDirectory(path), (directory) => directory.list());
      for (const name of names) todo.push(join(path, name));
    } else if (stat?.type === "file") {
      const writers = opener.keptAt(parentOf(path), nameOf(path))
        ? "some"
        : writersAt(opener, path, closeKeepingLocks);
      if (writers === "some") changed.add(top);
      if (writers !== "none" && process.platform === "linux") suspects.push(path);
    }
  };
  try {
    for (const top of input.paths) {
      for (let path: Path | undefined = top, todo: Path[] = []; path !== undefined; path = todo.pop()) {
        try {
          unlessGone(() => visit(top, path as Path, todo));
        } catch (error) {
          // An unreadable directory was captured with a temporary mode, which has since been restored.
          if (errnoOf(error) !== "EACCES") throw error;
        }
        if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
      }
    }
  } finally {
    opener.close();
    closeUnlocked();
  }
  return { suspects, changed: [...changed] };
}

/**
 * The open flags cannot tell a log from a download or from a database's append-only file, so in those cases the
 * name decides.
 */
function isLog(path: Path, file: OpenFile): boolean {
  const isOutput = isStandardOutput(file) || path.endsWith(".log");
  return isSequential(file) && (isOutput || (file.access === "append" && !file.isReadToo));
}

export interface StillOpen {
  logs: Path[];
  /** The other files that stayed open for writing. `processes` lists their writers, as far as those are visible. */
  paths: Path[];
  processes: ProcessInfo[];
}

export const awaitWriters = helperTask(
  "awaitWriters",
  ({ origin, suspects, timeoutMs }: { origin: Origin; suspects: Path[]; timeoutMs: number }): StillOpen =>
    using(new Opener(origin), (opener) => {
      const search = new WriterSearch(origin.directory.path, (path) => opener.statAt(path));
      const probe = (path: Path): WriteState => writersAt(opener, path, (file) => file.close());
      const [logs, started] = [[] as Path[], performance.now()];
      let open = suspects;
      for (let until = Math.min(FIRST_WAIT_MS, timeoutMs); open.length > 0; until += SEARCH_EVERY_MS) {
        do {
          open = open.filter((path) => probe(path) !== "none");
          sleepSync(0.2);
        } while (open.length > 0 && performance.now() - started < Math.min(until, timeoutMs));
        if (open.length > 0) search.search(open);
        open = open.filter((path) => {
          const opens = search.opensOf(path);
          if (opens.length === 0) return probe(path) === "some";
          return !(opens.every((each) => isLog(path, each)) && logs.push(path));
        });
        if (until >= timeoutMs) break;
      }
      const pids = new Set(open.flatMap((path) => search.of(path)).map(({ pid }) => pid));
      return { logs, paths: open, processes: [...pids].map((pid) => ({ pid, command: commandOf(pid) })) };
    }),
);

/**
 * Checks the paths and everything below them for writers, and waits up to `timeoutMs` for the writers to close
 * their files.
 */
export async function findWriters(
  { context, helpers }: Storage,
  request: ProbeInput,
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
): Promise<StillOpen & Pick<Probed, "changed">> {
  const { suspects, changed } = await probeFiles(context, request);
  if (suspects.length === 0) return { logs: [], paths: [], processes: [], changed };
  return {
    ...(await helpers.run(awaitWriters, { origin: request.origin, suspects, timeoutMs }, signal)),
    changed,
  };
}

export function openForWriting({ paths: found, processes }: StillOpen, area: string): VarveError {
  const paths = found.sort(comparePaths).map(toText);
  const [files, by] = describeUse(paths, processes);
  const message = `Nothing was changed: ${by} has ${files} open for writing, and would keep using the old content. Stop the process, choose other paths, or pass force: true or freeze.`;
  return new VarveError("WORKSPACE_BUSY", message, { reason: "open-for-writing", area, paths, processes });
}
