/** A workspace's two directories, as they are now. */
import { join } from "node:path";
import type { Area, LongCall } from "../api/common.js";
import type { SkippedPath } from "../api/files.js";
import type { FreezeHooks } from "../api/workspaces.js";
import { Capture, type CaptureCall, type Captured, type Source } from "../capture/capture.js";
import { NestedIgnoreFiles } from "../capture/excludes/nested.js";
import { fingerprintOf, NO_RULES, type Rules, readIgnoreFile } from "../capture/excludes.js";
import { focusOn } from "../capture/focus.js";
import type { InUsePolicy } from "../capture/in-use/amend.js";
import { findPlace, missingDirectory, type Place, stagingNameOf } from "../capture/place.js";
import { indexOf } from "../capture/stat-index.js";
import type { DirectoryUpdate } from "../catalog/directories.js";
import type { Saved, SnapshotRecord, SnapshotRow } from "../catalog/snapshots.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { ancestorsOf, comparePaths, MAX_DEPTH, type Path, toText } from "../encoding/paths.js";
import { VarveError } from "../errors.js";
import { recordRepositories } from "../git/record.js";
import { AREAS, EMPTY_TREE, type Roots, type Tree } from "../layers/entry.js";
import { formatRoots, rootsOf } from "../layers/entry-codec.js";
import { formatReferences } from "../relocate/references.js";
import type { Draft } from "../storage/draft.js";
import { homeOf, statePathOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { driverOf } from "./drivers/index.js";
import { accessOf } from "./own-directory.js";
import { knownReferences } from "./references.js";

export function directoryOf({ layout }: Storage, row: WorkspaceRow, area: Area): string {
  return area === "files" ? row.path : statePathOf(layout, row.id);
}

/** Where the copies of files that are in use wait to be read. Only the call that has the workspace's turn uses it. */
export function scratchOf({ layout }: Storage, { id }: WorkspaceRow): string {
  return join(homeOf(layout, id), "in-use");
}

/** Rules do not apply to the state. */
export function sourceOf(
  storage: Storage,
  row: WorkspaceRow,
  area: Area,
  place: Place,
  rules: Rules,
  spared?: Path[],
): Source {
  const source = {
    place,
    key: { workspace: row.key, area },
    index: indexOf(storage, row.id, area),
    stagingName: stagingNameOf(row),
  };
  return area === "files" ? { ...source, rules, spared } : { ...source, rules: NO_RULES };
}

/** Undefined if the directory is lost. */
export function openArea(storage: Storage, row: WorkspaceRow, area: Area): Place | undefined {
  return area === "files" ? driverOf(row).open(storage, row) : findPlace(directoryOf(storage, row, area));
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

export interface LiveOptions extends LongCall, FreezeHooks {
  rescan?: boolean;
  /** Whether the next capture will be over this one. */
  isNextBase?: boolean;
  /** The others are taken to be as in the base. */
  areas?: readonly Area[];
  /** For a caller that is about to rebuild the directory. */
  missingIsEmpty?: boolean;
  /** In place of the rules that the ignore file has now. */
  ignored?: string[];
  /** Files to leave out besides those that the rules do. */
  spared?: Path[];
  /** The only files to look at. The others are taken to be as in the base. */
  paths?: Path[];
  /** Without it, files that are in use are taken as they are read. */
  inUse?: InUsePolicy;
  needless?: (area: Area) => CaptureCall["needless"];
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
  const { areas = AREAS, spared, paths } = options;
  const rules: Rules = { exclude, ignored: [], maxFileSize };

  const narrow = async (place: Place): Promise<Partial<Source>> => {
    const nested = options.ignored
      ? undefined
      : await NestedIgnoreFiles.find(context, place, ignoreFile, rules, activeOf(storage, row));
    // Nested rules are judged below, once the focus has shown which ignore files are new.
    const isKnown =
      !options.rescan &&
      !paths &&
      !spared?.length &&
      isReliable(storage, row, base.files, nested ? NO_RULES : rules);
    const hints = await driverOf(row).narrow(storage, row, isKnown ? base.files : undefined);
    if (nested && hints.focus && !(await nested.allows(hints.focus, draft, base.files))) hints.focus = undefined;
    if (paths) {
      hints.focus = new Map();
      for (const path of paths) focusOn(hints.focus, path, MAX_DEPTH);
      await nested?.add([...ancestorsOf(paths)]);
    }
    const known = await knownReferences(storage, row, activeOf(storage, row), options.rescan);
    return { ...hints, nested, relocation: { known, relocates: !row.keepsBytes } };
  };

  const read = async (area: Area): Promise<Pick<Capture, "finish">> => {
    const key = { workspace: row.key, area };
    const path = directoryOf(storage, row, area);
    const place = areas.includes(area) ? openArea(storage, row, area) : undefined;
    if (areas.includes(area) && !place && !options.missingIsEmpty) throw missingDirectory(path);
    if (area === "files") rules.ignored = options.ignored ?? readIgnoreFile(place, ignoreFile);
    if (place) {
      const source = {
        ...sourceOf(storage, row, area, place, rules, spared),
        ...(area === "files" && (await narrow(place))),
      };
      // What a host has frozen needs no copy.
      const inUse = options.inUse?.holds ? { ...options.inUse, scratch: scratchOf(storage, row) } : undefined;
      return Capture.read(storage, draft, source, base[area], {
        ...options,
        inUse,
        needless: options.needless?.(area),
      });
    }
    const tree = areas.includes(area) ? EMPTY_TREE : base[area];
    return { finish: async () => ({ tree, uncovered: new Map(), unstable: [], unsettled: [], update: key }) };
  };

  const reading = await frozen(options, async () => ({ files: await read("files"), state: await read("state") }));
  const captured = {
    files: await reading.files.finish(options.isNextBase),
    state: await reading.state.finish(options.isNextBase),
  };
  // The record of a look at some names would replace the one that vouches for all.
  const partial = ancestorsOf(paths ?? []);
  captured.files.update.cache &&= captured.files.update.cache.filter(([path]) => !partial.has(path));
  const roots = { files: captured.files.tree, state: captured.state.tree };
  const skipped = AREAS.flatMap((area) =>
    [...captured[area].uncovered]
      .filter(([, reason]) => reason !== "excluded")
      .sort(([a], [b]) => comparePaths(a, b))
      .map(([path, reason]) => ({ path: toText(path), area, reason }) as SkippedPath),
  );
  // Privileges that a checkout withheld are carried forward, and must not come back as trusted.
  const trusted = !catalog.directories.hasWithheld(row.key);
  const directory = accessOf(row.path, activeOf(storage, row)?.directory);
  const git =
    draft.session &&
    (await recordRepositories(
      context,
      draft,
      openArea(storage, row, "files"),
      activeOf(storage, row),
      captured.files,
    ));
  return {
    ...captured,
    roots,
    rules,
    saved: {
      roots: formatRoots(roots),
      ...rules,
      skipped,
      compat,
      trusted,
      ...git,
      ...formatReferences(captured.files.references ?? new Map()),
      ...(directory && { directory }),
    },
    unstable: AREAS.flatMap((area) =>
      captured[area].unstable.sort(comparePaths).map((path) => ({ path: toText(path), area })),
    ),
    updates: AREAS.map((area) => captured[area].update),
  };
}
