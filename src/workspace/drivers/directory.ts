/** The driver for a plain directory. A new one is built in a staging directory, and renamed into place. */

import { renameSync } from "node:fs";
import { chmod, mkdir, rmdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { errnoOf } from "../../errors.js";
import { relocating } from "../../files/checkout/relocate.js";
import { checkOut, clearStaging, createStaging, moveEntries } from "../../files/checkout/staging.js";
import { copyDirectory } from "../../files/copy.js";
import { findDirectory, handleOf } from "../../files/directory.js";
import { erase } from "../../files/erase.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { makeDirectory } from "../../platform/modes.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import { rootsToRelocate } from "../references.js";
import { copyCall, type Driver } from "./driver.js";

function stagingOf({ journal }: WorkspaceRow): string | null {
  return journal && "staging" in journal ? journal.staging : null;
}

/** Finds the mode that 0755 becomes under the umask, by creating a directory at an unused path. */
async function plainMode(path: string): Promise<number> {
  await mkdir(path, 0o755);
  const { mode } = await stat(path);
  await rmdir(path);
  return (mode & 0o7777) | 0o700;
}

function renamedWhole(from: string, to: string): boolean {
  try {
    renameSync(from, to);
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EEXIST") return false;
    throw error;
  }
}

export const directoryDriver: Driver = {
  describe: () => ({ capabilities: { renamesDirectories: true, keepsHardLinks: true }, mounted: null }),

  async prepare(storage, row, { snapshot, original, checkOut: build = checkOut }, call) {
    const path = stagingOf(row);
    const patch = { journal: { kind: "land", staging: path } } as const;
    if (path === null) {
      if (row.managed) makeDirectory(row.path, 0o755);
      else makeDirectory(row.path, 0o755, 0o700);
      if (row.managed) await storage.options.disk.syncDirectory(workspaceDirectoryOf(storage.layout, row.id));
      return { patch, records: [], unapplied: [], isUnsynced: false };
    }
    // The staging directory may become the workspace. It stays private until it gets its source's mode, if known.
    const mode = dirname(path) !== row.path && snapshot && !snapshot.directory ? await plainMode(path) : undefined;
    const staging = createStaging(path);
    const relocate = relocating(rootsToRelocate(row, snapshot), row.path);
    const staged = original
      ? await original.whileFrozen(() =>
          copyDirectory(storage, original.source, original.base, staging, copyCall(original, row, call)),
        )
      : await build(
          storage,
          rootsOf(snapshot).files,
          snapshot as NonNullable<typeof snapshot>,
          staging,
          call,
          relocate,
        );
    if (mode !== undefined) await chmod(path, mode);
    return { ...staged, patch, isUnsynced: true };
  },

  async install(storage, row) {
    const path = stagingOf(row);
    const staging = path === null ? undefined : findDirectory(path);
    if (!staging) return;
    const parent = dirname(staging.path);
    if (parent === row.path || !renamedWhole(staging.path, row.path)) {
      await moveEntries(storage, staging, handleOf(row.path));
      await clearStaging(storage, staging.path);
    }
    // Sync before the journal is cleared, or a power loss could bring back a staging directory that nothing tracks.
    await storage.options.disk.syncDirectory(parent);
  },

  async abandon(storage, row) {
    const staging = stagingOf(row);
    if (staging !== null) await erase(storage, staging);
  },

  async move(_storage, _row, path, commit) {
    handleOf(path);
    await commit();
  },

  open: (_storage, { path }) => findDirectory(path),
  async rebuild(_storage, { path, managed }) {
    // Do not create the parents: if they are missing too, an unmounted disk is likelier than a deleted workspace.
    await mkdir(path, { recursive: managed, mode: 0o755 });
    return () => rmdir(path);
  },
};
