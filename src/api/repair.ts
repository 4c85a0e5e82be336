import type { Area, LongCall } from "./common.js";

export interface VerifyOptions extends LongCall {
  /** Read every chunk too. Otherwise trees are read, and chunks only looked for. */
  full?: boolean;
}

export interface Problem {
  /**
   * What it affects, as far as that is known. At most 100 paths are named for each snapshot and area.
   * Damage in a pause, an undo point or an unfinished revert has no snapshot, and `message` says whose it is.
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

export interface Repairable {
  verify(options?: VerifyOptions): Promise<VerifyResult>;
}
