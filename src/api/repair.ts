import type { Area, LongCall } from "./common.js";
import type { Remote } from "./remote.js";

export interface VerifyOptions extends LongCall {
  /** Read every byte of every pack and cached layer. Otherwise trees and indexes are read, and chunks only looked for. */
  full?: boolean;
}

export interface Problem {
  /**
   * What it affects, as far as that is known. At most 100 paths are named for each snapshot and area. Damage in a
   * pack, the catalog, a pause, an undo point or an unfinished revert has no snapshot, and `message` says where it is.
   */
  snapshot: string | null;
  area: Area | null;
  path: string | null;
  message: string;
}

export interface VerifyResult {
  ok: boolean;
  problems: Problem[];
}

export interface RepairOptions extends LongCall {
  /** Where to seek what is lost, besides the store's own workspaces: varve images, directories and remotes. */
  from?: readonly (string | Pick<Remote, "pull">)[];
  /** Rebuild even a catalog that looks sound, and bring back every snapshot that the packs know of, whole or not. */
  rebuild?: boolean;
}

export interface Rebuilt {
  /** Snapshots that came back as they were taken. They may since have been edited, merged or removed. */
  recovered: string[];
  /** Snapshots whose content is partly gone though no pack is damaged, as after a removal and a gc. */
  leftOut: string[];
  /** Workspaces that came back with the settings of their newest snapshot, and with that one active. */
  workspaces: string[];
}

/** `ok` and `problems` tell what could not be brought back. */
export interface RepairResult extends VerifyResult {
  /** Snapshots that were damaged, and are whole again. */
  healed: string[];
  /** Null if the catalog was sound. */
  rebuilt: Rebuilt | null;
  /** The damaged files, where they now are. Nothing deletes them. */
  setAside: string[];
  /** What else was done or found that somebody should know of, in sentences. */
  notes: string[];
}
