/**
 * Brings a workspace's directories to saved content: the body of revert, apply, undo, cleanup, resume and recovery.
 *
 *   1. look      at the live layer, as the undo point and as what the plan starts from
 *   2. stage     all that is new, checked against its hashes, beside the files
 *   3. check     that no process would go on writing a file that is replaced
 *   4. journal   commit the undo point and the destination
 *   5. swap      by renames, or as the driver does it; taken back on failure
 *   6. commit    move active and clear the journal, with what was written since the look in the undo point
 *
 * After a crash between 4 and 6, the same steps run again from wherever the files then are.
 */

import { rmdir } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import type { Area } from "../api/common.js";
import type { RestoreOptions, RevertResult } from "../api/workspaces.js";
import { fingerprintOf } from "../capture/excludes.js";
import { placeOf, stagingNameOf } from "../capture/place.js";
import { describeShortfall } from "../capture/shortfalls.js";
import type { DirectoryUpdate } from "../catalog/directories.js";
import type { DirectoryAccess } from "../catalog/snapshots.js";
import type { Destination, RevertJournal, UndoRow, WorkspaceRow } from "../catalog/workspaces.js";
import { Checkout, type Exchange } from "../checkout/checkout.js";
import { halfSwapped } from "../checkout/rename.js";
import { toText } from "../encoding/paths.js";
import { failure, throwIfAborted, VarveError } from "../errors.js";
import { AREAS, type Roots, sameRoots } from "../layers/entry.js";
import { formatRoots, rootsOf } from "../layers/entry-codec.js";
import { newId } from "../platform/ids.js";
import { makeDirectory } from "../platform/modes.js";
import { bootId } from "../platform/processes.js";
import { Draft } from "../storage/draft.js";
import { overQuota } from "../storage/quota.js";
import { lacksSpace, withWholeReserve } from "../storage/reserve.js";
import type { Storage } from "../storage/storage.js";
import { WriteSession } from "../storage/write-session.js";
import { liveVectorOf } from "../tree/vectors.js";
import { fingerprintAt, writtenPaths } from "./apply/written.js";
import { type Commit, commit } from "./commit.js";
import { driverOf } from "./drivers/index.js";
import { activeOf, directoryOf, frozen, type Live, openArea, withoutRecovery } from "./live.js";
import { applyAccess, openUp } from "./own-directory.js";
import { rootsToRelocate } from "./references.js";
import { leaveOutRestoredPointers } from "./repositories.js";
import { Look, type LookRequest } from "./restore-look.js";
import {
  checkPathsExist,
  describePlans,
  hasSteps,
  leavesBuildOutput,
  type Plans,
  planRestore,
  rulesFor,
} from "./restore-plan.js";
import { Writers } from "./restore-writers.js";
import { evictions, isExpired, isWorthKeeping } from "./undo-ring.js";

export interface Restore extends LookRequest {
  /** Without `touch`, the files that stay decide. */
  to: Omit<Destination, "touch"> & { touch?: boolean };
  /**
   * Whether the live layer becomes an undo point. Where no caller asked for it to be discarded, a function that
   * tells whether it holds anything to rescue.
   */
  keep: boolean | ((draft: Draft, live: Roots) => Promise<boolean>);
  /** Of an interrupted revert: its journal, and the way to its destination with what was written since. */
  resumes?: { journal: RevertJournal; adjust(draft: Draft, live: Roots, goal: Roots): Promise<Roots> };
  /**
   * Of an apply: its snapshot, and what makes the destination's content and vector of the live files.
   * Staging reads from the store, so it must `commit` what is new. The session keeps that from gc until the journal does.
   */
  applies?: {
    snapshot: string;
    merge(look: {
      draft: Draft;
      live: Live;
      commit(): Promise<void>;
    }): Promise<Pick<Destination, "saved" | "vector">>;
  };
  /** Whether the paths come from a caller, rather than from an earlier revert. */
  checkPaths?: boolean;
  /** More for the last transaction, given the id of the new undo point. */
  also?: (undoPoint: string | null) => Pick<Commit, "patch" | "runs">;
}

function mayKeep({ settings }: WorkspaceRow, { keep }: Restore): boolean {
  return typeof keep === "function" || (keep && settings.undoLimit > 0);
}

/** The live files, and what is to be done to them. */
interface Prepared {
  live: Live;
  plans: Plans;
  to: Destination;
}

class Restoration {
  readonly #storage: Storage;
  readonly #row: WorkspaceRow;
  readonly #request: Restore;
  readonly #options: RestoreOptions;
  readonly #draft: Draft;
  readonly #look: Look;
  readonly #writers: Writers;
  readonly #ring: UndoRow[];
  readonly #startedAt = Date.now();
  /** For each directory that was missing, what takes its rebuilding back. */
  readonly #rebuilt: (() => Promise<unknown>)[] = [];
  #exchanges: Exchange[] = [];
  #inPlace = false;
  #point: UndoRow | undefined;
  /** Of the workspace's own directory, before any permission was lent. */
  #access: DirectoryAccess | undefined;
  /** Set once the files have been changed in a way that no rename takes back. */
  #isIrreversible = false;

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
    this.#look = new Look(storage, this.#draft, row, request);
    this.#writers = new Writers(storage, this.#draft, row, options);
    this.#ring = storage.catalog.workspaces.undoPoints(row.key);
  }

  get #active(): string | null {
    const { paths, active } = this.#request.to;
    return paths ? this.#row.active : active;
  }

  /** Whether the target's files may have been made in another directory. */
  get #isForeign(): boolean {
    if (this.#request.applies) return true;
    const target = this.#storage.catalog.snapshots.get(this.#request.to.active ?? "");
    return this.#row.forked === true || (target !== undefined && target.workspace !== this.#row.id);
  }

  /** A directory that the caller prepared does not take another workspace's mode and owner. */
  get #targetAccess(): DirectoryAccess | undefined {
    const { to, undoing, applies } = this.#request;
    const isOwn =
      undoing !== undefined || this.#storage.catalog.snapshots.get(to.active ?? "")?.workspace === this.#row.id;
    return !to.paths && !applies && (isOwn || this.#row.inheritsAccess) ? to.saved.directory : undefined;
  }

  async run(): Promise<RevertResult> {
    const { dryRun = false, freeze } = this.#options;
    let result: RevertResult | undefined;
    let isHalfSwapped = false;
    await driverOf(this.#row).attach(this.#storage, this.#row);
    this.#access = openUp(this.#row.path);
    try {
      let prepared = await this.#prepare();
      if (dryRun)
        return { active: this.#active, dryRun, ...describePlans(prepared.plans), unapplied: [], undoPoint: null };
      const isStaged = await this.#stageIfRoom(prepared);
      // With these records saved, the second look reads only what has changed again.
      if (freeze) await this.#commit({ directories: prepared.live.updates });
      return await frozen(this.#options, async () => {
        // The sandbox ran on while we staged. What it wrote meanwhile belongs in the undo point, not in the result.
        const [staged, now] = [prepared, freeze ? await this.#prepare() : prepared];
        prepared = now;
        const isSame = sameRoots(now.live.roots, staged.live.roots) && sameUncovered(now.live, staged.live);
        if (!isStaged || (!isSame && !(await this.#stageIfRoom(now)))) await this.#makeRoom(now);
        result = await this.#swap(now).catch(async (error) => {
          if (failure(error).details.reason !== "mount-busy") throw error;
          // Something has used the mount since it was found idle.
          this.#inPlace = true;
          await this.#stage(now);
          return this.#swap(now);
        });
        if (this.#isForeign && !this.#row.keepsBytes)
          await leaveOutRestoredPointers(this.#storage, this.#row, now.to.saved);
        result = { ...result, ...overQuota(this.#storage) };
        return result;
      });
    } catch (error) {
      if (result) throw thawFailed(failure(error), result, this.#request.applies ? "apply" : "revert");
      isHalfSwapped = this.#isIrreversible || failure(error).details.reason === "half-swapped";
      // The staging directory stays then: what the swap has moved there may be in no undo point yet.
      if (isHalfSwapped) throw failure(error).details.reason === "half-swapped" ? error : halfSwapped(error);
      await this.#clear();
      // Left empty, a directory that was lost would pass for one in which everything was deleted.
      await Promise.allSettled(this.#rebuilt.map((takeBack) => takeBack()));
      const isInStore = failure(error).details.path === this.#storage.layout.root;
      const isForUndo = this.#draft.session && !this.#request.applies;
      throw lacksSpace(error) && isInStore && isForUndo ? noRoomForUndo(failure(error)) : error;
    } finally {
      if (isHalfSwapped) this.#exchanges = this.#exchanges.filter((each) => !(each instanceof Checkout));
      await this.#clear();
      await this.#look.repay().catch(() => {});
      const access = (result && this.#targetAccess) || this.#access;
      if (access) applyAccess(this.#row.path, access);
    }
  }

  async #prepare(): Promise<Prepared> {
    const { checkPaths, resumes, applies } = this.#request;
    const live = await this.#look.capture(this.#options);
    const merged = await applies?.merge({ draft: this.#draft, live, commit: () => this.#commit({}) });
    const to = { ...this.#request.to, ...merged };
    if (checkPaths) await checkPathsExist(this.#draft, live, to);
    const plans = await planRestore(this.#draft, live, to, resumes?.adjust);
    return { live, plans, to: { ...to, touch: to.touch ?? (to.paths !== null || leavesBuildOutput(live, plans)) } };
  }

  async #stage({ live, plans, to }: Prepared): Promise<void> {
    const { context } = this.#storage;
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
        !this.#request.resumes &&
        // No other workspace would use a cached layer of the merged files.
        !this.#request.applies &&
        (await driverOf(this.#row).replace(this.#storage, this.#row, request, this.#options));
      if (whole) {
        this.#exchanges.push(whole);
        continue;
      }
      const checkout = new Checkout(this.#storage, {
        workspace: placeOf(path),
        key: { workspace: this.#row.key, area },
        stagingName: stagingNameOf(this.#row),
        live: live.roots[area],
        plan: plans[area],
        policy: { trusted: saved.trusted },
        touch: touch && area === "files",
        references: rootsToRelocate(this.#row, area === "files" ? saved : undefined),
        fingerprint: fingerprintOf(context, rulesFor(area, saved)),
      });
      this.#exchanges.push(checkout);
      await checkout.stage(this.#draft, this.#options);
    }
  }

  /** False if the disk is full, and deleting what is to be discarded would make enough room. */
  async #stageIfRoom(prepared: Prepared): Promise<boolean> {
    try {
      await this.#stage(prepared);
      return true;
    } catch (error) {
      await this.#clear();
      if (!lacksSpace(error) || !(await this.#writers.canFree(prepared.plans))) throw error;
      return false;
    }
  }

  async #makeRoom(prepared: Prepared): Promise<void> {
    const logs = await this.#writers.check(prepared.live, prepared.plans, AREAS, true);
    await this.#journal(prepared);
    this.#isIrreversible = this.#inPlace = true;
    await this.#writers.free(prepared.live, prepared.plans, logs);
    await this.#stage(prepared);
  }

  async #rebuild(area: Area, path: string): Promise<void> {
    try {
      if (area === "state") makeDirectory(path);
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

  /** Decides whether the live layer becomes an undo point, or gives the point that it has become a later one. */
  async #keep({ live, plans, to }: Prepared, roots = live.roots): Promise<UndoRow[]> {
    const { keep, undoing, applies } = this.#request;
    const { active, settings } = this.#row;
    if (!mayKeep(this.#row, this.#request)) return [];
    // An undo takes back only what the apply wrote, and so leaves a database that it never touched running.
    const paths = applies ? writtenPaths(plans.files) : to.paths;
    const fingerprint = (of: Roots): Promise<string> => fingerprintAt(this.#draft, of.files, paths ?? []);
    const point: UndoRow = {
      id: this.#point?.id ?? newId(),
      active,
      saved: { ...live.saved, roots: formatRoots(roots), directory: this.#access },
      createdAt: this.#startedAt,
      unsaved: !sameRoots(roots, rootsOf(activeOf(this.#storage, this.#row))),
      // What an apply alone has made is nobody's work, and the next undo must step further back, not return to it.
      restored: !!undoing?.applied && undoing.applied.fingerprint === (await fingerprint(roots)),
      paths,
      state: to.state,
      superseded: false,
      rescued: typeof keep === "function",
      vector: liveVectorOf(this.#storage.catalog, this.#row),
      ...(paths && to.vector && { vectorAfter: to.vector }),
      ...(applies && {
        applied: { snapshot: applies.snapshot, fingerprint: await fingerprint(rootsOf(to.saved)) },
      }),
      ...(this.#look.changesIgnoreFile(plans) && { changedIgnoreFile: true }),
    };
    const wanted =
      typeof keep === "function" ? !sameRoots(roots, live.roots) || (await keep(this.#draft, roots)) : keep;
    const fresh = this.#ring.filter((old) => !isExpired(old, settings));
    if (this.#point || (wanted && isWorthKeeping(point, fresh, undoing !== undefined))) this.#point = point;
    return this.#point ? [this.#point] : [];
  }

  async #journal(prepared: Prepared): Promise<void> {
    const { live, plans, to } = prepared;
    const { undoing, resumes } = this.#request;
    throwIfAborted(this.#options.signal);
    const save = await this.#keep(prepared);
    const start = [...save, ...this.#ring].find(({ saved }) => saved.roots === live.saved.roots);
    const isSaved = start !== undefined || sameRoots(live.roots, rootsOf(activeOf(this.#storage, this.#row)));
    const journal: RevertJournal = {
      kind: "revert",
      to,
      undoPoint: start?.id ?? null,
      ignored: live.rules.ignored,
      undoing: undoing?.id ?? null,
      spared: this.#look.sparedAfter(live, plans),
      ...(!isSaved && { discardsBefore: this.#startedAt }),
      // Where the first attempt began is what tells later work from the rest, however often it is resumed.
      ...resumes?.journal,
      modes: readOnlyModes(plans),
    };
    await this.#commit({ patch: { journal }, directories: live.updates, undoPoints: { save } });
  }

  /** Commits the end, and returns the id of the undo point. */
  async #finish(prepared: Prepared, directories: DirectoryUpdate[], added: UndoRow[]): Promise<string | null> {
    const { undoing, also, resumes } = this.#request;
    const restored = undoing ? [{ ...undoing, restored: true }] : [];
    const ring = this.#ring.map((old) => restored.find(({ id }) => id === old.id) ?? old);
    const drop = evictions([...added, ...ring], this.#row.settings);
    const undoPoint = added.find(({ id }) => !drop.includes(id))?.id ?? null;
    const more = also?.(undoPoint);
    const patch = {
      active: this.#active,
      vector: prepared.to.vector ?? (this.#active === this.#row.active ? this.#row.vector : undefined),
      journal: null,
      checkoutBoot: this.#exchanges.some(({ isUnsynced }) => isUnsynced) ? bootId() : this.#row.checkoutBoot,
      spared: resumes?.journal.spared ?? this.#look.sparedAfter(prepared.live, prepared.plans),
      ...withoutRecovery(this.#row),
      ...more?.patch,
    };
    await this.#commit({
      runs: more?.runs,
      patch,
      directories,
      undoPoints: { save: [...added, ...restored], drop },
    });
    return undoPoint;
  }

  async #swap(prepared: Prepared): Promise<RevertResult> {
    const { live, plans, to } = prepared;
    const result = { active: this.#active, dryRun: false, ...describePlans(plans), unapplied: [] };
    if (this.#exchanges.length === 0) {
      throwIfAborted(this.#options.signal);
      const staysOwn = !this.#targetAccess || isDeepStrictEqual(this.#targetAccess, live.saved.directory);
      // An apply that changes no file may still count as done, which an undo must take back.
      const counts =
        this.#request.applies && !isDeepStrictEqual(to.vector, liveVectorOf(this.#storage.catalog, this.#row));
      const added = this.#active === this.#row.active && staysOwn && !counts ? [] : await this.#keep(prepared);
      return { ...result, undoPoint: await this.#finish(prepared, live.updates, added) };
    }

    const checkouts = this.#exchanges.filter((each) => each instanceof Checkout);
    if (!this.#isIrreversible) {
      await this.#writers.check(
        live,
        plans,
        checkouts.map(({ area }) => area),
      );
      await this.#journal(prepared);
    }
    const updates: DirectoryUpdate[] = [];
    let undoPoint: string | null;
    try {
      for (const exchange of this.#exchanges) updates.push(await exchange.swap(live[exchange.area].stamp));
      const roots = await this.#writers.rescue(live, checkouts, () => (this.#isIrreversible = true));
      undoPoint = await this.#finish(prepared, updates, await this.#keep(prepared, roots));
    } catch (error) {
      await this.#takeBack(error);
      throw error;
    }
    this.#isIrreversible = false;
    await this.#look.repay(plans).catch(() => {});
    await this.#writers.clear(live, checkouts, async (roots) => {
      await this.#commit({ undoPoints: { save: await this.#keep(prepared, roots) } });
      undoPoint ??= this.#point?.id ?? null;
    });
    const unapplied = updates
      .flatMap(({ area, shortfalls = [] }) => shortfalls.map((row) => describeShortfall(area, row)))
      .map((item) => (to.touch ? { ...item, fields: item.fields.filter((field) => field !== "mtime") } : item))
      .filter(({ fields }) => fields.length > 0);
    return { ...this.#writers.withKept(result), unapplied, undoPoint };
  }

  async #takeBack(error: unknown): Promise<void> {
    if (this.#isIrreversible || failure(error).details.reason === "half-swapped") return;
    try {
      for (const checkout of this.#exchanges.toReversed()) await checkout.unswap();
      // Not through the session, which takes nothing more after a failure.
      const change = {
        patch: { journal: this.#row.journal },
        undoPoints: { drop: this.#point ? [this.#point.id] : [] },
      };
      await commit(this.#storage, { id: this.#row.id, ...change });
      this.#point = undefined;
    } catch {
      throw halfSwapped(error);
    }
  }
}

/** The sandbox may be running on the new files by now, so they stay, and the error says so. */
function thawFailed({ code, message, details, cause }: VarveError, result: RevertResult, what: string): VarveError {
  return new VarveError(code, `${message} (The ${what} itself is done.)`, { ...details, result }, { cause });
}

function noRoomForUndo({ code, message, details, cause }: VarveError): VarveError {
  const advice =
    "The unsaved changes do not fit in an undo point; with undo: false, a revert discards them for good.";
  return new VarveError(code, `${message} ${advice}`, { ...details, reason: "no-room-for-undo" }, { cause });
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
  const run = (session?: WriteSession): Promise<RevertResult> =>
    new Restoration(storage, row, request, options, session).run();
  if (options.dryRun) return run();
  // Over quota, a revert must still work, and must still lose nothing.
  return withWholeReserve(storage.layout, () =>
    mayKeep(row, request) || request.applies ? WriteSession.run(storage, { underQuota: false }, run) : run(),
  );
}
