import { corrupt, failure, invalid, throwIfAborted } from "../errors.js";

/** A stream of bytes that is read by length, and can be looked into first. */
export class Input {
  readonly #source: AsyncIterator<Uint8Array>;
  readonly #signal: AbortSignal | undefined;
  readonly #onArrival: ((bytes: number) => void) | undefined;
  readonly #held: Uint8Array[] = [];
  #heldBytes = 0;

  constructor(source: AsyncIterable<Uint8Array>, signal?: AbortSignal, onArrival?: (bytes: number) => void) {
    this.#onArrival = onArrival;
    this.#source = source[Symbol.asyncIterator]();
    this.#signal = signal;
  }

  /** A sender that has stalled must not keep a cancelled call waiting. */
  #next(): Promise<IteratorResult<Uint8Array> | undefined> {
    const signal = this.#signal;
    throwIfAborted(signal);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => resolve(undefined);
      signal?.addEventListener("abort", giveUp);
      Promise.resolve(this.#source.next())
        .then(resolve, (error) => reject(failure(error, "read the input")))
        .finally(() => signal?.removeEventListener("abort", giveUp));
    });
  }

  async #fill(length: number): Promise<void> {
    while (this.#heldBytes < length) {
      const step = await this.#next();
      throwIfAborted(this.#signal);
      if (!step || step.done) return;
      if (!ArrayBuffer.isView(step.value)) throw invalid("The input stream must give bytes, not text or objects.");
      if (step.value.length > 0) this.#held.push(step.value);
      this.#heldBytes += step.value.length;
      this.#onArrival?.(step.value.length);
    }
  }

  /** A copy of the next bytes, which stay to be read. It is shorter than `length` only at the end. */
  async peek(length: number): Promise<Uint8Array> {
    await this.#fill(length);
    const bytes = new Uint8Array(Math.min(length, this.#heldBytes));
    for (let filled = 0, index = 0; filled < bytes.length; index++) {
      const part = (this.#held[index] as Uint8Array).subarray(0, bytes.length - filled);
      bytes.set(part, filled);
      filled += part.length;
    }
    return bytes;
  }

  /** The next bytes, as they come and without a copy. Empty only at the end. */
  async #some(): Promise<Uint8Array> {
    await this.#fill(1);
    const part = this.#held[0] ?? new Uint8Array(0);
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

  #drop(length: number): void {
    this.#heldBytes -= length;
    let [whole, left] = [0, length];
    for (; left > 0 && left >= (this.#held[whole] as Uint8Array).length; whole++)
      left -= (this.#held[whole] as Uint8Array).length;
    this.#held.splice(0, whole);
    if (left > 0) this.#held[0] = (this.#held[0] as Uint8Array).subarray(left);
  }

  /** All that is left. */
  async *rest(): AsyncGenerator<Uint8Array> {
    for (let part = await this.#some(); part.length > 0; part = await this.#some()) yield part;
  }

  /** Tells the source that no more will be read. It does not wait, since the source may be in a read that never ends. */
  close(): void {
    Promise.resolve(this.#source.return?.()).catch(() => {});
  }
}
