/** Captures a workspace's two directories, its files and its state, as they are now. */

import type { Area, LongCall, Progress } from "../api/common.js";
import type { SkippedPath } from "../api/files.js";
import type { FreezeHooks } from "../api/workspaces.js";
import type { CaptureCall, Captured } from "../files/capture/capture.js";
import { buildTree, readChanges } from "../files/capture/capture.js";
import { Changes } from "../files/capture/changes.js";
import type { DirectoryHandle } from "../files/directory.js";
import { handleOf, missingDirectory } from "../files/directory.js";
import { recordRepositories } from "../files/git/record.js";
import { NestedIgnoreFiles } from "../files/ignore/nested.js";
import type { Rules } from "../files/ignore/rules.js";
import { fingerprintOf, NO_RULES, readIgnoreFile } from "../files/ignore/rules.js";
import type { InUsePolicy } from "../files/in-use/recopy.js";
import { formatReferences } from "../files/relocate/references.js";
import type { Findings } from "../files/scan/findings.js";
import { scan } from "../files/scan/scan.js";
import type { Hints, ScanSource } from "../files/scan/source.js";
import { scanSettings } from "../files/scan/source.js";
import { addToSubset } from "../files/scan/subset.js";
import type { Path } from "../layers/encoding/paths.js";
import { ancestorsOf, comparePaths, MAX_DEPTH, toText } from "../layers/encoding/paths.js";
import type { Roots, Tree } from "../layers/entry.js";
import { AREAS, EMPTY_TREE } from "../layers/entry.js";
import { formatRoots, rootsOf } from "../layers/entry-codec.js";
import type { DirectoryUpdate } from "../store/catalog/directories.js";
import type { Saved, SnapshotRecord } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Draft } from "../store/packs/draft.js";
import type { Storage } from "../store/storage.js";
import { frozen } from "../store/workspaces/hooks.js";
import { activeOf, directoryOf, openArea, scratchOf, sourceOf } from "./directories.js";
import { driverOf } from "./drivers/index.js";
import { knownReferences } from "./references.js";
import { accessOf } from "./root-access.js";
import { WatchedCapture } from "./watch/client.js";

/** The result of capturing a workspace. */
export interface Live extends Record<Area, Captured> {
  roots: Roots;
  rules: Rules;
  saved: Saved;
  unstable: SnapshotRecord["unstable"];
  updates: DirectoryUpdate[];
  /** Set if a watcher wants to know the result. */
  watched: WatchedCapture | undefined;
}

export interface LiveOptions extends LongCall, FreezeHooks {
  rescan?: boolean;
  /** Whether this capture will be the base of the next one. */
  isNextBase?: boolean;
  /**
   * With "use", the workspace's watcher may replace the scan, and with "inform" it only learns the result. The base
   * must be the row's active snapshot. A call that deletes or overwrites files must not set this.
   */
  watcher?: "use" | "inform";
  /** The directories to capture. The others are assumed to match the base. */
  areas?: readonly Area[];
  /** Treats a missing directory as empty, for a caller that is about to recreate it. */
  missingIsEmpty?: boolean;
  /** Overrides the patterns that the ignore file has now. */
  ignored?: string[];
  /** Protected paths, which are left out in addition to those that the rules exclude. */
  protectedPaths?: Path[];
  /** The only paths to scan. The others are assumed to match the base. */
  paths?: Path[];
  /** Without a policy, files that are in use are read like any others. */
  inUse?: InUsePolicy;
  skipContentOf?: (area: Area) => CaptureCall["skipContentOf"];
}

interface Capture {
  storage: Storage;
  draft: Draft;
  row: WorkspaceRow;
  base: Roots;
  options: LiveOptions;
  /** `rules.ignored` is filled in as the ignore files are read. */
  rules: Rules;
  watched?: WatchedCapture;
}

/** Captures the workspace on top of `base`, which the caller must protect from gc. */
export async function captureLive(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  base: Roots,
  options: LiveOptions,
): Promise<Live> {
  const { exclude, maxFileSize } = row.settings;
  const capture: Capture = { storage, draft, row, base, options, rules: { exclude, ignored: [], maxFileSize } };
  const read = await frozen(options, async () => ({
    files: await readArea(capture, "files"),
    state: await readArea(capture, "state"),
  }));
  const captured = {
    files: await buildArea(capture, "files", read.files),
    state: await buildArea(capture, "state", read.state),
  };
  const roots = { files: captured.files.tree, state: captured.state.tree };
  return {
    ...captured,
    roots,
    rules: capture.rules,
    saved: await describeContent(capture, captured, roots),
    unstable: AREAS.flatMap((area) =>
      captured[area].unstable.sort(comparePaths).map((path) => ({ path: toText(path), area })),
    ),
    updates: AREAS.map((area) => captured[area].update),
    watched: capture.watched,
  };
}

/** Finds the rules in force, the paths that they leave out, and the number of entries. It reads no file. */
export async function surveyFiles(
  storage: Storage,
  row: WorkspaceRow,
  base: Roots,
  signal: AbortSignal,
): Promise<{ rules: Rules; leftOut: Findings["leftOut"]; entries: number }> {
  const [handle, { exclude, maxFileSize, ignoreFile }] = [handleOf(row.path), row.settings];
  const rules = { exclude, maxFileSize, ignored: readIgnoreFile(handle, ignoreFile) };
  const nested = await NestedIgnoreFiles.find(storage.context, handle, ignoreFile, rules, activeOf(storage, row));
  const settings = await scanSettings(storage, { ...sourceOf(storage, row, "files", handle, rules), nested }, true);
  let entries = 0;
  const onProgress = ({ done }: Progress): number => (entries = done);
  const { leftOut } = await scan(storage, settings, base.files, { nested }, { signal, onProgress });
  return { rules, leftOut, entries };
}

/** Returns the changes in one directory, or its final tree if there is nothing to read. */
async function readArea(capture: Capture, area: Area): Promise<Changes | Tree> {
  const { storage, draft, row, base, options, rules } = capture;
  const isWanted = options.areas?.includes(area) ?? true;
  const handle = isWanted ? openArea(storage, row, area) : undefined;
  if (isWanted && !handle && !options.missingIsEmpty) throw missingDirectory(directoryOf(storage, row, area));
  if (area === "files") rules.ignored = options.ignored ?? readIgnoreFile(handle, row.settings.ignoreFile);
  if (!handle) return isWanted ? EMPTY_TREE : base[area];

  const source = {
    ...sourceOf(storage, row, area, handle, rules, options.protectedPaths),
    ...(area === "files" && (await scanOptionsForFiles(capture, handle))),
  };
  // `suspendsWriters` is false if the host has frozen the writers. Their files then need no consistent copy.
  const inUse = options.inUse?.suspendsWriters ? { ...options.inUse, scratch: scratchOf(storage, row) } : undefined;
  return readChanges(storage, draft, source, base[area], {
    ...options,
    inUse,
    skipContentOf: options.skipContentOf?.(area),
  });
}

async function buildArea({ row, options }: Capture, area: Area, read: Changes | Tree): Promise<Captured> {
  if (!(read instanceof Changes))
    return {
      tree: read,
      leftOut: new Map(),
      unstable: [],
      uncacheable: [],
      open: [],
      linked: [],
      update: { workspace: row.key, area },
    };
  const captured = await buildTree(read, options.isNextBase);
  // Drop the index records of partly scanned directories, which would replace complete records.
  const partial = ancestorsOf(area === "files" ? (options.paths ?? []) : []);
  captured.update.newRecords &&= captured.update.newRecords.filter(([path]) => !partial.has(path));
  return captured;
}

/**
 * Whether unchanged paths can be taken from the base without a scan. That requires that the rules exclude none of
 * them, and that the store has lost no objects.
 */
function canSkipUnchanged({ storage, row, base, options }: Capture, rules: Rules): boolean {
  if (options.rescan || options.paths || options.protectedPaths?.length || storage.catalog.objects.hasLosses())
    return false;
  const fingerprint = fingerprintOf(storage.context, rules);
  if (fingerprint === "" || base.files.entries === 0) return true;
  const active = activeOf(storage, row);
  return (
    rootsOf(active).files.hash === base.files.hash &&
    fingerprintOf(storage.context, active as Rules) === fingerprint
  );
}

/** The scan options that the state directory lacks: nested ignore files, the driver's hints, and relocation. */
async function scanOptionsForFiles(capture: Capture, handle: DirectoryHandle): Promise<Partial<ScanSource>> {
  const { storage, draft, row, base, options, rules } = capture;
  const active = activeOf(storage, row);
  if (options.watcher) capture.watched = await WatchedCapture.begin(storage, row, handle, row.active);
  const usesWatcher = options.watcher === "use" && !options.rescan && !storage.catalog.objects.hasLosses();
  const nested = options.ignored
    ? undefined
    : await NestedIgnoreFiles.find(storage.context, handle, row.settings.ignoreFile, rules, active);
  // Nested rules are checked below, once the driver has reported which ignore files are new.
  const reusableBase = canSkipUnchanged(capture, nested ? NO_RULES : rules) ? base.files : undefined;
  const hints: Hints = (await driverOf(row).mount?.scanHints(storage, row, reusableBase)) ?? {};
  if (nested && hints.subset && !(await nested.allows(hints.subset, draft, base.files))) hints.subset = undefined;
  if (options.paths) {
    hints.subset = new Map();
    for (const path of options.paths) addToSubset(hints.subset, path, MAX_DEPTH);
    await nested?.add([...ancestorsOf(options.paths)]);
  }
  const references = await knownReferences(storage, row, active, options.rescan);
  const relocation = { known: references, relocates: !row.keepsBytes };
  return { ...hints, nested, relocation, known: usesWatcher ? capture.watched?.known : undefined };
}

/** Builds the description of content that snapshots, undo points and pauses share. */
async function describeContent(capture: Capture, captured: Record<Area, Captured>, roots: Roots): Promise<Saved> {
  const { storage, draft, row, rules } = capture;
  const active = activeOf(storage, row);
  const skipped = AREAS.flatMap((area) =>
    [...captured[area].leftOut]
      .filter(([, reason]) => reason !== "excluded")
      .sort(([a], [b]) => comparePaths(a, b))
      .map(([path, reason]) => ({ path: toText(path), area, reason }) as SkippedPath),
  );
  // Privileges that a checkout withheld are carried forward, and must not come back as trusted.
  const trusted = !storage.catalog.directories.hasWithheld(row.key);
  const directory = accessOf(row.path, active?.directory);
  const git =
    draft.session &&
    (await recordRepositories(storage.context, draft, openArea(storage, row, "files"), active, captured.files));
  return {
    roots: formatRoots(roots),
    ...rules,
    skipped,
    compat: row.settings.compat,
    trusted,
    ...git,
    ...formatReferences(captured.files.references ?? new Map()),
    ...(directory && { directory }),
  };
}
