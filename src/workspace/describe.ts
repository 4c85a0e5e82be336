import type { WorkspaceInfo } from "../api/workspaces.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { statePathOf } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { readOutcome } from "../store/workspaces/retention.js";
import { statusOf } from "../store/workspaces/status.js";
import { driverOf } from "./drivers/index.js";

export function describeWorkspace(storage: Storage, row: WorkspaceRow): WorkspaceInfo {
  const { context, layout } = storage;
  const { id, name, path, driver, active, origin, recovery } = row;
  const [statePath, createdAt] = [statePathOf(layout, id), new Date(row.createdAt).toISOString()];
  const status = statusOf(context, row);
  return {
    id,
    name,
    path,
    statePath,
    driver,
    ...driverOf(row).describe(storage, row),
    createdAt,
    status,
    active,
    default: row.default,
    origin,
    ...row.settings,
    retention: row.settings.retention ?? null,
    retentionProblem: (row.settings.retention && readOutcome(layout, id)?.problem) ?? null,
    recovery,
  };
}
