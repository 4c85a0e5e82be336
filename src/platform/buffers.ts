import { Semaphore } from "./semaphore.js";

/** Allocates uninitialized memory outside Node's buffer pool, so that it can be transferred to another thread. */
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

/** The most bytes that one job reads. */
export const JOB_BUFFER_BYTES = 8 * 1024 * 1024;
/** Extra space for frame headers and tables of lengths, in case nothing compresses. */
const FRAMING_BYTES = 64 * 1024;

/** `raw` receives the bytes that a job reads, and `packed` receives the frames made from them. */
export interface JobBuffers {
  raw: Uint8Array;
  packed: Uint8Array;
  release(): void;
}

/** Limits the total memory of a store's jobs that read files. */
export class JobBufferPool {
  readonly #semaphore: Semaphore;
  readonly #spare: Uint8Array[] = [];

  constructor(count: number) {
    this.#semaphore = new Semaphore(count);
  }

  async take(bytes: number): Promise<JobBuffers> {
    const releasePermit = await this.#semaphore.acquire();
    const isLarge = bytes > JOB_BUFFER_BYTES / 16;
    const capacity = isLarge ? JOB_BUFFER_BYTES : bytes;
    const memory = (isLarge && this.#spare.pop()) || allocate(2 * capacity + FRAMING_BYTES);
    const release = (): void => {
      if (isLarge) this.#spare.push(memory);
      releasePermit();
    };
    return { raw: memory.subarray(0, Math.min(bytes, capacity)), packed: memory.subarray(capacity), release };
  }

  /** Frees the spare memory, unless a job is still running. */
  trim(): void {
    if (this.#semaphore.idle) discard(this.#spare.splice(0).map(({ buffer }) => buffer as ArrayBuffer));
  }
}

/** The distinct buffers that hold these frames. Frames that were fetched together share a buffer. */
export function distinctBuffers(frames: readonly { bytes: Uint8Array }[]): ArrayBuffer[] {
  return [...new Set(frames.map(({ bytes }) => bytes.buffer as ArrayBuffer))];
}
