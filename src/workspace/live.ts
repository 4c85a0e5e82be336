/** A workspace's two directories, as they are now. */
import type { Area, LongCall } from "../api/common.js";
import type { SkippedPath } from "../api/files.js";
import type { FreezeHooks } from "../api/workspaces.js";
import { Capture, type Captured } from "../capture/capture.js";
import { fingerprintOf, NO_RULES, type Rules, readIgnoreFile } from "../capture/excludes.js";
import { findPlace, missingDirectory, type Place, stagingNameOf } from "../capture/place.js";
import type { DirectoryUpdate } from "../catalog/directories.js";
import type { Saved, SnapshotRecord, SnapshotRow } from "../catalog/snapshots.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { comparePaths, toText } from "../encoding/paths.js";
import { VarveError } from "../errors.js";
import { AREAS, EMPTY_TREE, type Roots, type Tree } from "../layers/entry.js";
import { formatRoots, rootsOf } from "../layers/entry-codec.js";
import type { Draft } from "../storage/draft.js";
import { statePathOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { driverOf } from "./drivers/index.js";

export function directoryOf({ layout }: Storage, row: WorkspaceRow, area: Area): string {
  return area === "files" ? row.path : statePathOf(layout, row.id);
}

/** Undefined if the directory is lost. */
export function openArea(storage: Storage, row: WorkspaceRow, area: Area): Place | undefined {
  return area === "files"
    ? driverOf(row).open(storage, row)
    : findPlace(storage.context, directoryOf(storage, row, area));
}

export function activeOf({ catalog }: Storage, { active }: WorkspaceRow): SnapshotRow | undefined {
  return active === null ? undefined : catalog.snapshots.get(active);
}

/** The patch that clears a report of recovery, if the row shows one. */
export function withoutRecovery({ recovery }: WorkspaceRow): Partial<WorkspaceRow> {
  return recovery ? { recovery: null } : {};
}

export interface Live extends Record<Area, Captured> {
  roots: Roots;
  rules: Rules;
  saved: Saved;
  unstable: SnapshotRecord["unstable"];
  updates: DirectoryUpdate[];
}

interface LiveOptions extends LongCall, FreezeHooks {
  rescan?: boolean;
  /** The others are taken to be as in the base. */
  areas?: readonly Area[];
  /** For a caller that is about to rebuild the directory. */
  missingIsEmpty?: boolean;
  /** In place of the rules that the ignore file has now. */
  ignored?: string[];
}

async function callHook(hooks: FreezeHooks, hook: keyof FreezeHooks): Promise<void> {
  try {
    await hooks[hook]?.();
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : String(cause);
    throw new VarveError("ABORTED", `The ${hook} hook failed: ${why}`, { hook }, { cause });
  }
}

/** Runs `work` between the hooks. If both it and `thaw` fail, the first failure is the one reported. */
export async function frozen<Result>(hooks: FreezeHooks, work: () => Promise<Result>): Promise<Result> {
  let result: Result;
  try {
    await callHook(hooks, "freeze");
    result = await work();
  } catch (error) {
    await callHook(hooks, "thaw").catch(() => {});
    throw error;
  }
  await callHook(hooks, "thaw");
  return result;
}

/** Whether what has not changed can be taken from a tree unseen: the rules leave none of it out, and none is lost. */
function isReliable(storage: Storage, row: WorkspaceRow, tree: Tree, rules: Rules): boolean {
  if (storage.catalog.objects.hasLosses()) return false;
  const fingerprint = fingerprintOf(storage.context, rules);
  if (fingerprint === "" || tree.entries === 0) return true;
  const active = activeOf(storage, row);
  return (
    rootsOf(active).files.hash === tree.hash && fingerprintOf(storage.context, active as Rules) === fingerprint
  );
}

/** Captures the workspace over `base`, which the caller keeps from gc. */
export async function captureLive(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  base: Roots,
  options: LiveOptions,
): Promise<Live> {
  const { context, catalog } = storage;
  const { exclude, ignoreFile, maxFileSize, compat } = row.settings;
  const { areas = AREAS } = options;
  const rules: Rules = { exclude, ignored: [], maxFileSize };

  const read = async (area: Area): Promise<Pick<Capture, "finish">> => {
    const key = { workspace: row.key, area };
    const path = directoryOf(storage, row, area);
    const place = areas.includes(area) ? openArea(storage, row, area) : undefined;
    if (areas.includes(area) && !place && !options.missingIsEmpty) throw missingDirectory(path);
    if (area === "files") rules.ignored = options.ignored ?? readIgnoreFile(context, place, ignoreFile);
    if (place) {
      const source = { place, key, rules: area === "files" ? rules : NO_RULES, stagingName: stagingNameOf(row) };
      const known =
        area === "files" && !options.rescan && isReliable(storage, row, base.files, rules) ? base.files : undefined;
      const hints = area === "files" ? await driverOf(row).narrow(storage, row, known) : {};
      return Capture.read(storage, draft, { ...source, ...hints }, base[area], options);
    }
    const tree = areas.includes(area) ? EMPTY_TREE : base[area];
    return { finish: async () => ({ tree, uncovered: new Map(), unstable: [], update: key }) };
  };

  const reading = await frozen(options, async () => ({ files: await read("files"), state: await read("state") }));
  const captured = { files: await reading.files.finish(), state: await reading.state.finish() };
  const roots = { files: captured.files.tree, state: captured.state.tree };
  const skipped = AREAS.flatMap((area) =>
    [...captured[area].uncovered]
      .filter(([, reason]) => reason !== "excluded")
      .sort(([a], [b]) => comparePaths(a, b))
      .map(([path, reason]) => ({ path: toText(path), area, reason }) as SkippedPath),
  );
  // Privileges that a checkout withheld are carried forward, and must not come back as trusted.
  const trusted = !catalog.directories.hasWithheld(row.key);
  return {
    ...captured,
    roots,
    rules,
    saved: { roots: formatRoots(roots), ...rules, skipped, compat, trusted },
    unstable: AREAS.flatMap((area) =>
      captured[area].unstable.sort(comparePaths).map((path) => ({ path: toText(path), area })),
    ),
    updates: AREAS.map((area) => captured[area].update),
  };
}
