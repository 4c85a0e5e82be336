/**
 * Brings a workspace's directories to saved content: the body of revert, undo, cleanup, resume and recovery.
 *
 *   1. capture   the live layer, as the undo point and as what the plan starts from
 *   2. stage     all that is new, checked against its hashes, beside the files
 *   3. journal   commit the undo point and the destination
 *   4. swap      by renames, or as the driver does it; taken back on failure
 *   5. commit    move active, and clear the journal
 *
 * After a crash between 3 and 5, the same steps run again from wherever the files then are.
 */

import { mkdir, rmdir } from "node:fs/promises";
import type { Area } from "../api/common.js";
import type { RestoreOptions, RevertResult } from "../api/workspaces.js";
import { fingerprintOf } from "../capture/excludes.js";
import { placeOf, stagingNameOf } from "../capture/place.js";
import { describeShortfall } from "../capture/shortfalls.js";
import type { DirectoryUpdate } from "../catalog/directories.js";
import type { Destination, Journal, UndoRow, WorkspaceRow } from "../catalog/workspaces.js";
import { Checkout, type Exchange } from "../checkout/checkout.js";
import { halfSwapped } from "../checkout/swap.js";
import { toText } from "../encoding/paths.js";
import { failure, throwIfAborted, VarveError } from "../errors.js";
import { AREAS, type Roots, sameRoots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { newId } from "../platform/ids.js";
import { bootId } from "../platform/processes.js";
import { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import { WriteSession } from "../storage/write-session.js";
import { type Commit, commit } from "./commit.js";
import { driverOf } from "./drivers/index.js";
import { activeOf, captureLive, directoryOf, frozen, type Live, openArea, withoutRecovery } from "./live.js";
import { checkPathsExist, describePlans, hasSteps, type Plans, planRestore, rulesFor } from "./restore-plan.js";
import { evictions, isExpired, isWorthKeeping } from "./undo-ring.js";

export interface Restore {
  to: Destination;
  /**
   * Whether the live layer becomes an undo point. Where no caller asked for it to be discarded, a function that
   * tells whether it holds anything to rescue.
   */
  keep: boolean | ((draft: Draft, live: Roots) => Promise<boolean>);
  /** The undo point that is being restored. */
  undoing?: UndoRow;
  /** The rules of the ignore file as an interrupted revert found them: it may have replaced that file since. */
  ignored?: string[];
  /** Whether the paths come from a caller, rather than from an earlier revert. */
  checkPaths?: boolean;
  /** More for the last transaction, given the id of the new undo point. */
  also?: (undoPoint: string | null) => Pick<Commit, "patch" | "runs">;
}

function mayKeep({ settings }: WorkspaceRow, { keep }: Restore): boolean {
  return typeof keep === "function" || (keep && settings.undoLimit > 0);
}

class Restoration {
  readonly #storage: Storage;
  readonly #row: WorkspaceRow;
  readonly #request: Restore;
  readonly #options: RestoreOptions;
  readonly #draft: Draft;
  readonly #base: Roots;
  /** For each directory that was missing, what takes its rebuilding back. */
  readonly #rebuilt: (() => Promise<unknown>)[] = [];
  #exchanges: Exchange[] = [];
  #inPlace = false;

  constructor(
    storage: Storage,
    row: WorkspaceRow,
    request: Restore,
    options: RestoreOptions,
    session?: WriteSession,
  ) {
    this.#storage = storage;
    this.#row = row;
    this.#request = request;
    this.#options = options;
    this.#draft = new Draft(storage, session);
    this.#base = rootsOf(activeOf(storage, row));
  }

  #capture(rescan: boolean | undefined): Promise<Live> {
    const { signal, onProgress } = this.#options;
    const areas: readonly Area[] = this.#request.to.state ? AREAS : ["files"];
    return captureLive(this.#storage, this.#draft, this.#row, this.#base, {
      signal,
      onProgress,
      rescan,
      areas,
      missingIsEmpty: true,
      ignored: this.#request.ignored,
    });
  }

  async run(): Promise<RevertResult> {
    const { to, checkPaths } = this.#request;
    const { dryRun = false, rescan, freeze } = this.#options;
    await driverOf(this.#row).attach(this.#storage, this.#row);
    let live = await this.#capture(rescan);
    if (checkPaths) await checkPathsExist(this.#draft, live, to);
    let plans = await planRestore(this.#draft, live, to);
    const active = to.paths ? this.#row.active : to.active;
    if (dryRun) return { active, dryRun, ...describePlans(plans), unapplied: [], undoPoint: null };

    let result: RevertResult | undefined;
    try {
      await this.#stage(live, plans);
      // With these records saved, the second look reads only what has changed again.
      if (freeze) await this.#commit({ directories: live.updates });
      return await frozen(this.#options, async () => {
        // The sandbox ran on while we staged. What it wrote meanwhile belongs in the undo point, not in the result.
        const [staged, now] = [live, freeze ? await this.#capture(rescan) : live];
        live = now;
        if (!sameRoots(now.roots, staged.roots) || !sameUncovered(now, staged)) {
          plans = await planRestore(this.#draft, live, to);
          await this.#stage(live, plans);
        }
        throwIfAborted(this.#options.signal);
        const swapped = await this.#swap(live, plans, active).catch(async (error) => {
          if (failure(error).details.reason !== "mount-busy") throw error;
          // Something has used the mount since it was found idle.
          this.#inPlace = true;
          await this.#stage(live, plans);
          return this.#swap(live, plans, active);
        });
        result = { active, dryRun, ...describePlans(plans), ...swapped };
        return result;
      });
    } catch (error) {
      if (result) throw thawFailed(failure(error), result);
      await this.#clear();
      // Left empty, a directory that was lost would pass for one in which everything was deleted.
      await Promise.allSettled(this.#rebuilt.map((takeBack) => takeBack()));
      throw error;
    } finally {
      await this.#clear();
    }
  }

  async #stage(live: Live, plans: Plans): Promise<void> {
    const { context } = this.#storage;
    const { to } = this.#request;
    const { saved, touch } = to;
    await this.#clear();
    for (const area of AREAS) {
      const path = directoryOf(this.#storage, this.#row, area);
      if (!openArea(this.#storage, this.#row, area)) await this.#rebuild(area, path);
      if (!hasSteps(plans[area])) continue;
      const request = {
        to,
        plan: plans.files,
        uncovered: [...live.files.uncovered.keys()],
        stamp: live.files.stamp,
      };
      const whole =
        area === "files" &&
        !this.#inPlace &&
        (await driverOf(this.#row).replace(this.#storage, this.#row, request, this.#options));
      if (whole) {
        this.#exchanges.push(whole);
        continue;
      }
      const checkout = new Checkout(this.#storage, {
        workspace: placeOf(context, path),
        key: { workspace: this.#row.key, area },
        stagingName: stagingNameOf(this.#row),
        live: live.roots[area],
        plan: plans[area],
        policy: { trusted: saved.trusted, touch: touch && area === "files" },
        fingerprint: fingerprintOf(context, rulesFor(area, saved)),
      });
      this.#exchanges.push(checkout);
      await checkout.stage(this.#draft, this.#options);
    }
  }

  async #rebuild(area: Area, path: string): Promise<void> {
    try {
      if (area === "state") await mkdir(path, { recursive: true });
      this.#rebuilt.push(
        area === "state" ? () => rmdir(path) : await driverOf(this.#row).rebuild(this.#storage, this.#row),
      );
    } catch (error) {
      throw failure(error, "rebuild the directory", path);
    }
  }

  async #clear(): Promise<void> {
    for (const checkout of this.#exchanges.splice(0)) await checkout.clear();
  }

  async #commit(change: Omit<Commit, "id">): Promise<void> {
    await this.#draft.flush();
    await commit(this.#storage, { id: this.#row.id, ...change }, this.#draft.session);
  }

  async #undoPoint(live: Live, ring: readonly UndoRow[]): Promise<UndoRow | undefined> {
    const { to, keep, undoing } = this.#request;
    const { active, settings } = this.#row;
    const unsaved = !sameRoots(live.roots, this.#base);
    const changesNothing = this.#exchanges.length === 0 && (to.paths !== null || to.active === active);
    if (changesNothing || !mayKeep(this.#row, this.#request)) return undefined;
    const { paths, state } = to;
    const point = {
      id: newId(),
      active,
      saved: live.saved,
      createdAt: Date.now(),
      unsaved,
      restored: false,
      paths,
      state,
      superseded: false,
      rescued: typeof keep === "function",
    };
    const wanted = typeof keep === "function" ? await keep(this.#draft, live.roots) : keep;
    const fresh = ring.filter((old) => !isExpired(old, settings));
    return wanted && isWorthKeeping(point, fresh, undoing !== undefined) ? point : undefined;
  }

  async #swap(
    live: Live,
    plans: Plans,
    active: string | null,
  ): Promise<Pick<RevertResult, "unapplied" | "undoPoint">> {
    const { to, undoing, also } = this.#request;
    const ring = this.#storage.catalog.workspaces.undoPoints(this.#row.key);
    const point = await this.#undoPoint(live, ring);
    const added = point ? [point] : [];
    const restored = undoing ? [{ ...undoing, restored: true }] : [];
    const drop = evictions(
      [...added, ...ring.map((old) => restored.find(({ id }) => id === old.id) ?? old)],
      this.#row.settings,
    );
    const undoPoint = point && !drop.includes(point.id) ? point.id : null;
    const more = also?.(undoPoint);
    const finish = (
      directories: DirectoryUpdate[],
      save: UndoRow[],
      checkoutBoot: string | null,
    ): Promise<void> => {
      const patch = { active, journal: null, checkoutBoot, ...withoutRecovery(this.#row), ...more?.patch };
      return this.#commit({ runs: more?.runs, patch, directories, undoPoints: { save, drop } });
    };
    if (this.#exchanges.length === 0) {
      await finish(live.updates, [...added, ...restored], this.#row.checkoutBoot);
      return { unapplied: [], undoPoint };
    }

    const journal: Journal = {
      kind: "revert",
      to,
      undoPoint: point?.id ?? null,
      modes: readOnlyModes(plans),
      ignored: live.rules.ignored,
      undoing: undoing?.id ?? null,
    };
    await this.#commit({ patch: { journal }, directories: live.updates, undoPoints: { save: added } });
    const updates: DirectoryUpdate[] = [];
    try {
      for (const checkout of this.#exchanges) updates.push(await checkout.swap());
      const isUnsynced = this.#exchanges.some((checkout) => checkout.isUnsynced);
      await finish(updates, restored, isUnsynced ? bootId() : this.#row.checkoutBoot);
    } catch (error) {
      await this.#takeBack(error, added);
      throw error;
    }
    const unapplied = updates
      .flatMap(({ area, shortfalls = [] }) => shortfalls.map((row) => describeShortfall(area, row)))
      .map((item) => (to.touch ? { ...item, fields: item.fields.filter((field) => field !== "mtime") } : item))
      .filter(({ fields }) => fields.length > 0);
    return { unapplied, undoPoint };
  }

  async #takeBack(error: unknown, points: readonly UndoRow[]): Promise<void> {
    if (error instanceof VarveError && error.details.reason === "half-swapped") return;
    try {
      for (const checkout of this.#exchanges.toReversed()) await checkout.unswap();
      // Not through the session, which takes nothing more after a failure.
      const change = { patch: { journal: this.#row.journal }, undoPoints: { drop: points.map(({ id }) => id) } };
      await commit(this.#storage, { id: this.#row.id, ...change });
    } catch {
      throw halfSwapped(error);
    }
  }
}

/** The sandbox may be running on the new files by now, so they stay, and the error says so. */
function thawFailed({ code, message, details, cause }: VarveError, result: RevertResult): VarveError {
  return new VarveError(code, `${message} (The revert itself is done.)`, { ...details, result }, { cause });
}

function sameUncovered(a: Live, b: Live): boolean {
  return AREAS.every((area) => [...a[area].uncovered.keys()].every((path) => b[area].uncovered.has(path)));
}

/** A swap may lend itself write permission on these, and a crash would leave it lent. */
function readOnlyModes(plans: Plans): [string, number][] {
  return plans.files.directories.flatMap(({ path, before }): [string, number][] =>
    before && !(before.mode & 0o200) ? [[toText(path), before.mode]] : [],
  );
}

/** The caller has the workspace's turn, and keeps the destination's data from gc. */
export function restore(
  storage: Storage,
  row: WorkspaceRow,
  request: Restore,
  options: RestoreOptions,
): Promise<RevertResult> {
  if (options.dryRun || !mayKeep(row, request)) {
    return new Restoration(storage, row, request, options).run();
  }
  // Over quota, a revert must still work, and must still lose nothing.
  return WriteSession.run(storage, { underQuota: false }, (session) =>
    new Restoration(storage, row, request, options, session).run(),
  );
}
