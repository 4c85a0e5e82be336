import * as check from "../api/check.js";
import type { Workspaces } from "../api/workspaces.js";
import { isVisible, type WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { asWriter } from "../store/workspaces/lock.js";
import { hasLabels } from "../tree/graph.js";
import { resolveWorkspace } from "../tree/refs.js";
import { CREATE_OPTIONS, createWorkspace } from "./create/origins.js";
import { describeWorkspace } from "./describe.js";
import { destroyWorkspace } from "./destroy/destroy.js";
import { driverOf } from "./drivers/index.js";
import { canonicalPath } from "./paths.js";
import { recoverForRead } from "./recover.js";
import { recovered, WorkspaceHandle, WRITE_CALL } from "./workspace.js";

export function storeWorkspaces(storage: Storage): Workspaces {
  const { catalog, gate } = storage;

  /** Mounts and recovers the workspace first, since a host may use its files without any further call. */
  async function open(row: WorkspaceRow): Promise<WorkspaceHandle> {
    if (row.journal || driverOf(row).mount?.isDetached(storage, row)) await recoverForRead(storage, row, true);
    return new WorkspaceHandle(storage, row);
  }

  return {
    create: (options = {}) =>
      storage.change(async () => {
        check.options(options, { ...CREATE_OPTIONS, ...check.LONG_CALL, from: check.ref });
        return new WorkspaceHandle(storage, await createWorkspace(storage, options));
      }),

    get: (idOrName) => gate.call(() => open(resolveWorkspace(catalog, idOrName))),

    find: (path) =>
      gate.call(async () => {
        check.pathOnHost(path, "path");
        const row = catalog.workspaces.holding(await canonicalPath(path));
        return row && isVisible(row) ? open(row) : undefined;
      }),

    list: (filter = {}) =>
      gate.call(() => {
        check.options(filter, { labels: check.pairs });
        return catalog.workspaces
          .all()
          .filter((row) => isVisible(row) && hasLabels(row.settings.labels, filter.labels))
          .map((row) => describeWorkspace(storage, row));
      }),

    destroy: (idOrName, options = {}) =>
      storage.change(() => {
        check.options(options, {
          ...WRITE_CALL,
          deleteFiles: check.flag,
          deleteSnapshots: check.flag,
          discard: check.flag,
        });
        const row = resolveWorkspace(catalog, idOrName);
        return asWriter(storage, row, options, async () =>
          destroyWorkspace(storage, await recovered(storage, row.id, true), options),
        );
      }),
  };
}
