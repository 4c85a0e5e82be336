import { Semaphore } from "./semaphore.js";

/** Memory that is not cleared, and shares no pool, so that it can be handed to another thread. */
export function allocate(length: number): Uint8Array {
  return new Uint8Array(Buffer.allocUnsafeSlow(length).buffer);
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
  readonly #seats: Semaphore;
  readonly #spare: Uint8Array[] = [];

  constructor(count: number) {
    this.#seats = new Semaphore(count);
  }

  async take(bytes: number): Promise<JobBuffers> {
    const leave = await this.#seats.acquire();
    const isLarge = bytes > JOB_BUFFER_BYTES / 16;
    const capacity = isLarge ? JOB_BUFFER_BYTES : bytes;
    const memory = (isLarge && this.#spare.pop()) || allocate(2 * capacity + FRAMING_BYTES);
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

/** The memory behind some frames. Those that were fetched together share theirs. */
export function distinctBuffers(frames: readonly { bytes: Uint8Array }[]): ArrayBuffer[] {
  return [...new Set(frames.map(({ bytes }) => bytes.buffer as ArrayBuffer))];
}
