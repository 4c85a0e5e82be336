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
import { homeOf } from "../../store/layout.js";
import { rootsToRelocate } from "../references.js";
import { copyCall, type Driver } from "./driver.js";

function stagingOf({ journal }: WorkspaceRow): string | null {
  return journal && "staging" in journal ? journal.staging : null;
}

/** What the umask leaves of 0755 at a path that is free. */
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

  async prepare(storage, row, { snapshot, original }, call) {
    const path = stagingOf(row);
    const patch = { journal: { kind: "land", staging: path } } as const;
    if (path === null) {
      if (row.managed) makeDirectory(row.path, 0o755);
      else makeDirectory(row.path, 0o755, 0o700);
      if (row.managed) await storage.options.disk.syncDirectory(homeOf(storage.layout, row.id));
      return { patch, records: [], shortfalls: [], isUnsynced: false };
    }
    // The staging directory may become the workspace. It stays private until it gets its source's mode, if that is known.
    const mode = dirname(path) !== row.path && snapshot && !snapshot.directory ? await plainMode(path) : undefined;
    const staging = createStaging(path);
    const relocate = relocating(rootsToRelocate(row, snapshot), row.path);
    const staged = original
      ? await original.whileStill(() =>
          copyDirectory(storage, original.source, original.base, staging, copyCall(original, row, call)),
        )
      : await checkOut(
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

  async land(storage, row) {
    const path = stagingOf(row);
    const staging = path === null ? undefined : findDirectory(path);
    if (!staging) return;
    const parent = dirname(staging.path);
    if (parent === row.path || !renamedWhole(staging.path, row.path)) {
      await moveEntries(storage, staging, handleOf(row.path));
      await clearStaging(storage, staging.path);
    }
    // Once the journal is cleared, nothing would look for a staging directory that a power loss has brought back.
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
    // Not its parents: if they are missing too, a disk is more likely unmounted than a workspace deleted.
    await mkdir(path, { recursive: managed, mode: 0o755 });
    return () => rmdir(path);
  },
};
