/** Applies the retention policies that workspaces have stored, on request and after their snapshots. */
import type { LongCall } from "../api/common.js";
import type { PrunePolicy, PruneResult, RetentionResult } from "../api/store.js";
import { failure, throwIfAborted } from "../errors.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { refillReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { readOutcome, writeOutcome } from "../store/workspaces/retention.js";
import { destroyedForksOf } from "../tree/destroyed.js";
import { hasLabels } from "../tree/graph.js";
import { removeMany } from "../tree/remove.js";
import { takenBy } from "../tree/store-graph.js";
import { collect } from "./collect.js";
import { withoutGc } from "./lock.js";
import { newestFirst } from "./order.js";
import { planPrune } from "./prune.js";

/** Snapshots that follow each other closely share one pass. */
const DELAY_MS = 1000;
/** After a pass that took longer than `QUICK_MS`, the next waits for this multiple of its time. */
const REST = 20;
const QUICK_MS = 250;

/** The policy also covers destroyed forks, since nothing else would ever remove their snapshots. */
async function pruneWorkspace(storage: Storage, row: WorkspaceRow, policy: PrunePolicy): Promise<Pruned> {
  const destroyed = await destroyedForksOf(storage, row.id);
  const rows = await takenBy(storage, [row.id, ...destroyed]);
  const scope = (await newestFirst(storage, rows)).filter(({ labels }) => hasLabels(labels, policy.labels));
  const plan = await planPrune(storage, scope, destroyed, policy);
  const unwanted = scope.flatMap(({ id }) => (plan.keepReasons.get(id)?.length === 0 ? id : []));
  const outcomes = await removeMany(storage, unwanted, { ...policy, unlessNamed: true });
  const removed = [...outcomes].flatMap(([id, outcome]) => (typeof outcome === "string" ? id : []));
  return { removed, overBudget: plan.overBudget };
}

interface Pruned {
  removed: string[];
  overBudget: PruneResult["overBudget"];
}

function describeExcess({ maxBytes, keptBytes }: NonNullable<PruneResult["overBudget"]>): string {
  return `The snapshots that must be kept take ${keptBytes} bytes, which is over the budget of ${maxBytes}.`;
}

/** Prunes each workspace by its own policy, and then collects garbage once. One failure does not stop the rest. */
export async function applyRetention(
  storage: Storage,
  rows: readonly WorkspaceRow[],
  call: LongCall,
): Promise<RetentionResult> {
  const started = performance.now();
  const result: RetentionResult = { removed: [], freedBytes: 0, problems: [] };
  const problems = new Map<string, string>();
  const noteFailure = (some: readonly WorkspaceRow[]) => (thrown: unknown) => {
    throwIfAborted(call.signal);
    for (const { id } of some) problems.set(id, failure(thrown).message);
  };
  const withPolicy = rows.filter(({ settings }) => settings.retention);
  for (const row of withPolicy) {
    const policy = { ...row.settings.retention, ...call };
    const pruned = await withoutGc(storage, call.signal, () => pruneWorkspace(storage, row, policy)).catch(
      noteFailure([row]),
    );
    result.removed = result.removed.concat(pruned?.removed ?? []);
    if (pruned?.overBudget) problems.set(row.id, describeExcess(pruned.overBudget));
  }
  const hasFailedBefore = withPolicy.some(({ id }) => readOutcome(storage.layout, id)?.problem);
  if (result.removed.length > 0 || hasFailedBefore)
    result.freedBytes = (await collect(storage, call).catch(noteFailure(withPolicy)))?.freedBytes ?? 0;

  const took = performance.now() - started;
  const timing = { at: Date.now(), rest: took > QUICK_MS ? Math.round(REST * took) : 0 };
  for (const { id } of withPolicy)
    writeOutcome(storage.layout, id, { ...timing, problem: problems.get(id) ?? null });
  return { ...result, problems: Array.from(problems, ([workspace, message]) => ({ workspace, message })) };
}

/** Applies a workspace's policy some time after each of its snapshots, or at the latest when the store closes. */
export class AutoPrune {
  readonly #storage: Storage;
  readonly #pending = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #running: Promise<void> | undefined;

  private constructor(storage: Storage) {
    this.#storage = storage;
  }

  static attach(storage: Storage): void {
    const auto = new AutoPrune(storage);
    storage.background.add(auto);
    storage.onSnapshot = ({ id, settings }) => {
      if (settings.retention) auto.#pending.add(id);
      auto.#schedule();
    };
  }

  #schedule(): void {
    if (this.#pending.size === 0 || this.#running) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#running = this.#runDue().then(() => {
        this.#running = undefined;
        this.#schedule();
      });
    }, DELAY_MS).unref();
  }

  #isDue(id: string): boolean {
    const { at = 0, rest = 0 } = readOutcome(this.#storage.layout, id) ?? {};
    return Math.abs(Date.now() - at) >= rest;
  }

  async #runDue(): Promise<void> {
    const storage = this.#storage;
    const due = [...this.#pending].filter((id) => this.#isDue(id) && this.#pending.delete(id));
    if (due.length === 0) return;
    const apply = async (): Promise<void> => {
      const rows = due.flatMap((id) => storage.catalog.workspaces.get(id) ?? []);
      await applyRetention(storage, rows, {});
      await refillReserve(storage.layout, storage.catalog);
    };
    // Only a catalog that cannot be read ends up here, and every call reports that.
    await storage.inBackground(apply).catch(() => {});
  }

  async close(): Promise<void> {
    await this.#running;
    clearTimeout(this.#timer);
    await this.#runDue();
  }
}
