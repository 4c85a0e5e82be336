/**
 * Compares and resolves the live files. This stores no content and needs no workspace lock, so it works during
 * writes.
 */

import * as check from "../api/check.js";
import type { Area, LongCall, Ref } from "../api/common.js";
import type { Change, ChangesOptions, PatchOptions, PathOptions, Resolution } from "../api/files.js";
import { failure } from "../errors.js";
import { indexOf, saveRecords } from "../files/scan/index-file.js";
import { describeEntry } from "../layers/describe.js";
import { lookup } from "../layers/directory.js";
import { parsePath } from "../layers/encoding/paths.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { ObjectSink } from "../layers/packs/object.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { Draft } from "../store/packs/draft.js";
import type { Storage } from "../store/storage.js";
import { asChanges, asPatch, compareTrees, type Format, savedFiles } from "../tree/comparison.js";
import { CHANGES_OPTIONS, looksSame, PATCH_OPTIONS, provenance } from "../tree/graph.js";
import { hold, holding } from "../tree/holds.js";
import { resolveRef, resolveWorkspace } from "../tree/refs.js";
import { PathSelection } from "../tree/selection.js";
import { storeGraph } from "../tree/store-graph.js";
import type { Live, LiveOptions } from "./capture.js";
import { captureLive } from "./capture.js";
import { activeOf } from "./directories.js";
import { liveFiles } from "./live-file.js";
import { recoverForRead } from "./recover.js";

/** Retries a capture if a revert swapped the mount while it ran. */
async function retryAfterRemount(
  storage: Storage,
  { id }: WorkspaceRow,
  capture: () => Promise<Live>,
): Promise<Live> {
  const deadline = performance.now() + storage.options.lockTimeoutMs;
  for (;;) {
    const before = resolveWorkspace(storage.catalog, id);
    try {
      return await capture();
    } catch (error) {
      const now = resolveWorkspace(storage.catalog, id);
      const wasSwapped = now.mounting?.generation !== before.mounting?.generation || failure(error).retryable;
      if (!now.mounting || !wasSwapped || storage.options.readOnly || performance.now() > deadline) throw error;
      await recoverForRead(storage, now);
    }
  }
}

/** `active` is the snapshot to compare with, which the caller holds. */
async function captureArea(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  active: SnapshotRow | undefined,
  {
    area = "files",
    signal,
    onProgress,
    rescan,
    watcher = "use",
  }: LongCall & Pick<LiveOptions, "rescan" | "watcher"> & { area?: Area },
): Promise<Live> {
  const options = { signal, onProgress, rescan, watcher, areas: [area] };
  const live = await retryAfterRemount(storage, row, () =>
    captureLive(storage, draft, { ...row, active: active?.id ?? null }, rootsOf(active), options),
  );
  // Save the index records, so that the next capture need not read these files again.
  if (!storage.options.readOnly)
    await saveRecords(storage, indexOf(storage, row.id, area), live[area].update.newRecords ?? []);
  await live.watched?.report(draft, live, active);
  return live;
}

/** Scans all the files, and tells the workspace's watcher how they differ from the active snapshot. */
export async function scanForWatcher(storage: Storage, row: WorkspaceRow, signal: AbortSignal): Promise<void> {
  await holding(
    storage,
    "read",
    () => activeOf(storage, resolveWorkspace(storage.catalog, row.id)),
    (active) => captureArea(storage, new Draft(storage), row, active, { signal, watcher: "inform" }),
  );
}

/** A draft that keeps extent lists, against which the bytes of live files are checked. */
class DraftWithLists extends Draft {
  override readonly lists: ObjectSink = this;
}

export interface LiveDiffOptions {
  since?: Ref | null;
  rescan?: boolean;
}

const SINCE = { since: check.orNull(check.ref), rescan: check.flag };

export async function* liveChanges(
  storage: Storage,
  row: () => WorkspaceRow,
  options: ChangesOptions & LiveDiffOptions,
): AsyncGenerator<Change> {
  check.options(options, { ...CHANGES_OPTIONS, ...SINCE });
  yield* compareLive(storage, row, options, asChanges(options));
}

export async function* livePatch(
  storage: Storage,
  row: () => WorkspaceRow,
  options: PatchOptions & LiveDiffOptions,
): AsyncGenerator<Uint8Array> {
  check.options(options, { ...PATCH_OPTIONS, ...SINCE });
  yield* compareLive(storage, row, options, asPatch(options));
}

async function* compareLive<Item>(
  storage: Storage,
  current: () => WorkspaceRow,
  options: PathOptions & LiveDiffOptions,
  format: Format<Item>,
): AsyncGenerator<Item> {
  const { area = "files", since, signal } = options;
  const scope = new PathSelection(options);
  await recoverForRead(storage, current());
  const active = hold(storage, "read", () => activeOf(storage, current()));
  let from = active;
  try {
    if (since !== undefined)
      from = hold(storage, "read", () =>
        since === null ? undefined : resolveRef(storage.catalog, since, current()),
      );
    const objects = new DraftWithLists(storage);
    const live = await captureArea(storage, objects, current(), active.row, options);
    const [a, b] = [from.roots[area], live.roots[area]];
    const before = savedFiles(objects, a);
    const after = liveFiles(storage, current(), area, { objects, live: b, active: active.roots[area] });
    yield* compareTrees({ objects, a, b, before, after, leftOut: live[area].leftOut }, scope, signal, format);
  } finally {
    from.release();
    active.release();
  }
}

export function resolveLive(
  storage: Storage,
  row: WorkspaceRow,
  text: string,
  options: LongCall & { area?: Area },
): Promise<Resolution | undefined> {
  const { area = "files" } = options;
  const path = parsePath(text);
  return holding(
    storage,
    "read",
    () => activeOf(storage, resolveWorkspace(storage.catalog, row.id)),
    async (active, base) => {
      const draft = new Draft(storage);
      const entry = await lookup(
        draft,
        (await captureArea(storage, draft, row, active, options)).roots[area],
        path,
      );
      if (!entry) return undefined;
      const isSaved = active && looksSame(entry, await lookup(draft, base[area], path));
      const saved = isSaved
        ? await provenance(storeGraph(storage), () => storage.catalog.snapshots.get(active.id), area, path)
        : undefined;
      return { entry: describeEntry(path, entry), from: saved?.from ?? "live" };
    },
  );
}
