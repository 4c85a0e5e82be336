import { GiB, MiB } from "../results.js";
import { insert, largeFile } from "./large-files.js";
import { firstSnapshot, fork, revert, snapshot } from "./workspace.js";

/**
 * A scenario yields results. It is given `{ runs, scale, cache }` and a `scratch` of its own. These also get the
 * `site` of each corpus in turn; those that edit it come last.
 */
export const ON_EACH_CORPUS = { "first-snapshot": firstSnapshot, fork, snapshot, revert };

/** These run once, and are given the first `corpus`, which most have no use for. */
export const ONCE = { insert, "large-file": largeFile };

export const FULL_SCALE = { insertBytes: GiB, fileBytes: 8 * GiB };
export const QUICK_SCALE = { insertBytes: 16 * MiB, fileBytes: 32 * MiB };
