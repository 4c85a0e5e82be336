/** Limits on the size of an import or a pull. */

import type { ImportLimits } from "../api/images.js";
import { corrupt, VarveError } from "../errors.js";
import { parseSize } from "../layers/encoding/units.js";
import type { Roots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { SnapshotManifest } from "./manifest.js";

const DEFAULT_MAX_ENTRIES = 20_000_000;
const DEFAULT_MAX_BYTES = 2 ** 44;

/** Throws if a snapshot's totals exceed the caller's limits. */
export function checkLimits(totals: { entries: number; bytes: number }, limits: ImportLimits): void {
  const maxima = {
    entries: limits.maxEntries ?? DEFAULT_MAX_ENTRIES,
    bytes: parseSize(limits.maxBytes ?? DEFAULT_MAX_BYTES),
  };
  for (const [limit, option] of [
    ["entries", "maxEntries"],
    ["bytes", "maxBytes"],
  ] as const) {
    if (totals[limit] <= maxima[limit]) continue;
    const message = `The input expands to more than ${maxima[limit]} ${limit}. If that is expected, raise ${option}.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit, max: maxima[limit] });
  }
}

/** Checks the totals that the snapshots' roots declare. The audit later checks the pages against those totals. */
export function checkSizes(snapshots: readonly SnapshotManifest[], limits: ImportLimits): void {
  for (const { files, state } of snapshots.map(rootsOf))
    checkLimits({ entries: files.entries + state.entries, bytes: files.bytes + state.bytes }, limits);
}

/** Covers an entry's directory pages, and a file's first chunk and extent page, with room to spare. */
const OBJECTS_PER_ENTRY = 8;
/** A file has at most two extents for each 4 KiB, and fewer pages than extents. */
const BYTES_PER_OBJECT = 1024;
/** Covers more than 1 MiB of xattrs, plus a hard link's path of 2,048 names of 1 KiB. */
const MAX_ENTRY_BYTES = 4 * 1024 * 1024;

/**
 * An upper bound on the objects and bytes that snapshots can need, computed from the totals in their roots. It
 * stops a pack that would expand without limit.
 */
export class SizeBudget {
  #objects = 0;
  #rawBytes = 0;

  constructor(roots: readonly Roots[]) {
    for (const { entries, bytes } of roots.flatMap(({ files, state }) => [files, state])) {
      this.#objects += OBJECTS_PER_ENTRY * entries + bytes / BYTES_PER_OBJECT;
      // The bytes count twice, to cover the extent pages.
      this.#rawBytes += MAX_ENTRY_BYTES * entries + 2 * bytes;
    }
  }

  spend(objects: number, rawBytes: number): void {
    this.#objects -= objects;
    this.#rawBytes -= rawBytes;
    if (this.#objects < 0 || this.#rawBytes < 0) throw corrupt("it holds more than its snapshots can need");
  }
}
