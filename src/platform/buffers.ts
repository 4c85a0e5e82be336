/** Memory for frames. The collector lets tens of MiB of them pile up, and the allocator then keeps that much for good. */

import { Seats } from "./seats.js";

export interface Buffers {
  /** What it holds is undefined. */
  take(length: number): Uint8Array;
  /** For memory that came from `take`, and that nobody uses any more. */
  give(bytes: Uint8Array): void;
}

/** Leaves all to the collector, so that what is read from a buffer may be kept. */
export const freshBuffers: Buffers = {
  take: (length) => new Uint8Array(Buffer.allocUnsafeSlow(length).buffer),
  give() {},
};

/** Holds a full frame of chunks, with the last one that went over its target. */
const BUFFER_BYTES = 1300 * 1024;
const MIN_REUSED_BYTES = 64 * 1024;
const MAX_SPARE = 3;

export class ReusedBuffers implements Buffers {
  readonly #spare: ArrayBufferLike[] = [];

  take(length: number): Uint8Array {
    if (length < MIN_REUSED_BYTES || length > BUFFER_BYTES) return freshBuffers.take(length);
    return new Uint8Array(this.#spare.pop() ?? freshBuffers.take(BUFFER_BYTES).buffer, 0, length);
  }

  give({ buffer }: Uint8Array): void {
    if (buffer.byteLength === BUFFER_BYTES && this.#spare.length < MAX_SPARE) this.#spare.push(buffer);
  }
}

/** Frees buffers now, by sending them through a closed port. */
export function discard(buffers: readonly ArrayBuffer[]): void {
  if (buffers.length === 0) return;
  const { port1 } = new MessageChannel();
  port1.close();
  port1.postMessage(null, [...buffers]);
}

/** What one job reads at most. */
export const JOB_BUFFER_BYTES = 8 * 1024 * 1024;
/** For the frames' headers and tables of lengths, should nothing compress. */
const FRAMING_BYTES = 64 * 1024;

/** For the bytes that a job reads, and for the frames that are made of them. */
export interface JobBuffers {
  raw: Uint8Array;
  packed: Uint8Array;
  release(): void;
}

/** Bounds the memory of all the jobs of a store that read files. */
export class JobBufferPool {
  readonly #seats: Seats;
  readonly #spare: Uint8Array[] = [];

  constructor(count: number) {
    this.#seats = new Seats(count);
  }

  async take(bytes: number): Promise<JobBuffers> {
    const leave = await this.#seats.take();
    const isLarge = bytes > JOB_BUFFER_BYTES / 16;
    const capacity = isLarge ? JOB_BUFFER_BYTES : bytes;
    const memory = (isLarge && this.#spare.pop()) || freshBuffers.take(2 * capacity + FRAMING_BYTES);
    const release = (): void => {
      if (isLarge) this.#spare.push(memory);
      leave();
    };
    return { raw: memory.subarray(0, Math.min(bytes, capacity)), packed: memory.subarray(capacity), release };
  }

  /** Frees the spare memory, unless someone is still at work. */
  trim(): void {
    if (this.#seats.idle) discard(this.#spare.splice(0).map(({ buffer }) => buffer as ArrayBuffer));
  }
}
