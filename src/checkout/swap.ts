/**
 * The only code that changes a workspace's files. All that is new has been staged, so it only renames: nothing is
 * written through a link, nothing is destroyed, and every step can be taken back.
 */
import { metadataOf } from "../capture/metadata.js";
import { Cursor, type Place } from "../capture/place.js";
import type { ShortfallRow } from "../catalog/directories.js";
import { type Name, nameOf, type Path, parentOf, toText } from "../encoding/paths.js";
import { errnoOf, failure, VarveError } from "../errors.js";
import type { Entry, Metadata } from "../layers/entry.js";
import { type Directory, type Inode, using } from "../platform/files.js";
import { type Context, task } from "../storage/context.js";
import { creationFailure } from "./collisions.js";
import { applyEntry, attempt, type Policy, setMetadata } from "./metadata.js";

interface Move {
  path: Path;
  /** The new entry's name in the staging directory. */
  staged: Name | undefined;
  /** The name there for what the path holds now. */
  discarded: Name | undefined;
}

export interface Swap {
  workspace: Place;
  staging: Place;
  moves: Move[];
  directories: [Path, Entry, Policy][];
}

type Rename = [direction: "in" | "out" | "exchange", path: Path, inStaging: Name];

/** What a swap has done. */
export interface SwapLog {
  renames: Rename[];
  /** The directories that it touched, as they were. */
  originals: [Path, Metadata][];
  shortfalls: ShortfallRow[];
}

const OWNER_WRITE = 0o200;

class Swapper {
  readonly renames: Rename[] = [];
  readonly originals = new Map<Path, Metadata>();
  readonly #workspace: Cursor;
  readonly #staging: Cursor;

  constructor(context: Context, { workspace, staging }: Swap) {
    this.#workspace = new Cursor(context, workspace);
    try {
      this.#staging = new Cursor(context, staging);
    } catch (error) {
      this.#workspace.close();
      throw error;
    }
  }

  close(): void {
    this.#staging.close();
    this.#workspace.close();
  }

  /** A directory of the workspace that is about to change. */
  touch(path: Path): Directory {
    const directory = this.#workspace.at(path);
    if (!this.originals.has(path)) this.originals.set(path, metadataOf(directory, directory.stat()));
    return directory;
  }

  /** False if there was nothing to rename. */
  rename([direction, path, staged]: Rename): boolean {
    const [parent, name, staging] = [this.touch(parentOf(path)), nameOf(path), this.#staging.root];
    const call = (): boolean => {
      if (direction === "exchange") return parent.exchange(name, staging, staged);
      if (direction === "in") staging.move(staged, parent, name);
      else moveOut([parent, name], [staging, staged]);
      return true;
    };
    try {
      const done = unlocking(call, [parent, name], [staging, staged]);
      if (done) this.renames.push([direction, path, staged]);
      return done;
    } catch (error) {
      // A device that could not be made is in the trees, but not on disk.
      const isAbsent = direction === "in" ? !staging.statOf(staged) : true;
      if (errnoOf(error) === "ENOENT" && isAbsent) return false;
      throw direction === "in"
        ? creationFailure(error, () => parent, path)
        : failure(error, "replace", toText(path));
    }
  }

  /** Takes back renames, and gives directories their old metadata. */
  rollBack(renames: readonly Rename[], originals: readonly [Path, Metadata][]): void {
    const OPPOSITE = { in: "out", out: "in", exchange: "exchange" } as const;
    for (const [direction, path, staged] of renames.toReversed()) this.rename([OPPOSITE[direction], path, staged]);
    for (const [path, metadata] of originals)
      setMetadata(this.#workspace.at(path), metadata, { isNew: false, keepTime: false });
  }
}

type Spot = [parent: Directory, name: Name];

/** An overlay may refuse to rename a directory of a lower layer. Its entries are then moved one by one, or none is. */
function moveOut([parent, name]: Spot, [to, newName]: Spot): void {
  try {
    parent.move(name, to, newName);
    return;
  } catch (error) {
    if (errnoOf(error) !== "EXDEV") throw error;
  }
  to.createDirectory(newName, 0o700);
  using(parent.openDirectory(name), (old) =>
    using(to.openDirectory(newName), (copy) => {
      const metadata = metadataOf(old, old.stat());
      const moved: Name[] = [];
      try {
        for (const child of old.list().names) {
          moveOut([old, child], [copy, child]);
          moved.push(child);
        }
        setMetadata(copy, metadata, { isNew: false, keepTime: false });
        parent.remove(name, true);
      } catch (error) {
        try {
          for (const child of moved) copy.move(child, old, child);
          setMetadata(old, metadata, { isNew: false, keepTime: false });
        } catch {
          throw halfSwapped(error);
        }
        throw error;
      }
    }),
  );
}

/** Lets the owner write a directory. Returns the mode to give back, if it has changed that. */
function unlock(inode: Inode): number | undefined {
  const { type, mode } = inode.stat();
  const isLocked = type === "directory" && !(mode & OWNER_WRITE);
  return isLocked && attempt(() => inode.chmod(mode | OWNER_WRITE)) ? mode : undefined;
}

function unlockAt([parent, name]: Spot): number | undefined {
  return parent.statOf(name) && using(parent.openInode(name), unlock);
}

function relockAt([parent, name]: Spot, mode: number | undefined): void {
  if (mode === undefined) return;
  using(parent.openInode(name), (inode) => inode.stat().type === "directory" && inode.chmod(mode));
}

/**
 * Runs a rename, after which each spot holds what the other did. It needs write permission on the workspace's
 * directory, and on a directory that it moves. An owner may lend itself that.
 */
function unlocking(rename: () => boolean, here: Spot, there: Spot): boolean {
  try {
    return rename();
  } catch (error) {
    if (errnoOf(error) !== "EACCES") throw error;
  }
  const [parent] = here;
  const [parentMode, hereMode, thereMode] = [unlock(parent), unlockAt(here), unlockAt(there)];
  let renamed = false;
  try {
    renamed = rename();
    return renamed;
  } finally {
    relockAt(renamed ? there : here, hereMode);
    relockAt(renamed ? here : there, thereMode);
    if (parentMode !== undefined) parent.chmod(parentMode);
  }
}

function swapIn(swapper: Swapper, { moves, directories }: Swap): ShortfallRow[] {
  // Removals first, for a filesystem on which an old name and a new one are the same.
  for (const { path, staged, discarded } of moves)
    if (discarded && !staged) swapper.rename(["out", path, discarded]);
  for (const { path, staged, discarded } of moves) {
    if (!staged) continue;
    // An exchange leaves no moment in which a running process finds the path missing.
    if (discarded && swapper.rename(["exchange", path, staged])) continue;
    if (discarded) swapper.rename(["out", path, discarded]);
    swapper.rename(["in", path, staged]);
  }
  return directories.flatMap(([path, entry, policy]) => {
    try {
      return applyEntry(swapper.touch(path), path, entry, policy, false) ?? [];
    } catch (error) {
      throw failure(error, "restore the directory", toText(path));
    }
  });
}

/** The failure of a swap that could not be taken back either. The journal stays, and the next use finishes the swap. */
export function halfSwapped(cause: unknown): VarveError {
  const message = `${failure(cause).message} The workspace is half reverted; its next use will finish the revert.`;
  return new VarveError("IO", message, { ...failure(cause).details, reason: "half-swapped" }, { cause });
}

export const swapEntries = task(
  "swapEntries",
  (context, swap: Swap): SwapLog =>
    using(new Swapper(context, swap), (swapper) => {
      try {
        const shortfalls = swapIn(swapper, swap);
        return { renames: swapper.renames, originals: [...swapper.originals], shortfalls };
      } catch (error) {
        try {
          swapper.rollBack(swapper.renames, [...swapper.originals]);
        } catch {
          throw halfSwapped(error);
        }
        throw error;
      }
    }),
);

export const unswapEntries = task("unswapEntries", (context, { swap, log }: { swap: Swap; log: SwapLog }): void =>
  using(new Swapper(context, swap), (swapper) => swapper.rollBack(log.renames, log.originals)),
);
