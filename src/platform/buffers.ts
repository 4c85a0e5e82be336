/** Memory for frames. The collector lets tens of MiB of them pile up, and the allocator then keeps that much for good. */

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
