/** The paths inside a store's directory. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { corrupt, VarveError } from "../errors.js";
import type { FrameRow } from "./catalog/objects.js";

/** Plain data, so that it can be sent to worker threads. */
export interface Layout {
  root: string;
  catalog: string;
  packs: string;
  leases: string;
  workspaces: string;
  /** The directory to which repair moves damaged files. */
  damaged: string;
  /** Set if `catalog` is a private copy: the ctime of the packs directory at the time of the copy. */
  packsVersion?: string;
}

export function layoutOf(root: string): Layout {
  const [packs, leases, workspaces] = [join(root, "packs"), join(root, "leases"), join(root, "workspaces")];
  return { root, catalog: join(root, "catalog.db"), packs, leases, workspaces, damaged: join(root, "damaged") };
}

export function packPath(layout: Layout, name: string): string {
  return `${layout.packs}/${name}.pack`;
}

/** Returns the pack's name for a file name, or undefined if the file is not a pack. */
export function packIn(file: string): string | undefined {
  return /^([0-9a-f]{32}-\d+)\.pack$/.exec(file)?.[1];
}

export function packsVersionOf(directory: string): string {
  return String(statSync(directory, { bigint: true }).ctimeNs);
}

/** The error for a pack that the catalog lists, but that is missing or truncated. */
export function lostPack(layout: Layout, name: string, how: "missing" | "cut short"): VarveError {
  if (
    how === "cut short" ||
    layout.packsVersion === undefined ||
    layout.packsVersion === packsVersionOf(layout.packs)
  ) {
    return corrupt(`the pack ${name} is ${how}`, { pack: name });
  }
  const message =
    "The store has changed since it was opened read-only, and a pack is gone, as after a gc. Open it again.";
  return new VarveError("STORE_BUSY", message, { reason: "stale", pack: name }, { retryable: false });
}

/** Returns an error if the pack's file is missing or shorter than `end`. */
export function lossIn(layout: Layout, name: string, end: number): VarveError | undefined {
  const size = statSync(packPath(layout, name), { throwIfNoEntry: false })?.size;
  if (size === undefined) return lostPack(layout, name, "missing");
  return size < end ? lostPack(layout, name, "cut short") : undefined;
}

/** Throws unless a frame's bytes are there to be read. */
export function checkFramePresent(layout: Layout, { packName, offset, length }: FrameRow): void {
  const loss = lossIn(layout, packName, offset + length);
  if (loss) throw loss;
}

/** A workspace's directory in the store. It holds the state, and also the files unless the caller chose a path. */
export function workspaceDirectoryOf(layout: Layout, workspace: string): string {
  return join(layout.workspaces, workspace);
}

export function statePathOf(layout: Layout, workspace: string): string {
  return join(workspaceDirectoryOf(layout, workspace), "state");
}

export function storeBusy(what: string): VarveError {
  return new VarveError(
    "STORE_BUSY",
    `Another process has been ${what} for too long. Try again, or raise lockTimeout.`,
  );
}
