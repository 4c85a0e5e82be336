/** The overlayfs driver: cached layers below, and live changes in an upper directory in the store. */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { LongCall } from "../../../api/common.js";
import { quote, VarveError } from "../../../errors.js";
import { clearStaging, createStaging } from "../../../files/checkout/staging.js";
import { copyDirectory } from "../../../files/copy.js";
import { findDirectory, handleOf, stagingNameOf } from "../../../files/directory.js";
import { NO_RULES } from "../../../files/ignore/rules.js";
import { inUsePolicy } from "../../../files/in-use/recopy.js";
import { ROOT } from "../../../layers/encoding/paths.js";
import { EMPTY_TREE } from "../../../layers/entry.js";
import { syncFileSystem } from "../../../platform/disk.js";
import { reattach } from "../../../platform/mounts.js";
import type { DirectoryUpdate } from "../../../store/catalog/directories.js";
import type { WorkspaceRow } from "../../../store/catalog/workspaces.js";
import type { Storage } from "../../../store/storage.js";
import { commit } from "../../commit.js";
import type { Driver, MountDriver } from "../driver.js";
import { readLayer } from "./cache/layer.js";
import { narrowTo } from "./changed-paths.js";
import { abandonOverlay, installOverlay, prepareOverlay } from "./create.js";
import { copyMetadata, NewGeneration, otherGenerations, pathsOf } from "./generation.js";
import { holdLayerOf } from "./lower.js";
import {
  checkMountPointEmpty,
  detach,
  finishUnmount,
  isMounted,
  type Mountable,
  mountAgain,
  unmountAny,
  upperOf,
} from "./mount.js";
import { Remount } from "./remount.js";
import { canRedirect, usableNamespace } from "./support.js";

/** A revert may have begun another generation since the caller read the row. */
function current({ catalog }: Storage, row: WorkspaceRow): Mountable {
  return (catalog.workspaces.get(row.id) ?? row) as Mountable;
}

function isDetached(storage: Storage, given: WorkspaceRow): boolean {
  const row = current(storage, given);
  return row.mounting !== undefined && !isMounted(storage.context, row) && existsSync(upperOf(storage, row));
}

async function attach(storage: Storage, row: WorkspaceRow): Promise<void> {
  if (!isDetached(storage, row)) return;
  // Delete the partial copy that an interrupted destroy may have left.
  await mountAgain(storage, current(storage, row), () => clearStaging(storage, join(row.path, stagingNameOf(row))));
}

/**
 * Unmounts permanently, and copies the mount's files into the directory under it. No process can write meanwhile.
 */
async function copyOut(storage: Storage, row: Mountable, call: LongCall): Promise<string> {
  const path = join(row.path, stagingNameOf(row));
  const root = await detach(storage, row);
  try {
    const directory = handleOf(`/proc/${process.pid}/fd/${root}/.`);
    const key = { workspace: row.key, area: "files" } as const;
    const source = { directory, key, rules: NO_RULES, stagingName: stagingNameOf(row) };
    await copyDirectory(storage, source, EMPTY_TREE, createStaging(path), { ...call, ...inUsePolicy({}) });
    copyMetadata(row.path, directory.path, row.mounting.marks);
    await syncFileSystem(path);
  } catch (error) {
    await clearStaging(storage, path).finally(() => reattach(root, row.path));
    throw error;
  }
  await finishUnmount(root);
  return path;
}

const mountDriver: MountDriver = {
  checkSupport: () => void usableNamespace(),
  isDetached,
  attach,
  writtenFiles: (storage, row) => handleOf(upperOf(storage, row as Mountable)),
  scanHints: (storage, row, base) => narrowTo(storage, current(storage, row), base),
  prepareRemount: (storage, row, request, call) => Remount.prepare(storage, current(storage, row), request, call),

  async release(storage, given, keepFiles, call) {
    const row = given as Mountable;
    // If the parent directory is gone, there is nowhere to keep the files.
    const keeps = keepFiles && !(call.discard && !existsSync(dirname(row.path)));
    await attach(storage, row).catch((error) => {
      // An unmountable workspace can still be deleted, unless the kernel reports it as mounted elsewhere.
      if (keeps || (error as VarveError).code === "WORKSPACE_BUSY") throw error;
    });
    if (keeps && isMounted(storage.context, row)) return copyOut(storage, row, call);
    await unmountAny(storage, row);
    // Files that the mount was hiding are in no snapshot.
    if (!keeps && !call.discard && existsSync(row.path)) await checkMountPointEmpty(row.path);
    return null;
  },

  leftovers: async (storage, row) =>
    // Until the current generation is mounted, an older one may hold paths that are still to be carried over.
    row.mounting && isMounted(storage.context, row as Mountable)
      ? otherGenerations(storage, row.id, row.mounting.generation)
      : [],
};

export const overlayDriver: Driver = {
  describe(storage, row) {
    const { generation, marks, layer } = (row as Mountable).mounting;
    return {
      capabilities: {
        renamesDirectories:
          marks === "trusted.overlay." && canRedirect(readLayer(storage.layout, layer)?.longestDirectory ?? 0),
        // The kernel silently mounts without an index where it cannot support one.
        keepsHardLinks: existsSync(pathsOf(storage.layout, row.id, generation).index),
      },
      mounted: isMounted(storage.context, row as Mountable),
    };
  },

  prepare: prepareOverlay,
  install: (storage, row) => installOverlay(storage, row as Mountable),
  abandon: abandonOverlay,

  async move(storage, given, path, commit) {
    const row = given as Mountable;
    // The mount has moved already if a parent directory was renamed.
    if (!isMounted(storage.context, { ...row, path })) await checkMountPointEmpty(handleOf(path).path);
    const root = isMounted(storage.context, row) ? await detach(storage, row) : undefined;
    // Reattach at the new path or, if the commit fails, at the old one.
    await commit().finally(() => root !== undefined && reattach(root, current(storage, row).path));
    await attach(storage, row);
  },
  open(storage, given) {
    const row = current(storage, given);
    const directory = findDirectory(row.path);
    // Take the handle before checking the mount: a handle fails if another directory is at its path later.
    if (directory && isMounted(storage.context, row)) return directory;
    if (!existsSync(upperOf(storage, row))) return undefined;
    const message = `The workspace ${quote(row.name)} is not mounted. Use it from a process that may mount and write the store.`;
    throw new VarveError("WORKSPACE_BUSY", message, { reason: "not-mounted", workspace: row.id, name: row.name });
  },
  async rebuild(storage, given) {
    const row = current(storage, given);
    await unmountAny(storage, row);
    const { layer, release } = await holdLayerOf(
      storage,
      { saved: undefined, snapshot: null, marks: row.mounting.marks },
      {},
    );
    try {
      const generation = await NewGeneration.create(storage, row.id, layer);
      if (findDirectory(row.path)) copyMetadata(generation.upper.path, row.path, layer.marks);
      await generation.unsynced.sync();
      const directories: DirectoryUpdate[] = [{ workspace: row.key, area: "files", appliedBelow: [ROOT] }];
      await commit(storage, { id: row.id, patch: { mounting: generation.mounting }, directories });
      const rollBack = (): Promise<void> => unmountAny(storage, row).then(() => generation.discard());
      await attach(storage, row).catch((error) => rollBack().then(() => Promise.reject(error)));
      return rollBack;
    } finally {
      release();
    }
  },

  mount: mountDriver,
};
