import type { Transform } from "node:stream";
import { createGunzip, createGzip, createInflateRaw, type Zlib } from "node:zlib";
import { corrupt, VarveError } from "../errors.js";
import { native, type StreamStep } from "./native.js";
import type { TimeSlice } from "./time-slice.js";

export type Blocks = AsyncIterable<Uint8Array>;

const OUTPUT_BYTES = 256 * 1024;
/**
 * Limits memory: zlib may inflate a whole write before any output is read, and deflate expands up to a
 * thousandfold.
 */
const INFLATE_BYTES = 64 * 1024;
/** 128 MiB, the largest window that the zstd command accepts by default. */
const MAX_WINDOW_LOG = 27;

export function isZeros(bytes: Uint8Array): boolean {
  return bytes.length === 0 || (bytes[0] === 0 && Buffer.compare(bytes.subarray(1), bytes.subarray(0, -1)) === 0);
}

async function* slices(source: Blocks, max: number): AsyncGenerator<Uint8Array> {
  for await (const block of source)
    for (let at = 0; at < block.length; at += max) yield block.subarray(at, at + max);
}

function checkPadding(bytes: Uint8Array): void {
  if (!isZeros(bytes)) throw corrupt("it has bytes after its end");
}

/**
 * zlib works on one block, on a thread of its own, while the source makes the next. `onRest` gets the bytes after
 * the end of the compressed data, which zlib would silently drop.
 */
async function* throughZlib(
  stream: Transform & Zlib,
  source: Blocks,
  onRest: (bytes: Uint8Array) => void = () => {},
): AsyncGenerator<Uint8Array> {
  let wake = (): void => {};
  let busy = false;
  for (const event of ["readable", "end", "error"]) stream.on(event, () => wake());

  async function* outputUntil(isDone: () => boolean): AsyncGenerator<Uint8Array> {
    for (;;) {
      if (stream.errored)
        throw corrupt(`its compressed data is broken (${stream.errored.message})`, {}, stream.errored);
      const output: Uint8Array | null = stream.read();
      if (output) yield output;
      else if (isDone()) return;
      else await new Promise<void>((resolve) => (wake = resolve));
    }
  }

  let given = 0;
  let last: Uint8Array = new Uint8Array(0);
  async function* finishBlock(): AsyncGenerator<Uint8Array> {
    yield* outputUntil(() => !busy);
    if (given > stream.bytesWritten) onRest(last.subarray(stream.bytesWritten - given));
  }

  try {
    for await (const block of source) {
      yield* finishBlock();
      const hasEnded = given > stream.bytesWritten;
      [given, last] = [given + block.length, block];
      if (hasEnded) continue;
      busy = true;
      stream.write(block, () => {
        busy = false;
        wake();
      });
    }
    yield* finishBlock();
    stream.end();
    yield* outputUntil(() => stream.readableEnded);
  } finally {
    stream.destroy();
  }
}

export function gzip(source: Blocks): Blocks {
  return throughZlib(createGzip({ chunkSize: OUTPUT_BYTES }), source);
}

export function gunzip(source: Blocks): Blocks {
  return throughZlib(createGunzip({ chunkSize: OUTPUT_BYTES }), slices(source, INFLATE_BYTES), checkPadding);
}

export function inflate(source: Blocks): Blocks {
  return throughZlib(createInflateRaw({ chunkSize: OUTPUT_BYTES }), slices(source, INFLATE_BYTES));
}

export async function* zstd(source: Blocks, timeSlice: TimeSlice): AsyncGenerator<Uint8Array> {
  const stream = native().createCompressor();
  const output = new Uint8Array(OUTPUT_BYTES);

  async function* push(block: Uint8Array, isLast: boolean): AsyncGenerator<Uint8Array> {
    for (let rest = block, more = true; more; ) {
      await timeSlice.yieldIfOver();
      const [unflushed, produced, consumed] = native().compressStep(stream, output, rest, isLast);
      if (produced > 0) yield output.slice(0, produced);
      rest = rest.subarray(consumed);
      more = isLast ? unflushed > 0 : rest.length > 0;
    }
  }

  for await (const block of slices(source, OUTPUT_BYTES)) yield* push(block, false);
  yield* push(new Uint8Array(0), true);
}

function zstdFailure(error: unknown): VarveError {
  const { message } = error as Error;
  if (!message.includes("too much memory")) return corrupt(`its zstd data is broken (${message})`, {}, error);
  const advice = `The input needs a zstd window of more than 128 MiB. Unpack it with "zstd -d --long=31" first.`;
  return new VarveError("LIMIT_EXCEEDED", advice, { limit: "window", max: 2 ** MAX_WINDOW_LOG }, { cause: error });
}

/**
 * Decompresses any number of zstd frames, and ignores the trailing zeros with which bsdtar pads its last record.
 */
export async function* unzstd(source: Blocks, timeSlice: TimeSlice): AsyncGenerator<Uint8Array> {
  const stream = native().createDecompressor(MAX_WINDOW_LOG);
  const output = new Uint8Array(OUTPUT_BYTES);
  let [inFrame, inPadding] = [false, false];
  for await (let rest of slices(source, OUTPUT_BYTES)) {
    for (let full = false; rest.length > 0 || (full && inFrame); ) {
      await timeSlice.yieldIfOver();
      inPadding ||= !inFrame && rest[0] === 0;
      if (inPadding) {
        checkPadding(rest);
        break;
      }
      let step: StreamStep;
      try {
        step = native().decompressStep(stream, output, rest);
      } catch (error) {
        throw zstdFailure(error);
      }
      const [wanted, produced, consumed] = step;
      [inFrame, full, rest] = [wanted > 0, produced === output.length, rest.subarray(consumed)];
      if (produced > 0) yield output.slice(0, produced);
    }
  }
  if (inFrame) throw corrupt("it is cut short");
}
