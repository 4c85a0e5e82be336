/** Finds out what a pack holds and what is wrong with it, from its own bytes alone. */

import { statSync } from "node:fs";
import { corrupt, errnoOf, failure, unlessDamage, VarveError } from "../errors.js";
import { viewOf } from "../layers/encoding/bytes.js";
import {
  contentsOf,
  encodeFrame,
  FRAME_HEADER_BYTES,
  Frame,
  hashAt,
  readFrameHeader,
} from "../layers/packs/frame.js";
import type { Hash, ObjectKind } from "../layers/packs/object.js";
import { checkPackHeader, PACK_HEADER_BYTES, type PlacedFrame, TRAILER_BYTES } from "../layers/packs/pack.js";
import { decodeIndex, type IndexedFrame, indexOffset } from "../layers/packs/pack-index.js";
import { readRange } from "../platform/disk.js";
import { type Context, task } from "../store/context.js";
import { unlessBadSector } from "./bad-sectors.js";

const SEARCH_BYTES = 1024 * 1024;

export interface PackReport {
  /** Null if the file is missing. */
  size: number | null;
  /** Each completes "the pack ...". */
  faults: string[];
  /** The frames that decompress, with hashes computed from the objects' bytes. Empty if only the index was read. */
  frames: PlacedFrame[];
  /** Null if the index is damaged. */
  index: IndexedFrame[] | null;
  /** The hashes of the snapshot records in the pack, except any that disagree with the index. */
  records: Hash[];
}

function unlessDamaged<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    return unlessDamage(error);
  }
}

class PackScan {
  readonly report: PackReport;
  readonly #context: Context;
  readonly #path: string;
  readonly #size: number;
  #hasRead = false;
  #readError: unknown;

  constructor(context: Context, path: string, size: number) {
    this.report = { size, faults: [], frames: [], index: null, records: [] };
    this.#context = context;
    this.#path = path;
    this.#size = size;
  }

  #read(offset: number, length: number): Uint8Array {
    if (offset < 0 || offset + length > this.#size) throw corrupt("a pack is cut short");
    const bytes = unlessBadSector(
      () => readRange(this.#path, offset, length),
      (error) => {
        this.#readError = error;
        throw corrupt("the device cannot read it", {}, error);
      },
    );
    this.#hasRead = true;
    return bytes;
  }

  #readIndex(): IndexedFrame[] {
    const indexAt = indexOffset(this.#read(this.#size - TRAILER_BYTES, TRAILER_BYTES), this.#size);
    return decodeIndex(this.#read(indexAt, this.#size - indexAt), indexAt, this.#context.codec);
  }

  #unpack(offset: number): { frame: PlacedFrame; kind: ObjectKind } {
    const { codec } = this.#context;
    const { storedLength, rawLength, count, kind } = readFrameHeader(this.#read(offset, FRAME_HEADER_BYTES));
    const stored = this.#read(offset, FRAME_HEADER_BYTES + storedLength);
    const unpacked = new Frame(stored, codec);
    const objects = Array.from({ length: count }, (_, slot) => unpacked.unchecked(slot));
    const contents = contentsOf(
      objects.map((object) => codec.hash(object)),
      objects.map(({ length }) => length),
    );
    const { checksum } = encodeFrame(codec, stored, contents);
    return { frame: { offset, length: stored.length, rawLength, checksum, ...contents }, kind };
  }

  /**
   * Adds the frame at an offset to the report, if a frame there decompresses. `indexed` is the index's entry for
   * it.
   */
  #addFrameAt(offset: number, indexed?: IndexedFrame): PlacedFrame | undefined {
    const { frame, kind } = unlessDamaged(() => this.#unpack(offset)) ?? {};
    if (!frame) return undefined;
    this.report.frames.push(frame);
    for (let slot = 0; kind === "record" && slot < frame.sizes.length; slot++)
      if (!indexed || hashAt(indexed, slot) === hashAt(frame, slot)) this.report.records.push(hashAt(frame, slot));
    return frame;
  }

  async #readByIndex(index: readonly IndexedFrame[]): Promise<void> {
    let damaged = 0;
    for (const indexed of index) {
      const frame = this.#addFrameAt(indexed.offset, indexed);
      if (frame?.length !== indexed.length || Buffer.compare(frame.hashes, indexed.hashes) !== 0) damaged++;
      await this.#context.timeSlice.yieldIfOver();
    }
    if (damaged > 0) this.report.faults.push(`has damage in ${damaged} of its ${index.length} frames`);
  }

  /** The next offset at which a frame could begin: a known kind and codec, and zeros in the reserved field. */
  #search(from: number): number {
    const window = unlessDamaged(() => this.#read(from, Math.min(SEARCH_BYTES, this.#size - from)));
    if (!window) return from + SEARCH_BYTES;
    const view = viewOf(window);
    let at = 0;
    for (; at + FRAME_HEADER_BYTES < window.length; at++) {
      const kind = view.getUint8(at);
      if (kind >= 1 && kind <= 3 && view.getUint8(at + 1) <= 1 && view.getUint32(at + 12) === 0) break;
    }
    return from + at;
  }

  /**
   * Each frame's header gives its length, which leads to the next frame. After a damaged frame, search for the
   * next.
   */
  async #readWithoutIndex(): Promise<void> {
    for (let offset = PACK_HEADER_BYTES; offset + FRAME_HEADER_BYTES < this.#size; ) {
      const frame = this.#addFrameAt(offset);
      offset = frame ? offset + frame.length : this.#search(offset + 1);
      await this.#context.timeSlice.yieldIfOver();
    }
  }

  async run(full: boolean): Promise<void> {
    const { report } = this;
    report.index = unlessDamaged(() => this.#readIndex()) ?? null;
    try {
      checkPackHeader(this.#read(0, PACK_HEADER_BYTES));
    } catch (error) {
      // If the index is readable, a header that claims a newer format version must be damaged.
      if (!(error instanceof VarveError) || (error.code === "UNSUPPORTED" && !report.index)) throw error;
      report.faults.push("has a damaged header");
    }
    // If no read succeeded, the device may have failed, perhaps briefly. That does not show that the pack is
    // damaged.
    if (!this.#hasRead && this.#readError) throw this.#readError;
    if (!report.index) {
      report.faults.push("has a damaged index");
      await this.#readWithoutIndex();
    } else if (full) await this.#readByIndex(report.index);
  }
}

export const readPacks = task(
  "readPacks",
  async (context, { paths, full }: { paths: string[]; full: boolean }): Promise<PackReport[]> => {
    const reports: PackReport[] = [];
    for (const path of paths) {
      try {
        const scan = new PackScan(context, path, statSync(path).size);
        await scan.run(full);
        reports.push(scan.report);
      } catch (error) {
        if (errnoOf(error) !== "ENOENT") throw failure(error, "read", path);
        reports.push({ size: null, faults: ["is missing"], frames: [], index: null, records: [] });
      }
      await context.timeSlice.yieldIfOver();
    }
    return reports;
  },
);
