/**
 * Creates an overlay workspace: on a snapshot's cached layer, as a copy of another, or from a directory's files.
 */

import { readdir } from "node:fs/promises";
import type { LongCall } from "../../../api/common.js";
import { quote } from "../../../errors.js";
import type { StageOutput } from "../../../files/checkout/items.js";
import { moveEntries } from "../../../files/checkout/staging.js";
import { type CopyCall, copyChanges } from "../../../files/copy.js";
import { findDirectory, handleOf } from "../../../files/directory.js";
import { toText } from "../../../layers/encoding/paths.js";
import { isContent, unlessMissing } from "../../../platform/disk.js";
import { makeDirectory } from "../../../platform/modes.js";
import { mountsBelow } from "../../../platform/mounts.js";
import type { WorkspaceRow } from "../../../store/catalog/workspaces.js";
import type { Storage } from "../../../store/storage.js";
import { commit } from "../../commit.js";
import { rootsToRelocate } from "../../references.js";
import { copyCall, type ForkSource, type InitialContent, type Prepared } from "../driver.js";
import { type HeldLayer, holdLayer } from "./cache/cache.js";
import { treeIn, unappliedOf } from "./cache/layer.js";
import { narrowTo } from "./changed-paths.js";
import { checkFileSystem, copyMetadata, NewGeneration } from "./generation.js";
import { holdLayerOf } from "./lower.js";
import { checkMountPointEmpty, isMounted, type Mountable, mount, unmountAny, upperOf } from "./mount.js";
import { findOverlayMetadata } from "./search.js";
import { checkNamespace, unsupported, usableNamespace, type XattrNamespace } from "./support.js";
import { fillUpper } from "./upper.js";

/** Whether a directory has files to adopt. Throws if they cannot be renamed into an upper directory. */
async function isAdoptable({ layout, context }: Storage, path: string, marks: XattrNamespace): Promise<boolean> {
  if (!(await unlessMissing(readdir(path)))?.some(isContent)) return false;
  const refuse = (problem: string): never => {
    const advice = "Take a snapshot of it as a plain directory, and fork that";
    throw unsupported("cannot-adopt", `${quote(path)} has files, and ${problem}. ${advice}`);
  };
  const handle = handleOf(path);
  if (handle.device !== handleOf(layout.root).device) refuse("is on another filesystem than the store");
  if (mountsBelow(path).length > 0 || layout.root.startsWith(`${path}/`)) refuse("holds a mount or the store");
  const found = await findOverlayMetadata(context, handle, marks);
  return found === undefined || refuse(`overlayfs would take ${quote(toText(found))} as an instruction`);
}

/** Copies everything in which the source differs from the lower layer that it shares with the fork. */
function copyUpper(
  storage: Storage,
  original: ForkSource,
  { upper, mounting }: NewGeneration,
  call: CopyCall,
): Promise<StageOutput> {
  const lower = treeIn(mounting);
  return original.whileFrozen(async () => {
    const source = { ...original.source, ...(await narrowTo(storage, original.row as Mountable, lower)) };
    return copyChanges(
      storage,
      source,
      { base: original.base, lower, xattrNamespace: mounting.marks },
      upper,
      call,
    );
  });
}

function holdFirstLayer(
  storage: Storage,
  { snapshot, original }: InitialContent,
  marks: XattrNamespace,
  call: LongCall,
): Promise<HeldLayer> {
  const mounting = original?.row.mounting;
  if (!mounting) return holdLayerOf(storage, { saved: snapshot, snapshot: snapshot?.id ?? null, marks }, call);
  checkNamespace(mounting.marks);
  return holdLayer(storage, mounting, [], call, mounting.layer);
}

export async function prepareOverlay(
  storage: Storage,
  row: WorkspaceRow,
  content: InitialContent,
  call: LongCall,
): Promise<Prepared> {
  const { snapshot, original } = content;
  const marks = usableNamespace();
  checkFileSystem(storage, row.id, marks);
  const adopts = !snapshot && !original && (await isAdoptable(storage, row.path, marks));
  const { layer, release } = await holdFirstLayer(storage, content, marks, call);
  try {
    const generation = await NewGeneration.create(storage, row.id, layer);
    const references = rootsToRelocate(row, snapshot);
    await fillUpper(storage, generation, { carried: [], references, path: row.path }, call);
    const staged = original
      ? await copyUpper(storage, original, generation, copyCall(original, row, call))
      : { records: [], unapplied: await unappliedOf(storage.layout, layer) };
    await generation.unsynced.sync();
    const patch = { mounting: generation.mounting, journal: { kind: "land", staging: null, adopts } } as const;
    return { ...staged, patch, isUnsynced: original !== undefined || references.size > 0, release };
  } catch (error) {
    release();
    throw error;
  }
}

function adopts({ journal }: WorkspaceRow): boolean {
  return journal?.kind === "land" && journal.adopts === true;
}

export async function installOverlay(storage: Storage, row: Mountable): Promise<void> {
  const { context, options } = storage;
  if (isMounted(context, row)) return;
  // The directory stays private until it gets its source's mode, if that is known.
  makeDirectory(row.path, row.journal?.kind === "land" && row.journal.directory ? 0o700 : 0o755, 0o700);
  copyMetadata(upperOf(storage, row), row.path, row.mounting.marks);
  if (adopts(row)) {
    const upper = handleOf(upperOf(storage, row));
    await moveEntries(storage, handleOf(row.path), upper);
    await Promise.all([row.path, upper.path].map((path) => options.disk.syncDirectory(path)));
  }
  // After a crash, processes may have written to the unmounted directory for a long time.
  await checkMountPointEmpty(row.path);
  await mount(storage, row);
}

/** Moves adopted files back, since the workspace's directory in the store is about to be deleted. */
export async function abandonOverlay(storage: Storage, row: WorkspaceRow): Promise<void> {
  const { options } = storage;
  if (!row.mounting) return;
  await unmountAny(storage, row as Mountable);
  const upper = findDirectory(upperOf(storage, row as Mountable));
  if (upper && adopts(row)) {
    const left = await moveEntries(storage, upper, handleOf(row.path));
    if (left > 0)
      throw unsupported("cannot-adopt", `some files of ${quote(row.path)} are left in ${quote(upper.path)}`);
    await options.disk.syncDirectory(row.path);
  }
  await commit(storage, { id: row.id, patch: { journal: { kind: "create", staging: null }, mounting: undefined } });
}
