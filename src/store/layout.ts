/** A store's directory: what is in it. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { corrupt, VarveError } from "../errors.js";
import type { FrameRow } from "./catalog/objects.js";

/** Plain data, so that workers get it is. */
export interface Layout {
  root: string;
  catalog: string;
  packs: string;
  leases: string;
  workspaces: string;
  /** What repair has set aside. */
  damaged: string;
  /** Set if `catalog` is a private copy: the version of the directory of packs that it goes with. */
  packsVersion?: string;
}

export function layoutOf(root: string): Layout {
  const [packs, leases, workspaces] = [join(root, "packs"), join(root, "leases"), join(root, "workspaces")];
  return { root, catalog: join(root, "catalog.db"), packs, leases, workspaces, damaged: join(root, "damaged") };
}

export function packPath(layout: Layout, name: string): string {
  return `${layout.packs}/${name}.pack`;
}

/** The name of the pack in a file, unless that is something else. */
export function packIn(file: string): string | undefined {
  return /^([0-9a-f]{32}-\d+)\.pack$/.exec(file)?.[1];
}

export function packsVersionOf(directory: string): string {
  return String(statSync(directory, { bigint: true }).ctimeNs);
}

/** The error for a pack that the catalog names, and that is not all there. */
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

/** The error for a pack whose file does not reach to `end`. */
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

/** The store's own directory for a workspace: it holds the state, and the files unless the caller named a place. */
export function homeOf(layout: Layout, workspace: string): string {
  return join(layout.workspaces, workspace);
}

export function statePathOf(layout: Layout, workspace: string): string {
  return join(homeOf(layout, workspace), "state");
}

export function storeBusy(what: string): VarveError {
  return new VarveError(
    "STORE_BUSY",
    `Another process has been ${what} for too long. Try again, or raise lockTimeout.`,
  );
}
