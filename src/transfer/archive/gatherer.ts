const GATHERED_BYTES = 256 * 1024;

/** Joins the small parts of an archive, since compressors and sockets work best on large blocks. */
export class Gatherer {
  /** The length of all that has been added. */
  position = 0;
  #parts: Uint8Array[] = [];
  #length = 0;

  get isFull(): boolean {
    return this.#length >= GATHERED_BYTES;
  }

  add(part: Uint8Array): void {
    this.#parts.push(part);
    this.#length += part.length;
    this.position += part.length;
  }

  take(): Uint8Array {
    const block = new Uint8Array(this.#length);
    let at = 0;
    for (const part of this.#parts) {
      block.set(part, at);
      at += part.length;
    }
    [this.#parts, this.#length] = [[], 0];
    return block;
  }
}
