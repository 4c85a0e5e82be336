/** Finds the processes that have a workspace's files open for writing. */
import { toByteString } from "../../layers/encoding/bytes.js";
import { ancestorsOf, isValidPath, namesOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import { inodeKey, type Stat } from "../../platform/files.js";
import {
  descriptorsOf,
  listProcesses,
  type OpenFile,
  sharedMapsOf,
  workingDirectoryOf,
} from "../../platform/proc.js";

export interface WritingProcess {
  pid: number;
  /** Keyed by path in the workspace. */
  files: Map<Path, OpenFile[]>;
  /**
   * Processes that share this one's memory and working directory, if that directory is in the workspace. They are
   * parts of one program, as in PostgreSQL, and may write its files at any time even if they have none open now.
   */
  partners: number[];
  /** Directories that must be copied whole, since their files may refer to each other across subdirectories. */
  trees: Path[];
}

/** A directory of the workspace, with the path at which a process sees it. Both end in a slash, unless empty. */
type View = [outside: string, inside: string];

/** Derives a view from two paths to the same file, by removing their common trailing names. */
function viewOf(seen: string, path: Path): View {
  const [outside, inside] = [seen.split("/"), path.split("/")];
  while (inside.length > 0 && outside.at(-1) === inside.at(-1)) for (const names of [outside, inside]) names.pop();
  return [[...outside, ""].join("/"), [...inside, ""].join("/")];
}

function pathsIn(views: readonly View[], seen: string): Path[] {
  return views
    .filter(([outside]) => `${seen}/`.startsWith(outside))
    .map(([outside, inside]) => (inside + `${seen}/`.slice(outside.length)).slice(0, -1) as Path)
    .filter((path) => path === ROOT || isValidPath(path));
}

function commonDirectory(directories: readonly Path[]): Path {
  const chains = directories.map((path) => ancestorsOf([path]).add(path));
  const [first = new Set<Path>()] = chains;
  const shared = [...first].filter((path) => chains.every((chain) => chain.has(path)));
  return shared.sort((a, b) => b.length - a.length)[0] ?? ROOT;
}

export function isSequential({ access }: OpenFile): boolean {
  return access === "append" || access === "stream";
}

/** Drops the device from an inode key, because /proc may report another device for a memory map than stat does. */
const numberOf = (inode: string): string => inode.slice(inode.indexOf(":"));

export class WriterSearch {
  readonly #root: View;
  readonly #statAt: (path: Path) => Stat | undefined;
  readonly #wanted = new Map<string, Path>();
  readonly #writers = new Map<number, WritingProcess>();
  readonly #views = new Map<number, View[]>();
  /** The anonymous shared memory of each process that has been inspected. */
  readonly #memory = new Map<number, string[]>();

  /** `statAt` returns undefined for a path that does not matter, such as an excluded one. */
  constructor(root: string, statAt: (path: Path) => Stat | undefined) {
    this.#root = [toByteString(Buffer.from(`${root}/`)), ""];
    this.#statAt = statAt;
  }

  get all(): WritingProcess[] {
    return [...this.#writers.values()];
  }

  of(path: Path): WritingProcess[] {
    return this.all.filter(({ files }) => files.has(path));
  }

  opensOf(path: Path): OpenFile[] {
    return this.of(path).flatMap(({ files }) => files.get(path) ?? []);
  }

  /**
   * Inspects every process. A process that sees the workspace at another path, as a sandbox may, is found only if
   * it has one of `paths` open.
   */
  search(paths: Iterable<Path>): void {
    for (const path of paths) {
      const stat = this.#statAt(path);
      if (stat) this.#wanted.set(inodeKey(stat), path);
    }
    this.#memory.clear();
    this.#writers.clear();
    this.refresh([]);
  }

  /** Inspects the given processes again, and any that have started since the last search. */
  refresh(pids: readonly number[]): void {
    for (const pid of pids) this.#memory.delete(pid);
    const living = new Set(listProcesses());
    for (const pid of this.#memory.keys()) if (!living.has(pid)) this.#memory.delete(pid);
    for (const pid of this.#writers.keys()) if (!this.#memory.has(pid)) this.#writers.delete(pid);
    const found = [...living]
      .filter((pid) => !this.#memory.has(pid))
      .map((pid) => [pid, this.#inspect(pid)] as const);
    for (const [pid, { files, views }] of found) {
      if (files.size === 0) continue;
      this.#writers.set(pid, { pid, files, partners: [], trees: [] });
      this.#views.set(pid, views);
    }
    for (const writer of this.#writers.values()) this.#relate(writer);
  }

  #inspect(pid: number): { files: WritingProcess["files"]; views: View[] } {
    const maps = sharedMapsOf(pid);
    const open = [...descriptorsOf(pid), ...maps];
    this.#memory.set(
      pid,
      maps.filter(({ path }) => path.endsWith(" (deleted)")).map(({ inode }) => inode),
    );
    const known = open.flatMap((file) => {
      const path = this.#wanted.get(file.inode);
      return path === undefined ? [] : [viewOf(file.path, path)];
    });
    const views = [...new Map([this.#root, ...known])];
    const files: WritingProcess["files"] = new Map();
    for (const file of open) {
      const candidates = new Set([this.#wanted.get(file.inode) ?? ROOT, ...pathsIn(views, file.path)]);
      for (const path of candidates) {
        const stat = path === ROOT ? undefined : this.#statAt(path);
        const isSame =
          stat &&
          (file.access === "map"
            ? numberOf(inodeKey(stat)) === numberOf(file.inode)
            : inodeKey(stat) === file.inode);
        if (isSame) files.set(path, [...(files.get(path) ?? []), file]);
      }
    }
    return { files, views };
  }

  #relate(writer: WritingProcess): void {
    const { pid, files } = writer;
    const memory = new Set(this.#memory.get(pid));
    const seen = memory.size > 0 ? workingDirectoryOf(pid) : undefined;
    const [cwd] = seen === undefined ? [] : pathsIn(this.#views.get(pid) ?? [], seen);
    const isPartner = ([other, its]: [number, string[]]): boolean =>
      other !== pid && its.some((inode) => memory.has(inode)) && workingDirectoryOf(other) === seen;
    writer.partners = cwd === undefined ? [] : [...this.#memory].filter(isPartner).map(([other]) => other);

    // Logs do not show where a program keeps its data.
    const data = [...files].filter(([, opens]) => !opens.every(isSequential)).map(([path]) => parentOf(path));
    if (writer.partners.length > 0 && data.length > 0) {
      writer.trees = [commonDirectory([...data, cwd as Path])];
      return;
    }
    // Files with only the root in common are treated as separate databases, because rescanning the whole workspace
    // would suspend the writers for too long.
    const tops = new Set(data.flatMap((directory) => namesOf(directory).slice(0, 1)));
    const groups = [...tops].map((top) => [...new Set(data)].filter((directory) => namesOf(directory)[0] === top));
    writer.trees = groups.filter((group) => group.length > 1).map(commonDirectory);
  }
}
