import type { WorkspaceInfo } from "../../api/workspaces.js";
import { quote, VarveError } from "../../errors.js";
import { processIdentity } from "../../platform/processes.js";
import type { RunRow, WorkspaceRow } from "../catalog/workspaces.js";
import type { Context } from "../context.js";
import { liveLeases } from "../leases.js";

/** The runs that have been neither stopped nor ended by their process's death. */
export function liveRuns({ catalog, layout }: Context, workspace: WorkspaceRow): RunRow[] {
  const runs = catalog.workspaces.runs(workspace.key).filter(({ stopped }) => !stopped);
  const ids = new Set(runs.filter(({ identity }) => identity === null).map(({ id }) => id));
  const leases = ids.size > 0 ? liveLeases(layout, (kind, subject) => kind === "run" && ids.has(subject)) : [];
  return runs.filter(({ id, pid, identity }) =>
    identity === null ? leases.some(({ subject }) => subject === id) : processIdentity(pid) === identity,
  );
}

export function statusOf(context: Context, workspace: WorkspaceRow): WorkspaceInfo["status"] {
  if (workspace.pause) return "paused";
  return liveRuns(context, workspace).length > 0 ? "running" : "stopped";
}

export function workspaceBusy({ id, name }: WorkspaceRow, before: string): VarveError {
  const message = `The workspace ${quote(name)} is running. Stop its runs before you ${before}.`;
  return new VarveError("WORKSPACE_BUSY", message, { workspace: id, name });
}

export function checkNotPaused({ id, name, pause }: WorkspaceRow): void {
  if (!pause) return;
  throw new VarveError("NOT_RUNNING", `The workspace ${quote(name)} is paused. Resume it first.`, {
    workspace: id,
    name,
  });
}

/** `action` completes "before you ...". */
export function checkStatus(
  context: Context,
  workspace: WorkspaceRow,
  action: string,
  needsStopped = workspace.settings.requireStopped,
): void {
  checkNotPaused(workspace);
  if (needsStopped && statusOf(context, workspace) === "running") throw workspaceBusy(workspace, action);
}
