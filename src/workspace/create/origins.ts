/** The three ways to create a workspace: from a directory, from a snapshot, or as a copy of another workspace. */
import * as check from "../../api/check.js";
import type { CreateWorkspaceOptions, ForkOptions, WorkspaceSettings } from "../../api/workspaces.js";
import { missingDirectory, stagingNameOf } from "../../files/directory.js";
import { NO_RULES, patternsOf } from "../../files/ignore/rules.js";
import { inUsePolicy } from "../../files/in-use/recopy.js";
import { parseReferences } from "../../files/relocate/references.js";
import { indexOf } from "../../files/scan/index-file.js";
import { rootsOf } from "../../layers/entry-codec.js";
import type { SnapshotRecord } from "../../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";
import { frozen } from "../../store/workspaces/hooks.js";
import { checkStatus } from "../../store/workspaces/status.js";
import { holding } from "../../tree/holds.js";
import { resolveRef } from "../../tree/refs.js";
import { activeOf, openArea } from "../directories.js";
import type { ForkSource } from "../drivers/driver.js";
import { DRIVER_NAMES } from "../drivers/index.js";
import { withReferences } from "../references.js";
import { checkCompat } from "../restore/plan.js";
import { accessFrom, accessOf } from "../root-access.js";
import { DEFAULT_SETTINGS, SETTINGS_CHECKS, withSettings } from "../settings.js";
import { create, type NewWorkspace } from "./create.js";

export const CREATE_OPTIONS = {
  ...SETTINGS_CHECKS,
  state: check.flag,
  relocate: check.flag,
  driver: check.oneOf(...DRIVER_NAMES),
};

/** A workspace that begins as a snapshot. `inherited` replaces the settings that the snapshot would give it. */
export function specFrom(
  snapshot: SnapshotRecord,
  options: CreateWorkspaceOptions,
  inherited?: WorkspaceSettings,
): NewWorkspace {
  const { name, path, driver = "directory" } = options;
  // If the fork has its own ignore file, rules that came from an ignore file are not turned into fixed excludes.
  const exclude = options.ignoreFile ? snapshot.exclude : patternsOf(snapshot);
  const saved = { ...DEFAULT_SETTINGS, exclude, maxFileSize: snapshot.maxFileSize, config: snapshot.config };
  const settings = withSettings(withSettings(saved, inherited ?? {}), options);
  const withState = options.state !== false && rootsOf(snapshot).state.entries > 0;
  if (withState) checkCompat(snapshot, settings.compat);
  const keepsBytes = options.relocate === false;
  return {
    name,
    path,
    driver,
    settings,
    seed: { snapshot },
    withState,
    keepsBytes,
    directory: accessFrom(snapshot),
  };
}

export function createWorkspace(storage: Storage, options: CreateWorkspaceOptions): Promise<WorkspaceRow> {
  const { name, path, from, driver = "directory" } = options;
  const keepsBytes = options.relocate === false;
  if (from === undefined)
    return create(
      storage,
      { name, path, driver, keepsBytes, settings: withSettings(DEFAULT_SETTINGS, options), seed: {} },
      options,
    );
  return holding(
    storage,
    "fork",
    () => resolveRef(storage.catalog, from),
    async (origin) =>
      create(storage, { ...specFrom(await withReferences(storage, origin), options), origin }, options),
  );
}

/** The caller holds the source's workspace lock. */
export async function forkWorkspace(
  storage: Storage,
  source: WorkspaceRow,
  options: ForkOptions,
): Promise<WorkspaceRow> {
  checkStatus(storage.context, source, "fork it");
  const { name, path, labels } = options;
  const origin = activeOf(storage, source);
  const handle = openArea(storage, source, "files");
  if (!handle) throw missingDirectory(source.path);
  const original: ForkSource = {
    row: source,
    source: {
      directory: handle,
      key: { workspace: source.key, area: "files" },
      index: indexOf(storage, source.id, "files"),
      rules: NO_RULES,
      stagingName: stagingNameOf(source),
    },
    base: rootsOf(origin).files,
    inUse: inUsePolicy(options),
    references: parseReferences((await withReferences(storage, origin))?.references),
    whileFrozen: (read) => frozen(options, read),
  };
  const settings = withSettings(source.settings, { labels });
  const own = { keepsBytes: !(options.relocate ?? !source.keepsBytes), directory: accessOf(source.path) };
  return create(
    storage,
    { name, path, driver: source.driver, settings, origin, seed: { original }, ...own },
    options,
  );
}
