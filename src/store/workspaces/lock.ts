/** One writer at a time changes a workspace. */

import { join } from "node:path";
import type { WriteCall, Writer } from "../../api/workspaces.js";
import { invalid, quote, VarveError } from "../../errors.js";
import { isLocked } from "../../platform/locks.js";
import { poll } from "../../platform/waiting.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { type Lease, liveLeases } from "../leases.js";
import { withReserve } from "../reserve.js";
import type { Storage } from "../storage.js";
import { isInHook } from "./hooks.js";

type Named = Pick<WorkspaceRow, "id" | "name">;

export class WriterLease implements Writer {
  readonly #lease: Lease;

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  static fileOf(writer: Writer | undefined): string | undefined {
    return writer && #lease in writer ? (writer as WriterLease).#lease.file : undefined;
  }

  static isHeld({ layout }: Storage, writer: Writer | undefined): boolean {
    const file = WriterLease.fileOf(writer);
    return file !== undefined && isLocked(join(layout.leases, file));
  }

  async release(): Promise<void> {
    this.#lease.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

function conflict({ id, name }: Named, message: string, pid?: number): VarveError {
  return new VarveError("WRITER_CONFLICT", `The workspace ${quote(name)} ${message}`, { workspace: id, name, pid });
}

export function checkWriter(storage: Storage, workspace: Named, writer: Writer | undefined): void {
  const [holder] = liveLeases(storage.layout, (kind, subject) => kind === "writer" && subject === workspace.id);
  if (holder && holder.file !== WriterLease.fileOf(writer)) {
    throw conflict(
      workspace,
      `is leased by process ${holder.pid}. Pass its lease as { writer }, or wait for it.`,
      holder.pid,
    );
  }
  if (writer && !holder)
    throw invalid("That writer has been released, or is another workspace's.", { argument: "writer" });
}

/**
 * Runs `work` with the workspace lock, which excludes other changes in all processes. It ignores the writer lease.
 */
export function withWorkspaceLock<Result>(
  storage: Storage,
  workspace: Named,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  if (isInHook(workspace)) {
    const message = `A freeze or thaw hook cannot change its own workspace ${quote(workspace.name)}. Do that before or after the call.`;
    throw invalid(message, { reason: "called-from-hook", workspace: workspace.id });
  }
  const locked = async (): Promise<Result> => {
    // The lock file needs an inode, and a full disk must not block a call that is about to free some.
    const tryLock = () => withReserve(storage, () => storage.leases.tryLock(workspace.id));
    const lock = await poll(tryLock, storage.options.lockTimeoutMs, signal);
    if (!lock) throw conflict(workspace, "is being changed by another process. Try again, or raise lockTimeout.");
    try {
      return await work();
    } finally {
      lock.release();
    }
  };
  return storage.queues.run(workspace.id, locked, signal);
}

/** Like `withWorkspaceLock`, but fails at once if another caller holds the writer lease. */
export function asWriter<Result>(
  storage: Storage,
  workspace: Named,
  call: WriteCall,
  work: () => Promise<Result>,
): Promise<Result> {
  checkWriter(storage, workspace, call.writer);
  return withWorkspaceLock(storage, workspace, call.signal, () => {
    checkWriter(storage, workspace, call.writer);
    return work();
  });
}

/** Runs `work` only if no call is changing the workspace now, and says whether it did. */
export async function ifUnlocked(storage: Storage, id: string, work: () => Promise<unknown>): Promise<boolean> {
  const lock = storage.leases.tryLock(id);
  if (!lock) return false;
  try {
    await work();
    return true;
  } finally {
    lock.release();
  }
}
