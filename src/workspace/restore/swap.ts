/**
 * The half of a restore that changes the workspace:
 *
 *   1. check     that no process would go on writing a file that is replaced
 *   2. journal   commit the undo point and the target
 *   3. swap      by renames, or by a new mount; rolled back on failure
 *   4. finish    add what was written since the capture to the undo point, move the active snapshot, and clear the
 *                journal
 *   5. delete    the replaced files; what is written to them until then also goes to the undo point
 */

import { isDeepStrictEqual } from "node:util";
import type { RevertResult, Unapplied } from "../../api/workspaces.js";
import { throwIfAborted } from "../../errors.js";
import { halfSwapped, isHalfSwapped } from "../../files/checkout/rename.js";
import { describeUnapplied } from "../../files/unapplied.js";
import { toText } from "../../layers/encoding/paths.js";
import { AREAS, sameRoots } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { bootId } from "../../platform/processes.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { RestoreJournal, RestoreTarget, UndoRow } from "../../store/catalog/workspaces.js";
import { liveVectorOf } from "../../tree/vectors.js";
import { commit } from "../commit.js";
import { activeOf, withoutRecovery } from "../directories.js";
import type { CurrentFiles } from "./current-files.js";
import type { NewUndoPoint } from "./new-undo-point.js";
import type { OpenFiles } from "./open-files.js";
import type { Planned, Plans } from "./plan.js";
import { describePlans } from "./plan.js";
import type { RestoreCall } from "./request.js";
import { activeAfter, commitDraft, targetAccess } from "./request.js";
import type { Staging } from "./staging.js";

export function resultOf(call: RestoreCall, plans: Plans): RevertResult {
  const dryRun = call.options.dryRun ?? false;
  return { active: activeAfter(call), dryRun, ...describePlans(plans), unapplied: [], undoPoint: null };
}

/** A swap may temporarily make these directories writable, so recovery needs their original modes. */
function readOnlyModes(plans: Plans): [string, number][] {
  return plans.files.directories.flatMap(({ path, before }): [string, number][] =>
    before && !(before.mode & 0o200) ? [[toText(path), before.mode]] : [],
  );
}

function unappliedIn(updates: readonly DirectoryUpdate[], { touch }: RestoreTarget): Unapplied[] {
  return updates
    .flatMap(({ area, unapplied = [] }) => unapplied.map((row) => describeUnapplied(area, row)))
    .map((item) => (touch ? { ...item, fields: item.fields.filter((field) => field !== "mtime") } : item))
    .filter(({ fields }) => fields.length > 0);
}

export class RestoreSwap {
  /** Set while the files have changes that renames cannot roll back. */
  isIrreversible = false;
  readonly #call: RestoreCall;
  readonly #current: CurrentFiles;
  readonly #staging: Staging;
  readonly #openFiles: OpenFiles;
  readonly #undoPoint: NewUndoPoint;

  constructor(
    call: RestoreCall,
    current: CurrentFiles,
    staging: Staging,
    openFiles: OpenFiles,
    undoPoint: NewUndoPoint,
  ) {
    this.#call = call;
    this.#current = current;
    this.#staging = staging;
    this.#openFiles = openFiles;
    this.#undoPoint = undoPoint;
  }

  /**
   * For a full disk: does steps 1 and 2, deletes the files that the undo point now holds, and stages in their
   * space.
   */
  async makeRoom(planned: Planned): Promise<void> {
    const logs = await this.#openFiles.check(planned.live, planned.plans, AREAS, true);
    await this.#writeJournal(planned);
    this.isIrreversible = true;
    await this.#openFiles.free(planned.live, planned.plans, logs);
    await this.#staging.stage(planned, { inPlace: true });
  }

  async run(planned: Planned): Promise<RevertResult> {
    const { live, plans } = planned;
    const { exchanges, checkouts } = this.#staging;
    if (exchanges.length === 0) return this.#finishWithoutSwap(planned);
    if (!this.isIrreversible) {
      const areas = checkouts.map(({ area }) => area);
      await this.#openFiles.check(live, plans, areas);
      await this.#writeJournal(planned);
    }
    const done = await this.#swapAndFinish(planned).catch(async (error) => {
      await this.#rollBack(error);
      throw error;
    });
    if (done) return this.#deleteReplaced(planned, done);

    // A process has started using the mount since it was found idle, so fall back to a checkout.
    await this.#rollBack(new Error("The mount is in use."));
    await this.#staging.stage(planned, { inPlace: true });
    return this.run(planned);
  }

  async #writeJournal(planned: Planned): Promise<void> {
    const { storage, row, request, options } = this.#call;
    const { live, plans, to } = planned;
    throwIfAborted(options.signal);
    const save = await this.#undoPoint.update(planned);
    const start = [...save, ...this.#undoPoint.existing].find(({ saved }) => saved.roots === live.saved.roots);
    const isSaved = start !== undefined || sameRoots(live.roots, rootsOf(activeOf(storage, row)));
    const journal: RestoreJournal = {
      kind: "revert",
      to,
      undoPoint: start?.id ?? null,
      ignored: live.rules.ignored,
      undoing: request.undoing?.id ?? null,
      spared: this.#current.protectedAfter(live, plans),
      ...(!isSaved && { discardsBefore: this.#undoPoint.createdAt }),
      // Keep the first attempt's journal, however often it is resumed: its starting point identifies later writes.
      ...request.interrupted?.journal,
      modes: readOnlyModes(plans),
    };
    await storage.failpoint("restore:journal");
    await commitDraft(this.#call, { patch: { journal }, directories: live.updates, undoPoints: { save } });
  }

  /** Returns undefined if a mount could not be swapped. */
  async #swapAndFinish(planned: Planned): Promise<RevertResult | undefined> {
    const { live, to } = planned;
    const updates: DirectoryUpdate[] = [];
    for (const exchange of this.#staging.exchanges) {
      const update = await exchange.swap(live[exchange.area].timestamp);
      if (!update) return undefined;
      updates.push(update);
    }
    const roots = await this.#openFiles.rescue(live, this.#staging.checkouts, () => (this.isIrreversible = true));
    const result = await this.#finish(planned, updates, await this.#undoPoint.update(planned, roots));
    this.isIrreversible = false;
    return { ...result, unapplied: unappliedIn(updates, to) };
  }

  /**
   * There is nothing to swap. The active snapshot, the root's mode or the vector may change, and an undo must reverse
   * that.
   */
  async #finishWithoutSwap(planned: Planned): Promise<RevertResult> {
    const { storage, row, request, options } = this.#call;
    const { live, to } = planned;
    throwIfAborted(options.signal);
    const access = targetAccess(this.#call);
    const changesAnything =
      activeAfter(this.#call) !== row.active ||
      (access && !isDeepStrictEqual(access, live.saved.directory)) ||
      (request.applies && !isDeepStrictEqual(to.vector, liveVectorOf(storage.catalog, row)));
    await storage.failpoint("restore:journal");
    return this.#finish(planned, live.updates, changesAnything ? await this.#undoPoint.update(planned) : []);
  }

  async #finish(planned: Planned, directories: DirectoryUpdate[], added: UndoRow[]): Promise<RevertResult> {
    const { storage, row, request } = this.#call;
    const { live, plans, to } = planned;
    const { id: undoPoint, ...undoPoints } = this.#undoPoint.finish(added);
    const [active, more] = [activeAfter(this.#call), request.also?.(undoPoint)];
    const patch = {
      active,
      vector: to.vector ?? (active === row.active ? row.vector : undefined),
      journal: null,
      checkoutBoot: this.#staging.exchanges.some(({ isUnsynced }) => isUnsynced) ? bootId() : row.checkoutBoot,
      spared: request.interrupted?.journal.spared ?? this.#current.protectedAfter(live, plans),
      ...withoutRecovery(row),
      ...more?.patch,
    };
    await storage.failpoint("restore:finish");
    await commitDraft(this.#call, { runs: more?.runs, patch, directories, undoPoints });
    return { ...resultOf(this.#call, plans), undoPoint };
  }

  /** Deletes what the swap has moved out. Whatever a process still writes there is added to the undo point. */
  async #deleteReplaced(planned: Planned, result: RevertResult): Promise<RevertResult> {
    let { undoPoint } = result;
    await this.#current.restoreModes(planned.plans).catch(() => {});
    await this.#openFiles.clear(planned.live, this.#staging.checkouts, async (roots) => {
      await commitDraft(this.#call, { undoPoints: { save: await this.#undoPoint.update(planned, roots) } });
      undoPoint ??= this.#undoPoint.row?.id ?? null;
    });
    return { ...this.#openFiles.withKept(result), undoPoint };
  }

  async #rollBack(cause: unknown): Promise<void> {
    const { storage, row } = this.#call;
    if (this.isIrreversible || isHalfSwapped(cause)) return;
    try {
      for (const exchange of this.#staging.exchanges.toReversed()) await exchange.unswap();
      const drop = this.#undoPoint.row ? [this.#undoPoint.row.id] : [];
      // Commit without the session, which accepts nothing after a failure.
      await commit(storage, { id: row.id, patch: { journal: row.journal }, undoPoints: { drop } });
      this.#undoPoint.row = undefined;
    } catch {
      throw halfSwapped(cause);
    }
  }
}
