/**
 * Moves staged entries into a workspace. It only renames, so nothing is written through a link, nothing is
 * destroyed, and every step can be rolled back.
 *
 * Other processes may be working there. An entry that they created at a path is moved out like any other, and a
 * directory that they deleted stays deleted, as if they had deleted it just after the swap.
 */

import { errnoOf, failure } from "../../errors.js";
import { join, type Name, nameOf, type Path, parentOf, ROOT, toText } from "../../layers/encoding/paths.js";
import type { Entry, Metadata } from "../../layers/entry.js";
import type { Directory } from "../../platform/files.js";
import { closingOnError, usingAsync } from "../../platform/files.js";
import type { TimeSlice } from "../../platform/time-slice.js";
import type { UnappliedRow } from "../../store/catalog/directories.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, isGone, unlessGone } from "../directory.js";
import { metadataOf } from "../read-metadata.js";
import { applyEntry, type Policy, setMetadata } from "../set-metadata.js";
import { isBefore, type Timestamp } from "../timestamp.js";
import { collidingName, creationFailure } from "./collisions.js";
import { type EntryLocation, exchange, halfSwapped, makeDirectories, move } from "./rename.js";

/** A retry is needed only if another process changes the path in the microseconds between a stat and a rename. */
const MAX_ATTEMPTS = 100;

interface Move {
  path: Path;
  /** The new entry's name in the staging directory. */
  staged: Name | undefined;
  /** Whether the path existed when it was captured. */
  existed: boolean;
}

export interface Swap {
  workspace: DirectoryHandle;
  staging: DirectoryHandle;
  moves: Move[];
  directories: [Path, Entry, Policy][];
  /**
   * The subdirectory of the staging directory that receives the replaced entries, each at its original path, and
   * the time when they were captured. If absent, an existing path is an error.
   */
  discard?: { name: Name; since: Timestamp };
}

type Location = [root: "workspace" | "staging", path: Path];
type Rename = [kind: "move" | "exchange", from: Location, to: Location];

/** What a swap has done. */
export interface SwapLog {
  renames: Rename[];
  /** The original metadata of the directories that the swap changed. */
  originals: [Path, Metadata][];
  unapplied: UnappliedRow[];
  /** The paths that were no longer as they had been captured. */
  changed: Path[];
}

class Swapper {
  readonly renames: Rename[] = [];
  readonly originals = new Map<Path, Metadata>();
  readonly changed = new Set<Path>();
  readonly #discard: Swap["discard"];
  readonly #workspace: Cursor;
  readonly #staging: Cursor;

  constructor({ workspace, staging, discard }: Swap) {
    this.#discard = discard;
    this.#workspace = new Cursor(workspace);
    this.#staging = closingOnError(this.#workspace, () => new Cursor(staging));
  }

  close(): void {
    this.#staging.close();
    this.#workspace.close();
  }

  /** Opens a workspace directory that is about to change, and remembers its metadata for a rollback. */
  touch(path: Path): Directory {
    const directory = this.#workspace.at(path);
    if (!this.originals.has(path)) this.originals.set(path, metadataOf(directory, directory.stat()));
    return directory;
  }

  #resolve([root, path]: Location): EntryLocation {
    return [root === "workspace" ? this.touch(parentOf(path)) : this.#staging.at(parentOf(path)), nameOf(path)];
  }

  /** Returns false if the filesystem does not support an exchange. */
  #rename(rename: Rename): boolean {
    const [kind, from, to] = [rename[0], this.#resolve(rename[1]), this.#resolve(rename[2])];
    if (kind === "move") move(from, to);
    else if (!exchange(from, to)) return false;
    this.renames.push(rename);
    return true;
  }

  apply(step: Move): void {
    for (let attempt = 1; ; attempt++) {
      try {
        this.#apply(step);
        return;
      } catch (error) {
        const isTaken = errnoOf(error) === "EEXIST";
        const thrown = isTaken
          ? creationFailure(error, () => this.touch(parentOf(step.path)), step.path)
          : failure(error, "replace", toText(step.path));
        const isRace = this.#discard && (isGone(error) || (isTaken && errnoOf(thrown) === "EEXIST"));
        if (!isRace || attempt === MAX_ATTEMPTS) throw thrown;
        this.changed.add(step.path);
        if (!isTaken && !this.#hasParent(step.path)) return;
      }
    }
  }

  /** Opens the parent again, since the cursor's directory may have been deleted and recreated. */
  #hasParent(path: Path): boolean {
    try {
      this.#workspace.leave();
      this.#workspace.at(parentOf(path));
      return true;
    } catch (error) {
      if (isGone(error)) return false;
      throw error;
    }
  }

  #apply({ path, staged, existed }: Move): void {
    const here: Location = ["workspace", path];
    // A device that could not be created is in the trees, but not on disk.
    const source: Location | undefined = staged && this.#staging.root.statOf(staged) && ["staging", staged];
    const parent = this.touch(parentOf(path));
    const stat = this.#discard && parent.statOf(nameOf(path));
    if (this.#discard && (stat ? !existed || !isBefore(stat, this.#discard.since) : existed))
      this.changed.add(path);
    // On a filesystem that folds case, a new name may collide with another name of the target, and the move must
    // then fail.
    const collides = stat && !existed && collidingName(parent, nameOf(path)) !== undefined;
    if (stat && this.#discard && !collides) {
      const old: Location = ["staging", join(this.#discard.name, path)];
      if (source && this.#exchange(source, old, here)) return;
      this.#rename(["move", here, old]);
    }
    if (source) this.#rename(["move", source, here]);
  }

  /** An atomic exchange ensures that a running process never finds the path missing. */
  #exchange(source: Location, old: Location, here: Location): boolean {
    this.#rename(["move", source, old]);
    let isDone = false;
    try {
      isDone = this.#rename(["exchange", here, old]);
      return isDone;
    } finally {
      if (!isDone) this.#rename(["move", old, source]);
    }
  }

  /** Undoes renames, and restores the metadata of directories. */
  async rollBack(
    timeSlice: TimeSlice,
    renames: readonly Rename[],
    originals: readonly [Path, Metadata][],
  ): Promise<void> {
    await timeSlice.eachSlow(renames.toReversed(), ([kind, from, to]) => {
      try {
        this.#rename([kind, to, from]);
      } catch (error) {
        // Another process deleted the new entry, so it would have deleted the old entry too.
        if (!isGone(error)) throw error;
      }
    });
    await timeSlice.eachSlow(originals, ([path, metadata]) =>
      unlessGone(() => setMetadata(this.#workspace.at(path), metadata, { isNew: false, keepTime: false })),
    );
  }
}

async function swapIn(
  timeSlice: TimeSlice,
  swapper: Swapper,
  { moves, directories }: Swap,
): Promise<UnappliedRow[]> {
  // Removals go first, in case the filesystem treats an old name and a new name as the same.
  await timeSlice.eachSlow(moves, (step) => step.staged || swapper.apply(step));
  await timeSlice.eachSlow(moves, (step) => step.staged && swapper.apply(step));
  const unapplied: UnappliedRow[] = [];
  await timeSlice.eachSlow(directories, ([path, entry, policy]) => {
    try {
      const row = unlessGone(() => applyEntry(swapper.touch(path), path, entry, policy, { isNew: false }));
      if (row) unapplied.push(row);
    } catch (error) {
      throw failure(error, "restore the directory", toText(path));
    }
  });
  return unapplied;
}

/** Creates the directories that receive replaced entries, so that the swap itself needs no disk space. */
export function prepareSwap({ timeSlice }: Context, { staging, moves }: Swap, discarded: Name): Promise<void> {
  const parents = new Set([ROOT, ...moves.map(({ path }) => parentOf(path))]);
  return usingAsync(new Cursor(staging), ({ root }) =>
    timeSlice.eachSlow(parents, (parent) =>
      makeDirectories(root, parent === ROOT ? discarded : join(discarded, parent), 0o700).close(),
    ),
  );
}

export async function swapEntries({ timeSlice }: Context, swap: Swap): Promise<SwapLog> {
  return usingAsync(new Swapper(swap), async (swapper) => {
    try {
      const unapplied = await swapIn(timeSlice, swapper, swap);
      const { renames, originals, changed } = swapper;
      return { renames, originals: [...originals], unapplied, changed: [...changed] };
    } catch (error) {
      await swapper.rollBack(timeSlice, swapper.renames, [...swapper.originals]).catch(() => {
        throw halfSwapped(error);
      });
      throw error;
    }
  });
}

export async function unswapEntries({ timeSlice }: Context, swap: Swap, log: SwapLog): Promise<void> {
  await usingAsync(new Swapper(swap), (swapper) => swapper.rollBack(timeSlice, log.renames, log.originals));
}
