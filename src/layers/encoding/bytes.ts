import { corrupt, tooLarge } from "../../errors.js";

declare const brand: unique symbol;

/** Bytes held one per character, so that they compare in byte order, key a Map and cross threads cheaply. */
export type ByteString = string & { readonly [brand]: "bytes" };

export const NO_BYTES = "" as ByteString;

/** `Function.prototype.apply` accepts a limited number of arguments. */
const APPLY_LIMIT = 8192;

type Latin1 = {
  from(
    memory: ArrayBufferLike,
    offset: number,
    length: number,
  ): { toString(as: "latin1"): string; write(text: string, as: "latin1"): number };
};
/** Node's Buffer, where available, converts a page 15 times as fast. */
const nodeBuffer = (globalThis as { Buffer?: Latin1 }).Buffer;

export function toByteString(bytes: Uint8Array): ByteString {
  if (nodeBuffer && bytes.length > 64)
    return nodeBuffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("latin1") as ByteString;
  let text = "";
  for (let at = 0; at < bytes.length; at += APPLY_LIMIT) {
    const part = bytes.length <= APPLY_LIMIT ? bytes : bytes.subarray(at, at + APPLY_LIMIT);
    text += String.fromCharCode.apply(null, part as unknown as number[]);
  }
  return text as ByteString;
}

export function copyByteString(text: string, into: Uint8Array, offset: number): void {
  if (nodeBuffer && text.length > 128)
    nodeBuffer.from(into.buffer, into.byteOffset + offset, text.length).write(text, "latin1");
  else for (let i = 0; i < text.length; i++) into[offset + i] = text.charCodeAt(i);
}

export function fromByteString(text: string): Uint8Array {
  const bytes = new Uint8Array(text.length);
  copyByteString(text, bytes, 0);
  return bytes;
}

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

export function toHex(text: string): string {
  let hex = "";
  for (let i = 0; i < text.length; i++) hex += HEX[text.charCodeAt(i)];
  return hex;
}

export function fromHex(hex: string): ByteString {
  if (!/^(?:[0-9a-f]{2})*$/.test(hex)) throw corrupt("a value is not hexadecimal");
  const bytes = new Uint8Array(hex.length / 2);
  for (let i = 0; i < bytes.length; i++) bytes[i] = Number.parseInt(hex.slice(2 * i, 2 * i + 2), 16);
  return toByteString(bytes);
}

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The largest magnitude that `int` can encode, since zigzag encoding doubles the value. */
export const MAX_INT = 2 ** 52 - 1;

/** Builds a record from LEB128 integers and byte strings. */
export class ByteWriter {
  #bytes: Uint8Array;
  length = 0;

  constructor(capacity = 256) {
    this.#bytes = new Uint8Array(capacity);
  }

  #reserve(count: number): void {
    if (this.length + count <= this.#bytes.length) return;
    const grown = new Uint8Array(2 * (this.length + count));
    grown.set(this.#bytes);
    this.#bytes = grown;
  }

  uint(value: number): this {
    // The first comparison is a fast path for 32-bit numbers, which nearly all are.
    if (value >>> 0 !== value && !(Number.isSafeInteger(value) && value > 0)) throw tooLarge("A size or a total");
    this.#reserve(8);
    const bytes = this.#bytes;
    let rest = value;
    for (; rest > 0x7fffffff; rest = Math.floor(rest / 128)) bytes[this.length++] = (rest % 128) | 128;
    for (; rest > 127; rest >>>= 7) bytes[this.length++] = rest | 128;
    bytes[this.length++] = rest;
    return this;
  }

  flag(value: boolean): this {
    return this.uint(value ? 1 : 0);
  }

  int(value: number): this {
    if (value < -MAX_INT) throw tooLarge("A time");
    return this.uint(value < 0 ? -2 * value - 1 : 2 * value);
  }

  /** Writes bytes without a length prefix. */
  fixed(text: string): this {
    this.#reserve(text.length);
    copyByteString(text, this.#bytes, this.length);
    this.length += text.length;
    return this;
  }

  /** Writes bytes with a length prefix. */
  sized(text: string): this {
    return this.uint(text.length).fixed(text);
  }

  block(bytes: Uint8Array): this {
    return this.uint(bytes.length).raw(bytes);
  }

  raw(bytes: Uint8Array): this {
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.length);
    this.length += bytes.length;
    return this;
  }

  /** What has been written, valid until the next write. */
  peek(): Uint8Array {
    return this.#bytes.subarray(0, this.length);
  }

  /** Returns a copy of what has been written, and resets the writer. */
  take(): Uint8Array {
    const bytes = this.#bytes.slice(0, this.length);
    this.length = 0;
    return bytes;
  }
}

/** About one page. The window is kept small because a substring keeps its whole parent string in memory. */
const TEXT_BYTES = 4096;

/** Reads what a ByteWriter wrote. The input is untrusted, and malformed bytes throw `CORRUPT_DATA`. */
export class ByteReader {
  readonly #bytes: Uint8Array;
  #at = 0;
  /** A window of the bytes as a string, from `#textAt` on. Slicing it is cheaper than converting each field. */
  #text = NO_BYTES;
  #textAt = 0;

  constructor(bytes: Uint8Array) {
    // A plain view, because `subarray` of a Buffer is several times slower.
    this.#bytes = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get done(): boolean {
    return this.#at === this.#bytes.length;
  }

  uint(max = Number.MAX_SAFE_INTEGER): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 56; scale *= 128) {
      const byte = this.#bytes[this.#at++];
      if (byte === undefined) throw corrupt("a record ends early");
      value += (byte & 127) * scale;
      if (byte > 127) continue;
      // A padded number would give the same content a second digest.
      if (value > max || (byte === 0 && scale > 1)) break;
      return value;
    }
    throw corrupt("a record holds a number out of range");
  }

  flag(): boolean {
    return this.uint(1) === 1;
  }

  int(): number {
    const value = this.uint(2 * MAX_INT);
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  /** Advances by `length`, and returns the previous position. */
  #skip(length: number): number {
    if (length > this.#bytes.length - this.#at) throw corrupt("a record ends early");
    this.#at += length;
    return this.#at - length;
  }

  block(length = this.uint()): Uint8Array {
    return this.#bytes.subarray(this.#skip(length), this.#at);
  }

  fixed(length: number): ByteString {
    const start = this.#skip(length);
    if (this.#at > this.#textAt + this.#text.length) {
      this.#text = toByteString(this.#bytes.subarray(start, start + Math.max(length, TEXT_BYTES)));
      this.#textAt = start;
    }
    return this.#text.slice(start - this.#textAt, this.#at - this.#textAt) as ByteString;
  }

  sized(max?: number): ByteString {
    return this.fixed(this.uint(max));
  }
}
