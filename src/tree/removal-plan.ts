/** Plans the removal of a snapshot, or throws the reason why it is refused. It changes nothing. */
import type { Holder, RemoveResult } from "../api/snapshots.js";
import { quote, VarveError } from "../errors.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Context } from "../store/context.js";
import { HOLD_KINDS, type HoldKind, isLockTaken, liveLeases } from "../store/leases.js";
import { statusOf, workspaceBusy } from "../store/workspaces/status.js";
import { mention, shortId, snapshotNotFound } from "./names.js";

export interface RemovalRequest {
  id: string;
  reparent?: boolean;
  recursive?: boolean;
  /** Set in a bulk removal, which never removes an active snapshot. */
  bulk?: boolean;
  /** Refuses a named snapshot. It may have been given its name after the bulk removal was planned. */
  unlessNamed?: boolean;
}

export type Removal = Omit<RemoveResult, "dryRun"> & { parent: string | null };

/**
 * Whether the process that was creating a workspace has died. Such a workspace will be deleted, and holds no
 * snapshot in the meantime.
 */
function isAbandoned({ layout }: Context, { id, journal }: WorkspaceRow): boolean {
  return journal?.kind === "create" && !isLockTaken(layout, id);
}

function selecting(context: Context, snapshot: string): WorkspaceRow[] {
  return context.catalog.workspaces.selecting(snapshot).filter((row) => !isAbandoned(context, row));
}

/**
 * The users of snapshots at one moment. A workspace's active, origin and default snapshots are not collected up
 * front, since the catalog has an index on them.
 */
export class Uses {
  readonly #context: Context;
  readonly #holders = new Map<string, Holder[]>();
  readonly #requiringStop: WorkspaceRow[];

  constructor(context: Context) {
    const { catalog, layout } = context;
    this.#context = context;
    const add = (holder: Holder): void =>
      void this.#holders.set(holder.snapshot, [...(this.#holders.get(holder.snapshot) ?? []), holder]);
    for (const { name, snapshot } of catalog.snapshots.templates()) add({ kind: "template", snapshot, name });
    for (const { kind, subject, pid } of liveLeases(layout, (kind) => HOLD_KINDS.includes(kind as HoldKind))) {
      add({ kind: kind as HoldKind, snapshot: subject, pid });
    }
    for (const row of catalog.workspaces.withJournal()) {
      const { journal, name, active } = row;
      if (journal?.kind === "destroy" || isAbandoned(context, row)) continue;
      const targets = new Set([active, journal?.kind === "revert" ? journal.to.active : null]);
      for (const snapshot of targets)
        if (snapshot) add({ kind: journal?.kind === "revert" ? "revert" : "fork", snapshot, name });
    }
    this.#requiringStop = catalog.workspaces
      .withRuns()
      .filter((row) => row.settings.requireStopped && statusOf(context, row) === "running");
  }

  holdersOf(snapshot: string, bulk: boolean): Holder[] {
    const holders = [...(this.#holders.get(snapshot) ?? [])];
    for (const row of selecting(this.#context, snapshot)) {
      const { name } = row;
      const inUse = statusOf(this.#context, row) !== "stopped";
      if (row.active === snapshot && (inUse || bulk)) holders.push({ kind: "active", snapshot, name });
      if (row.origin === snapshot && inUse) holders.push({ kind: "origin", snapshot, name });
      if (row.default === snapshot) holders.push({ kind: "default", snapshot, name });
    }
    return holders;
  }

  /** Finds a running workspace with `requireStopped` whose active snapshot is this snapshot or a descendant. */
  workspaceRequiringStop(snapshot: string): WorkspaceRow | undefined {
    return this.#requiringStop.find(
      ({ active }) => active !== null && this.#context.catalog.snapshots.isOnChain(snapshot, active),
    );
  }
}

function describeHolder({ kind, name = "", pid }: Holder): string {
  switch (kind) {
    case "active":
      return `it is active in the workspace ${quote(name)} (stop or resume the workspace, or revert it to another snapshot)`;
    case "origin":
      return `it is the origin of the running or paused workspace ${quote(name)} (stop the workspace)`;
    case "default":
      return `it is the default of the workspace ${quote(name)} (clear or change that default)`;
    case "template":
      return `it backs the template ${quote(name)} (remove or move that template)`;
    default:
      return pid === undefined
        ? `a ${kind} of the workspace ${quote(name)} is unfinished (use that workspace, or run gc)`
        : `process ${pid} is reading it (let its ${kind === "export" ? "transfer" : kind} end)`;
  }
}

function inUse(root: SnapshotRow, holders: Holder[]): VarveError {
  const reasons = holders.map((holder) => {
    const text = describeHolder(holder);
    return holder.snapshot === root.id ? text : `for its descendant ${shortId(holder.snapshot)}, ${text}`;
  });
  const message = `The snapshot ${mention(root)} is in use: ${reasons.join("; ")}.`;
  const retryable = holders.every(({ pid }) => pid !== undefined);
  return new VarveError("SNAPSHOT_IN_USE", message, { snapshot: root.id, holders }, { retryable });
}

function shared(
  { catalog }: Context,
  row: SnapshotRow,
  children: string[],
  workspaces: WorkspaceRow[],
): VarveError {
  const names = [
    ...children.map((id) => `the snapshot ${mention(catalog.snapshots.get(id) as SnapshotRow)}`),
    ...workspaces.map(({ name }) => `the workspace ${quote(name)}`),
  ];
  const message = `The snapshot ${mention(row)} is shared by ${names.join(" and ")}. Pass reparent: true to merge it into each, or recursive: true to remove its descendants too.`;
  const details = { snapshot: row.id, children, workspaces: workspaces.map(({ id, name }) => ({ id, name })) };
  return new VarveError("SNAPSHOT_SHARED", message, details);
}

export function planRemoval(
  context: Context,
  { id, reparent, recursive = false, bulk = false, unlessNamed }: RemovalRequest,
  uses = new Uses(context),
): Removal {
  const { snapshots } = context.catalog;
  const row = snapshots.get(id);
  if (!row) throw snapshotNotFound(id, "It has been removed.");
  if (unlessNamed && row.name !== null)
    throw new VarveError("SNAPSHOT_IN_USE", `The snapshot ${mention(row)} has a name.`, { named: true });
  const removed = recursive ? snapshots.subtreeOf(id) : [id];
  const holders = removed.flatMap((snapshot) => uses.holdersOf(snapshot, bulk || recursive));
  if (holders.length > 0) throw inUse(row, holders);
  const running = uses.workspaceRequiringStop(id);
  if (running) throw workspaceBusy(running, `remove ${mention(row)}, on which it is based`);

  const children = recursive ? [] : snapshots.childrenOf(id);
  const live = selecting(context, id).filter(({ active }) => active === id);
  const dependants = children.length + live.length;
  if (dependants > 1 && !reparent) throw shared(context, row, children, live);
  const merged = children.length === 1 ? "merged-into-child" : "merged-into-live";
  const outcome = dependants === 0 ? "deleted" : dependants === 1 ? merged : "reparented";
  return { id, outcome, removed, children, workspaces: live.map((workspace) => workspace.id), parent: row.parent };
}
