/** Puts the holes back between the regions of a sparse file. */
import type { Input } from "../input.js";
import type { Region } from "./member.js";

/** A shorter hole is quicker to scan than to skip. */
const MIN_SKIPPED = 256 * 1024;
/** The chunker cuts at a run of zeros of this length, so it cuts as if it had seen the whole hole. */
const MARGIN = 4096;

interface ExpandedFile extends Pick<Input, "read"> {
  /** Passes over a part of a hole. */
  skip(length: number): void;
}

/** Reads a sparse file from start to end, with zeros for its holes. */
export function expanded(data: Pick<Input, "read">, regions: readonly Region[]): ExpandedFile {
  let [position, next] = [0, 0];
  return {
    skip(length: number): void {
      position += length;
    },
    async read(length: number): Promise<Uint8Array> {
      const bytes = new Uint8Array(length);
      const end = position + length;
      for (let region = regions[next]; region && region.offset < end; region = regions[++next]) {
        const [from, regionEnd] = [Math.max(region.offset, position), region.offset + region.length];
        bytes.set(await data.read(Math.min(regionEnd, end) - from), from - position);
        if (regionEnd > end) break;
      }
      position = end;
      return bytes;
    },
  };
}

/** Divides a file into lengths to read and lengths to skip, so that its time does not depend on its holes. */
export function* stretchesOf(size: number, regions: readonly Region[]): Generator<[read: number, skip: number]> {
  let [done, holeStart] = [0, 0];
  for (const { offset, length } of [...regions, { offset: size, length: 0 }]) {
    if (offset - holeStart >= MIN_SKIPPED) {
      yield [holeStart + MARGIN - done, offset - holeStart - 2 * MARGIN];
      done = offset - MARGIN;
    }
    holeStart = offset + length;
  }
  yield [size - done, 0];
}
