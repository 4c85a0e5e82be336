/**
 * Content-defined chunking. Every constant here is part of the format: digests depend on where the cuts fall.
 *
 * Chunks average 96 KiB. The long minimum means that most files are one chunk and are never scanned for a cut,
 * and that only a third of the bytes of a large file are.
 */
const MIN_CHUNK = 64 * 1024;
export const MAX_CHUNK = 256 * 1024;
const CUT_SHIFT = 32 - 15;
/** The rolling hash forgets a byte after this many shifts. */
const WINDOW = 32;

/** The smallest hole that a filesystem makes. Runs are found by content, so a hole and written zeros hash alike. */
export const MIN_ZERO_RUN = 4096;

/** What decides one cut: a whole chunk, and a run of zeros that starts at its last byte. */
const LOOKAHEAD = MAX_CHUNK + MIN_ZERO_RUN;

/** The 32-bit finaliser of MurmurHash3. */
export function mix32(value: number): number {
  let mixed = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}

const GEAR = Int32Array.from({ length: 256 }, (_, byte) => mix32(byte + 1));

function endOfZeros(data: Uint8Array, start: number, end: number): number {
  let at = start;
  const nearby = Math.min(end, start + 64);
  while (at < nearby && data[at] === 0) at++;
  if (at < start + 64) return at;
  const words = new DataView(data.buffer, data.byteOffset, data.length);
  while (at + 8 <= end && (words.getInt32(at, true) | words.getInt32(at + 4, true)) === 0) at += 8;
  while (at < end && data[at] === 0) at++;
  return at;
}

/** Where the first long run of zeros starts, or `end`. Any such run covers one of the probed bytes. */
function startOfZeroRun(data: Uint8Array, start: number, end: number): number {
  for (let probe = start + MIN_ZERO_RUN - 1; probe < end; probe += MIN_ZERO_RUN) {
    if (data[probe] !== 0) continue;
    let first = probe;
    while (first > start && data[first - 1] === 0) first--;
    const needed = first + MIN_ZERO_RUN;
    if (needed <= end && endOfZeros(data, probe, needed) === needed) return first;
  }
  return end;
}

const roll = (hash: number, byte: number): number => ((hash << 1) + (GEAR[byte] as number)) | 0;
const isCut = (hash: number): boolean => hash >>> CUT_SHIFT === 0;

function hashBefore(data: Uint8Array, end: number): number {
  let hash = 0;
  for (let at = end - WINDOW; at < end; at++) hash = roll(hash, data[at] as number);
  return hash;
}

/**
 * Passes the words that have no cut in them: four bytes to a load is 40% faster. V8 compiles it during its first call,
 * and would throw that away for any code after the loop.
 */
function skipWords(data: Uint8Array, start: number, end: number): number {
  const words = new DataView(data.buffer, data.byteOffset, data.length);
  let at = start;
  for (let hash = hashBefore(data, at); at + 4 <= end; at += 4) {
    const word = words.getInt32(at, true);
    const first = roll(hash, word & 255);
    const second = roll(first, (word >>> 8) & 255);
    const third = roll(second, (word >>> 16) & 255);
    if (isCut(hash) || isCut(first) || isCut(second) || isCut(third)) break;
    hash = roll(third, word >>> 24);
  }
  return at;
}

function gearCut(data: Uint8Array, start: number, end: number): number {
  const earliest = start + MIN_CHUNK;
  if (end <= earliest) return end;
  let at = skipWords(data, earliest, end);
  for (let hash = hashBefore(data, at); at < end && !isCut(hash); at++) hash = roll(hash, data[at] as number);
  return at;
}

/** Whether a whole file is sure to be one chunk, as most are. It spares those the Chunker. */
export function isOneChunk(file: Uint8Array): boolean {
  return file.length > 0 && file.length <= MIN_CHUNK && startOfZeroRun(file, 0, file.length) === file.length;
}

export interface ChunkHandler {
  chunk(bytes: Uint8Array): void;
  /** One run may come in several calls. */
  zeros(length: number): void;
}

/** Cuts a file that arrives in pieces. The cuts do not depend on where the pieces end. */
export class Chunker {
  /** Whether the bytes so far end inside a run of zeros: all the state there is. */
  inZeros: boolean;

  constructor(inZeros = false) {
    this.inZeros = inZeros;
  }

  /** Returns how many bytes it used. Unless `last`, the rest must be offered again, with what follows them. */
  feed(data: Uint8Array, last: boolean, handler: ChunkHandler): number {
    let at = 0;
    while (at < data.length) {
      const zerosEnd = endOfZeros(data, at, data.length);
      if (zerosEnd - at >= (this.inZeros ? 1 : MIN_ZERO_RUN)) {
        handler.zeros(zerosEnd - at);
        this.inZeros = true;
        at = zerosEnd;
        continue;
      }
      this.inZeros = false;
      if (!last && data.length - at < LOOKAHEAD) break;
      const run = startOfZeroRun(data, at, Math.min(data.length, at + LOOKAHEAD));
      const cut = gearCut(data, at, Math.min(run, at + MAX_CHUNK));
      handler.chunk(data.subarray(at, cut));
      at = cut;
    }
    return at;
  }
}
