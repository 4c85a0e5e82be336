/**
 * Restores a workspace's directories to saved content, for revert, apply, undo, cleanup, resume and recovery.
 *
 * A restore prepares, which replaces no file, and then commits: see swap.ts. After a crash during the second half,
 * the same steps run again from the files' current state: see interrupted.ts.
 */

import type { Area } from "../../api/common.js";
import type { RestoreOptions, RevertResult } from "../../api/workspaces.js";
import { failure, VarveError } from "../../errors.js";
import { halfSwapped, isHalfSwapped } from "../../files/checkout/rename.js";
import { AREAS, sameRoots } from "../../layers/entry.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { Draft } from "../../store/packs/draft.js";
import { WriteSession } from "../../store/packs/write-session.js";
import { overQuota } from "../../store/quota/quota.js";
import { lacksSpace, withWholeReserve } from "../../store/reserve.js";
import type { Storage } from "../../store/storage.js";
import { frozen } from "../../store/workspaces/hooks.js";
import type { Live } from "../capture.js";
import { driverOf } from "../drivers/index.js";
import { leaveOutRestoredPointers } from "../repositories.js";
import { applyAccess, grantOwnerAccess } from "../root-access.js";
import { CurrentFiles } from "./current-files.js";
import { NewUndoPoint } from "./new-undo-point.js";
import { OpenFiles } from "./open-files.js";
import type { Planned } from "./plan.js";
import { checkPathsExist, leavesBuildOutput, planRestore } from "./plan.js";
import type { RestoreCall, RestoreRequest } from "./request.js";
import { commitDraft, maySaveUndoPoint, targetAccess } from "./request.js";
import { Staging } from "./staging.js";
import { RestoreSwap, resultOf } from "./swap.js";

/** The caller holds the workspace lock, and protects the target's data from gc. */
export function restore(
  storage: Storage,
  row: WorkspaceRow,
  request: RestoreRequest,
  options: RestoreOptions,
): Promise<RevertResult> {
  const run = (session?: WriteSession): Promise<RevertResult> =>
    new Restore({ storage, row, request, options, draft: new Draft(storage, session) }).run();
  if (options.dryRun) return run();
  // Over quota, a revert must still work, and must still lose nothing.
  return withWholeReserve(storage.layout, () =>
    maySaveUndoPoint(row, request) || request.applies
      ? WriteSession.run(storage, { enforcesQuota: false }, run)
      : run(),
  );
}

class Restore {
  readonly #call: RestoreCall;
  readonly #current: CurrentFiles;
  readonly #staging: Staging;
  readonly #openFiles: OpenFiles;
  /** Set once the files are restored, whatever fails later. */
  #result: RevertResult | undefined;

  constructor(call: RestoreCall) {
    this.#call = call;
    this.#current = new CurrentFiles(call);
    this.#staging = new Staging(call);
    this.#openFiles = new OpenFiles(call);
  }

  async #prepareAndCommit(swap: RestoreSwap): Promise<RevertResult> {
    const { options } = this.#call;
    // Capture the files, which are both the undo point and the start of the plan.
    let planned = await this.#plan();
    if (options.dryRun) return resultOf(this.#call, planned.plans);
    // Stage the new content, verified against its hashes.
    let isStaged = await this.#stageIfRoom(planned);
    // With these index records saved, the second capture reads only what has changed again.
    if (options.freeze) await commitDraft(this.#call, { directories: planned.live.updates });

    return frozen(options, async () => {
      if (options.freeze) {
        // The sandbox kept running until now. Its latest writes belong in the undo point, not in the result.
        const first = planned;
        planned = await this.#plan();
        if (isStaged && !sameFiles(planned.live, first.live)) isStaged = await this.#stageIfRoom(planned);
      }
      if (!isStaged) await swap.makeRoom(planned);
      // Write the journal, swap the files, and move the active snapshot.
      this.#result = await swap.run(planned);
      await this.#separateRepositories(planned);
      this.#result = { ...this.#result, ...overQuota(this.#call.storage) };
      return this.#result;
    });
  }

  /** Runs `#prepareAndCommit`, and cleans up however that ends. */
  async run(): Promise<RevertResult> {
    const { storage, row } = this.#call;
    await driverOf(row).mount?.attach(storage, row);
    const access = grantOwnerAccess(row.path);
    const undoPoint = new NewUndoPoint(this.#call, this.#current, access);
    const swap = new RestoreSwap(this.#call, this.#current, this.#staging, this.#openFiles, undoPoint);
    try {
      return await this.#prepareAndCommit(swap);
    } catch (error) {
      if (this.#result) throw thawFailed(this.#call, failure(error), this.#result);
      if (swap.isIrreversible || isHalfSwapped(error)) {
        this.#staging.keepDirectories();
        throw isHalfSwapped(error) ? error : halfSwapped(error);
      }
      await this.#staging.abandon();
      throw withAdviceOnSpace(this.#call, error);
    } finally {
      await this.#staging.clear();
      await this.#current.restoreModes().catch(() => {});
      const final = (this.#result && targetAccess(this.#call)) || access;
      if (final) applyAccess(row.path, final);
    }
  }

  async #plan(): Promise<Planned> {
    const { draft, request, options } = this.#call;
    const live = await this.#current.capture(options);
    const merged = await request.applies?.merge({ draft, live, commit: () => commitDraft(this.#call, {}) });
    const to = { ...request.to, ...merged };
    if (request.checkPaths) await checkPathsExist(draft, live, to);
    const plans = await planRestore(draft, live, to, request.interrupted?.adjust);
    return { live, plans, to: { ...to, touch: to.touch ?? (to.paths !== null || leavesBuildOutput(live, plans)) } };
  }

  /** Returns false if the disk is full and deleting the files to be replaced would make enough room. */
  async #stageIfRoom(planned: Planned): Promise<boolean> {
    try {
      await this.#staging.stage(planned);
      return true;
    } catch (error) {
      await this.#staging.clear();
      if (!lacksSpace(error) || !(await this.#openFiles.canFree(planned.plans))) throw error;
      return false;
    }
  }

  /** Files saved in another directory may include pointers that lead git to that directory. */
  async #separateRepositories({ to }: Planned): Promise<void> {
    const { storage, row, request } = this.#call;
    const target = storage.catalog.snapshots.get(request.to.active ?? "");
    const isForeign = request.applies || row.forked || (target && target.workspace !== row.id);
    if (isForeign && !row.keepsBytes) await leaveOutRestoredPointers(storage, row, to.saved);
  }
}

function sameFiles(now: Live, before: Live): boolean {
  const wasLeftOut = (area: Area): boolean =>
    [...now[area].leftOut.keys()].every((path) => before[area].leftOut.has(path));
  return sameRoots(now.roots, before.roots) && AREAS.every(wasLeftOut);
}

/** The sandbox may be running on the new files by now, so they stay, and the error says so. */
function thawFailed({ request }: RestoreCall, error: VarveError, result: RevertResult): VarveError {
  const { code, message, details, cause } = error;
  const done = `(The ${request.applies ? "apply" : "revert"} itself is done.)`;
  return new VarveError(code, `${message} ${done}`, { ...details, result }, { cause });
}

function withAdviceOnSpace({ storage, draft, request }: RestoreCall, error: unknown): unknown {
  const { code, message, details, cause } = failure(error);
  const isForUndo = draft.session && !request.applies && details.path === storage.layout.root;
  if (!lacksSpace(error) || !isForUndo) return error;
  const advice =
    "The unsaved changes do not fit in an undo point; with undo: false, a revert discards them for good.";
  return new VarveError(code, `${message} ${advice}`, { ...details, reason: "no-room-for-undo" }, { cause });
}
