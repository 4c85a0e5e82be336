import { corrupt } from "../errors.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { Traveller } from "./traveller.js";

/** Its directory's pages, and a file's first chunk and extent page, with room to spare. */
const OBJECTS_PER_ENTRY = 8;
/** A file has at most two extents for each 4 KiB, and fewer pages than extents. */
const BYTES_PER_OBJECT = 1024;
/** Over 1 MiB of xattrs, and a hard link's path of 2,048 names of 1 KiB. */
const MAX_ENTRY_BYTES = 4 * 1024 * 1024;

/** The most that some snapshots can need, by the totals in their roots. It stops a pack that expands without end. */
export class Allowance {
  #objects = 0;
  #rawBytes = 0;

  constructor(snapshots: readonly Traveller[]) {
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
