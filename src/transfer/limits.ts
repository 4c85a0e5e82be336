/** How much an input may bring. */

import type { ImportLimits } from "../api/images.js";
import { corrupt, VarveError } from "../errors.js";
import { parseSize } from "../layers/encoding/units.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { SnapshotManifest } from "./manifest.js";

const DEFAULT_MAX_ENTRIES = 20_000_000;
const DEFAULT_MAX_BYTES = 2 ** 44;

/** Refuses a view that would be larger than the caller allows. */
export function checkLimits(view: { entries: number; bytes: number }, limits: ImportLimits): void {
  const maxima = {
    entries: limits.maxEntries ?? DEFAULT_MAX_ENTRIES,
    bytes: parseSize(limits.maxBytes ?? DEFAULT_MAX_BYTES),
  };
  for (const [limit, option] of [
    ["entries", "maxEntries"],
    ["bytes", "maxBytes"],
  ] as const) {
    if (view[limit] <= maxima[limit]) continue;
    const message = `The input expands to more than ${maxima[limit]} ${limit}. If that is expected, raise ${option}.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit, max: maxima[limit] });
  }
}

/** By the totals in their roots, to which an audit then holds each page. */
export function checkSizes(snapshots: readonly SnapshotManifest[], limits: ImportLimits): void {
  for (const { files, state } of snapshots.map(rootsOf))
    checkLimits({ entries: files.entries + state.entries, bytes: files.bytes + state.bytes }, limits);
}

/** Its directory's pages, and a file's first chunk and extent page, with room to spare. */
const OBJECTS_PER_ENTRY = 8;
/** A file has at most two extents for each 4 KiB, and fewer pages than extents. */
const BYTES_PER_OBJECT = 1024;
/** Over 1 MiB of xattrs, and a hard link's path of 2,048 names of 1 KiB. */
const MAX_ENTRY_BYTES = 4 * 1024 * 1024;

/** The most that some snapshots can need, by the totals in their roots. It stops a pack that expands without end. */
export class SizeBudget {
  #objects = 0;
  #rawBytes = 0;

  constructor(snapshots: readonly SnapshotManifest[]) {
    for (const { entries, bytes } of snapshots.map(rootsOf).flatMap(({ files, state }) => [files, state])) {
      this.#objects += OBJECTS_PER_ENTRY * entries + bytes / BYTES_PER_OBJECT;
      // Twice, which covers the extent pages.
      this.#rawBytes += MAX_ENTRY_BYTES * entries + 2 * bytes;
    }
  }

  spend(objects: number, rawBytes: number): void {
    this.#objects -= objects;
    this.#rawBytes -= rawBytes;
    if (this.#objects < 0 || this.#rawBytes < 0) throw corrupt("it holds more than its snapshots can need");
  }
}
