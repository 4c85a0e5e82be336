import { corrupt, failure, invalid, throwIfAborted } from "../errors.js";

/** A buffered byte stream that supports reads of an exact length, and peeking. */
export class Input {
  readonly #source: AsyncIterator<Uint8Array>;
  readonly #signal: AbortSignal | undefined;
  readonly #onReceived: ((bytes: number) => void) | undefined;
  readonly #buffered: Uint8Array[] = [];
  #bufferedBytes = 0;

  constructor(source: AsyncIterable<Uint8Array>, signal?: AbortSignal, onReceived?: (bytes: number) => void) {
    this.#onReceived = onReceived;
    this.#source = source[Symbol.asyncIterator]();
    this.#signal = signal;
  }

  /** Resolves to undefined on abort, so that a stalled sender cannot keep a cancelled call waiting. */
  #next(): Promise<IteratorResult<Uint8Array> | undefined> {
    const signal = this.#signal;
    throwIfAborted(signal);
    return new Promise((resolve, reject) => {
      const onAbort = (): void => resolve(undefined);
      signal?.addEventListener("abort", onAbort);
      Promise.resolve(this.#source.next())
        .then(resolve, (error) => reject(failure(error, "read the input")))
        .finally(() => signal?.removeEventListener("abort", onAbort));
    });
  }

  async #fill(length: number): Promise<void> {
    while (this.#bufferedBytes < length) {
      const step = await this.#next();
      throwIfAborted(this.#signal);
      if (!step || step.done) return;
      if (!ArrayBuffer.isView(step.value)) throw invalid("The input stream must give bytes, not text or objects.");
      if (step.value.length > 0) this.#buffered.push(step.value);
      this.#bufferedBytes += step.value.length;
      this.#onReceived?.(step.value.length);
    }
  }

  /** Copies the next bytes without consuming them. The copy is shorter than `length` only at the end. */
  async peek(length: number): Promise<Uint8Array> {
    await this.#fill(length);
    const bytes = new Uint8Array(Math.min(length, this.#bufferedBytes));
    for (let filled = 0, index = 0; filled < bytes.length; index++) {
      const part = (this.#buffered[index] as Uint8Array).subarray(0, bytes.length - filled);
      bytes.set(part, filled);
      filled += part.length;
    }
    return bytes;
  }

  /** Returns the next block without copying it. The block is empty only at the end of the input. */
  async #nextBlock(): Promise<Uint8Array> {
    await this.#fill(1);
    const part = this.#buffered[0] ?? new Uint8Array(0);
    this.#drop(part.length);
    return part;
  }

  /** Exactly `length` bytes, in a buffer of their own. */
  async read(length: number): Promise<Uint8Array> {
    const bytes = await this.peek(length);
    if (bytes.length < length) throw corrupt("it is cut short");
    this.#drop(length);
    return bytes;
  }

  /** Like `read`, but shorter at the end of the input. */
  async readUpTo(length: number): Promise<Uint8Array> {
    const bytes = await this.peek(length);
    this.#drop(bytes.length);
    return bytes;
  }

  #drop(length: number): void {
    this.#bufferedBytes -= length;
    let [whole, left] = [0, length];
    for (; left > 0 && left >= (this.#buffered[whole] as Uint8Array).length; whole++)
      left -= (this.#buffered[whole] as Uint8Array).length;
    this.#buffered.splice(0, whole);
    if (left > 0) this.#buffered[0] = (this.#buffered[0] as Uint8Array).subarray(left);
  }

  /** Yields the rest of the input. */
  async *rest(): AsyncGenerator<Uint8Array> {
    for (let part = await this.#nextBlock(); part.length > 0; part = await this.#nextBlock()) yield part;
  }

  /** Tells the source that no more will be read. It does not wait, since the source's read may never end. */
  close(): void {
    Promise.resolve(this.#source.return?.()).catch(() => {});
  }
}
