/** New workspaces: over an existing directory, from a snapshot, or as a copy of another. */
import { mkdirSync } from "node:fs";
import { readdir, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { LongCall } from "../api/common.js";
import type { CreateWorkspaceOptions, DriverName, ForkOptions } from "../api/workspaces.js";
import { NO_RULES, patternsOf } from "../capture/excludes.js";
import { inUsePolicy } from "../capture/in-use/amend.js";
import { missingDirectory, placeOf, stagingNameOf } from "../capture/place.js";
import { indexOf } from "../capture/stat-index.js";
import type { DirectoryAccess, SnapshotRow } from "../catalog/snapshots.js";
import type { Settings, WorkspaceRow } from "../catalog/workspaces.js";
import { checkOut } from "../checkout/staging.js";
import { errnoOf, failure, invalid, quote, throwIfAborted } from "../errors.js";
import { rootsOf } from "../layers/entry-codec.js";
import { isContent } from "../platform/disk.js";
import { newId } from "../platform/ids.js";
import { bootId } from "../platform/processes.js";
import { parseReferences } from "../relocate/references.js";
import { homeOf, statePathOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { holding } from "../tree/holds.js";
import { resolveRef } from "../tree/refs.js";
import { checkStatus } from "../tree/status.js";
import { liveVectorOf, vectorOf } from "../tree/vectors.js";
import { inTurn } from "../tree/writer.js";
import { commit, registerWorkspace } from "./commit.js";
import { asUpdate, type Original, type Prepared, type Seed } from "./drivers/driver.js";
import { driverOf } from "./drivers/index.js";
import { markForkPoint } from "./fork-point.js";
import { abandonCreation, land } from "./land.js";
import { activeOf, frozen, openArea } from "./live.js";
import { accessOf, replacesAccess } from "./own-directory.js";
import { workspacePath } from "./paths.js";
import { settleAbandoned } from "./recover.js";
import { withReferences } from "./references.js";
import { checkCompat } from "./restore-plan.js";
import { DEFAULT_SETTINGS, withSettings } from "./settings.js";

interface Blueprint {
  name?: string;
  path?: string;
  settings: Settings;
  driver: DriverName;
  origin?: SnapshotRow;
  seed: Seed;
  /** Whether the origin's state is restored too. */
  withState?: boolean;
  keepsBytes: boolean;
  /** What its own directory is to have. */
  directory?: DirectoryAccess;
}

/** The names in a directory; undefined if it is missing. */
async function namesIn(path: string): Promise<string[] | undefined> {
  try {
    return await readdir(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    if (errnoOf(error) !== "ENOTDIR") throw failure(error, "read the directory", path);
    throw invalid(`${quote(path)} is not a directory. Choose another path.`, { reason: "not-a-directory", path });
  }
}

function syncHome({ layout, options }: Storage, { id }: WorkspaceRow): Promise<unknown> {
  return Promise.all([layout.workspaces, homeOf(layout, id)].map((path) => options.disk.syncDirectory(path)));
}

/** Removes the directories that `mkdir` made on the way to `path`, as long as they are empty. */
async function unmake(path: string, firstMade: string | undefined): Promise<void> {
  for (let at = path; firstMade !== undefined && at.length >= firstMade.length; at = dirname(at))
    await rmdir(at).catch(() => {});
}

async function build(
  storage: Storage,
  row: WorkspaceRow,
  blueprint: Blueprint,
  exists: boolean,
  call: LongCall,
): Promise<WorkspaceRow> {
  const { layout } = storage;
  const { origin, seed, withState = false } = blueprint;
  let firstMade: string | undefined;
  let prepared: Prepared | undefined;
  let committed: WorkspaceRow | undefined;
  try {
    await storage.options.disk.createDirectory(statePathOf(layout, row.id));
    if (!exists) firstMade = mkdirSync(dirname(row.path), { recursive: true, mode: 0o755 }) ?? row.path;
    const homeSynced = syncHome(storage, row);
    // The failure is met before the commit.
    homeSynced.catch(() => {});
    prepared = await driverOf(row).prepare(storage, row, seed, call);
    const directories = [asUpdate(row, "files", prepared)];
    if (origin && withState) {
      const [saved, state] = [{ ...NO_RULES, trusted: origin.trusted }, placeOf(statePathOf(layout, row.id))];
      directories.push(asUpdate(row, "state", await checkOut(storage, rootsOf(origin).state, saved, state, call)));
    }
    await homeSynced;
    throwIfAborted(call.signal);
    const journal = { ...prepared.patch.journal, directory: row.inheritsAccess ? blueprint.directory : undefined };
    const patch = { ...prepared.patch, journal, checkoutBoot: prepared.isUnsynced || withState ? bootId() : null };
    committed = await commit(storage, { id: row.id, patch, directories });
    return await land(storage, committed, !committed.mounting && prepared.lacksGit);
  } catch (error) {
    // Where there is no way back, the next use finishes it.
    if (committed && !driverOf(row).canUnland) throw error;
    // If this fails too, the journal is still there for the next call that finds it.
    await abandonCreation(storage, { ...row, ...prepared?.patch }).catch(() => {});
    await unmake(row.path, firstMade);
    throw error;
  } finally {
    prepared?.release?.();
  }
}

async function establish(storage: Storage, blueprint: Blueprint, call: LongCall): Promise<WorkspaceRow> {
  driverOf(blueprint).check(storage);
  await settleAbandoned(storage);
  const id = newId();
  const { name = id, settings, driver, origin, seed } = blueprint;
  const fill = seed.snapshot ?? seed.original;
  const managed = blueprint.path === undefined;
  const path =
    blueprint.path === undefined
      ? join(homeOf(storage.layout, id), "files")
      : await workspacePath(storage, blueprint.path);
  const present = await namesIn(path);
  if (fill && present?.some(isContent)) {
    throw invalid(`${quote(path)} is not empty. Fork to a missing or empty directory.`, {
      reason: "not-empty",
      path,
    });
  }
  const keepsAccess =
    !fill || (present !== undefined && !(blueprint.directory && replacesAccess(path, blueprint.directory)));
  // Beside a missing directory, which then appears in one rename; inside one that exists, which may be a mount.
  const staging = fill ? join(present ? path : dirname(path), stagingNameOf({ id })) : null;
  return inTurn(storage, { id, name }, call.signal, async () => {
    const row = await storage.transact(registerWorkspace, {
      id,
      name,
      path,
      active: origin?.id ?? null,
      default: null,
      origin: origin?.id ?? null,
      journal: { kind: "create", staging },
      originFamily: origin?.family ?? null,
      forked: fill !== undefined,
      vector: seed.original ? liveVectorOf(storage.catalog, seed.original.row) : vectorOf(origin),
      keepsBytes: blueprint.keepsBytes,
      inheritsAccess: !keepsAccess,
      spared: seed.original?.row.spared,
      driver,
      managed,
      createdAt: Date.now(),
      settings,
      pause: null,
      checkoutBoot: null,
      recovery: null,
    });
    const built = await build(storage, row, blueprint, present !== undefined, call);
    return seed.original ? markForkPoint(storage, seed.original.row, built) : built;
  });
}

export function createWorkspace(storage: Storage, options: CreateWorkspaceOptions): Promise<WorkspaceRow> {
  const { name, path, from, driver = "directory" } = options;
  const keepsBytes = options.relocate === false;
  if (from === undefined)
    return establish(
      storage,
      { name, path, driver, keepsBytes, settings: withSettings(DEFAULT_SETTINGS, options), seed: {} },
      options,
    );
  return holding(
    storage,
    "fork",
    () => resolveRef(storage.catalog, from),
    async (origin, roots) => {
      // Where the fork has an ignore file of its own, the rules that came from one stay editable there.
      const exclude = options.ignoreFile ? origin.exclude : patternsOf(origin);
      const settings = withSettings(
        { ...DEFAULT_SETTINGS, exclude, maxFileSize: origin.maxFileSize, config: origin.config },
        options,
      );
      const withState = options.state !== false && roots.state.entries > 0;
      if (withState) checkCompat(origin, settings.compat);
      const seed = { snapshot: await withReferences(storage, origin) };
      return establish(
        storage,
        { name, path, driver, settings, origin, seed, withState, keepsBytes, directory: origin.directory },
        options,
      );
    },
  );
}

/** The caller has the source's turn. */
export async function forkWorkspace(
  storage: Storage,
  source: WorkspaceRow,
  options: ForkOptions,
): Promise<WorkspaceRow> {
  checkStatus(storage.context, source, "fork it");
  const { name, path, labels } = options;
  const origin = activeOf(storage, source);
  const place = openArea(storage, source, "files");
  if (!place) throw missingDirectory(source.path);
  const original: Original = {
    row: source,
    source: {
      place,
      key: { workspace: source.key, area: "files" },
      index: indexOf(storage, source.id, "files"),
      rules: NO_RULES,
      stagingName: stagingNameOf(source),
    },
    base: rootsOf(origin).files,
    inUse: inUsePolicy(options),
    references: parseReferences((await withReferences(storage, origin))?.references),
    whileStill: (read) => frozen(options, read),
  };
  const settings = withSettings(source.settings, { labels });
  const own = { keepsBytes: !(options.relocate ?? !source.keepsBytes), directory: accessOf(source.path) };
  return establish(
    storage,
    { name, path, driver: source.driver, settings, origin, seed: { original }, ...own },
    options,
  );
}
