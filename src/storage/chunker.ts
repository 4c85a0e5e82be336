import { native } from "../platform/native.js";

export interface ChunkHandler {
  chunk(bytes: Uint8Array): void;
  /** One run may come in several calls. */
  zeros(length: number): void;
}

/** Cuts a file that arrives in parts, by the rules in native/format/chunker.h. Where the parts end moves no cut. */
export class Chunker {
  /** Whether the bytes so far end inside a run of zeros: all the state there is. */
  inZeros: boolean;

  constructor(inZeros = false) {
    this.inZeros = inZeros;
  }

  /** Returns how many bytes it used. Unless `last`, the rest must be offered again, with what follows them. */
  feed(data: Uint8Array, last: boolean, handler: ChunkHandler): number {
    const lengths = native().cut(data, this.inZeros, last);
    this.inZeros = lengths.pop() === 1;
    let at = 0;
    for (const length of lengths) {
      if (length < 0) handler.zeros(-length);
      else handler.chunk(data.subarray(at, at + length));
      at += Math.abs(length);
    }
    return at;
  }
}
