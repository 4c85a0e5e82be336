/** New workspaces: over an existing directory, from a snapshot, or as a copy of another. */
import { chmod, mkdir, readdir, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Area, LongCall } from "../api/common.js";
import type { CreateWorkspaceOptions, ForkOptions } from "../api/workspaces.js";
import { fingerprintOf, NO_RULES } from "../capture/excludes.js";
import { type Place, placeOf } from "../capture/place.js";
import type { DirectoryUpdate } from "../catalog/directories.js";
import type { Saved, SnapshotRow } from "../catalog/snapshots.js";
import type { Settings, WorkspaceRow } from "../catalog/workspaces.js";
import { createStaging } from "../checkout/checkout.js";
import { copyDirectory } from "../checkout/copy.js";
import { stage, withContent } from "../checkout/stage.js";
import type { StageOutput } from "../checkout/stage-tasks.js";
import { ROOT } from "../encoding/paths.js";
import { errnoOf, failure, invalid, quote, throwIfAborted } from "../errors.js";
import { AREAS, directoryEntry, PLAIN_DIRECTORY } from "../layers/entry.js";
import { bootId } from "../platform/processes.js";
import { homeOf, newId, statePathOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { holding, rootsOf } from "../tree/holds.js";
import { resolveRef } from "../tree/refs.js";
import { checkStatus } from "../tree/status.js";
import { inTurn } from "../tree/writer.js";
import { commit, registerWorkspace } from "./commit.js";
import { abandonCreation, land } from "./land.js";
import { activeOf, frozen, stagingNameOf } from "./live.js";
import { settleAbandoned } from "./recover.js";
import { checkCompat, rulesFor } from "./restore-plan.js";
import { DEFAULT_SETTINGS, withSettings, workspacePath } from "./settings.js";

interface Blueprint {
  name?: string;
  path?: string;
  settings: Settings;
  origin?: SnapshotRow;
  /** Builds the content in two empty directories. Without it, the directory is adopted as it is. */
  fill?: (row: WorkspaceRow, places: Record<Area, Place>) => Promise<DirectoryUpdate[]>;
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

async function createHome({ layout, options }: Storage, { id }: WorkspaceRow): Promise<void> {
  await options.disk.createDirectory(statePathOf(layout, id));
  await Promise.all([layout.workspaces, homeOf(layout, id)].map((path) => options.disk.syncDirectory(path)));
}

/** Removes the directories that `mkdir` made on the way to `path`, as long as they are empty. */
async function unmake(path: string, firstMade: string | undefined): Promise<void> {
  for (let at = path; firstMade !== undefined && at.length >= firstMade.length; at = dirname(at))
    await rmdir(at).catch(() => {});
}

async function build(
  storage: Storage,
  row: WorkspaceRow,
  staging: string | null,
  { fill }: Blueprint,
  call: LongCall,
): Promise<WorkspaceRow> {
  const { context, layout, options } = storage;
  const parent = staging === null ? row.path : dirname(staging);
  let firstMade: string | undefined;
  try {
    await createHome(storage, row);
    firstMade = await mkdir(parent, { recursive: true });
    if (staging === null || !fill) {
      if (row.managed) await options.disk.syncDirectory(homeOf(layout, row.id));
      return await commit(storage, { id: row.id, patch: { journal: null } });
    }
    // The staging directory may become the workspace, and is then to have the mode that mkdir gives here.
    await mkdir(staging);
    const { mode } = await stat(staging);
    await rmdir(staging);
    const directories = await fill(row, {
      files: createStaging(storage, staging),
      state: placeOf(context, statePathOf(layout, row.id)),
    });
    throwIfAborted(call.signal);
    if (parent !== row.path) await chmod(staging, mode & 0o7777);
    return await land(
      storage,
      await commit(storage, {
        id: row.id,
        patch: { journal: { kind: "land", staging }, checkoutBoot: bootId() },
        directories,
      }),
    );
  } catch (error) {
    // If this fails too, the journal is still there for the next call that finds it.
    await abandonCreation(storage, row).catch(() => {});
    await unmake(parent, firstMade);
    throw error;
  }
}

async function establish(storage: Storage, blueprint: Blueprint, call: LongCall): Promise<WorkspaceRow> {
  await settleAbandoned(storage);
  const id = newId();
  const { name = id, settings, origin, fill } = blueprint;
  const managed = blueprint.path === undefined;
  const path =
    blueprint.path === undefined
      ? join(homeOf(storage.layout, id), "files")
      : await workspacePath(storage, blueprint.path);
  const present = await namesIn(path);
  if (fill && present?.some((entry) => entry !== "lost+found")) {
    throw invalid(`${quote(path)} is not empty. Fork to a missing or empty directory.`, {
      reason: "not-empty",
      path,
    });
  }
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
      driver: "directory",
      managed,
      createdAt: Date.now(),
      settings,
      pause: null,
      checkoutBoot: null,
      recovery: null,
    });
    return build(storage, row, staging, blueprint, call);
  });
}

function asUpdate({ key }: WorkspaceRow, area: Area, { records, shortfalls }: StageOutput): DirectoryUpdate {
  return { workspace: key, area, cache: records, shortfalls };
}

function checkOut(
  storage: Storage,
  saved: Saved,
  area: Area,
  staging: Place,
  call: LongCall,
): Promise<StageOutput> {
  const tree = rootsOf(saved)[area];
  const request = {
    site: { staging, policy: { trusted: saved.trusted, touch: false } },
    items: withContent(storage.objects, [
      { path: ROOT, at: ROOT, entry: directoryEntry(ROOT, PLAIN_DIRECTORY, tree) },
    ]),
    entries: tree.entries,
    bytes: tree.bytes,
    fingerprint: fingerprintOf(storage.context, rulesFor(area, saved)),
  };
  return stage(storage, request, call);
}

export function createWorkspace(storage: Storage, options: CreateWorkspaceOptions): Promise<WorkspaceRow> {
  const { name, path, from } = options;
  if (from === undefined)
    return establish(storage, { name, path, settings: withSettings(DEFAULT_SETTINGS, options) }, options);
  return holding(
    storage,
    "fork",
    () => resolveRef(storage.catalog, from),
    (origin, roots) => {
      // Where the fork has an ignore file of its own, the rules that came from one stay editable there.
      const exclude = options.ignoreFile ? origin.exclude : [...origin.ignored, ...origin.exclude];
      const settings = withSettings(
        { ...DEFAULT_SETTINGS, exclude, maxFileSize: origin.maxFileSize, config: origin.config },
        options,
      );
      const withState = options.state !== false && roots.state.entries > 0;
      if (withState) checkCompat(origin, settings.compat);
      const fill: Blueprint["fill"] = async (row, places) => {
        const updates: DirectoryUpdate[] = [];
        for (const area of withState ? AREAS : (["files"] as const)) {
          updates.push(asUpdate(row, area, await checkOut(storage, origin, area, places[area], options)));
        }
        return updates;
      };
      return establish(storage, { name, path, settings, origin, fill }, options);
    },
  );
}

/** The caller has the source's turn. */
export function forkWorkspace(storage: Storage, source: WorkspaceRow, options: ForkOptions): Promise<WorkspaceRow> {
  checkStatus(storage.context, source, "fork it");
  const { name, path, labels } = options;
  const origin = activeOf(storage, source);
  const from = {
    place: placeOf(storage.context, source.path),
    key: { workspace: source.key, area: "files" } as const,
    rules: NO_RULES,
    stagingName: stagingNameOf(source),
  };
  const fill: Blueprint["fill"] = async (row, { files }) => {
    const copied = await frozen(options, () => copyDirectory(storage, from, rootsOf(origin).files, files, options));
    return [asUpdate(row, "files", copied)];
  };
  const settings = withSettings(source.settings, { labels });
  return establish(storage, { name, path, settings, origin, fill }, options);
}
