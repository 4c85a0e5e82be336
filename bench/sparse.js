/** Makes and compares sparse files, without ever reading their holes. */
import { randomBytes, randomInt } from "node:crypto";
import * as fs from "node:fs";
import { dataRanges } from "./libc.js";
import { KiB, MiB } from "./results.js";

const BLOCK_BYTES = 4 * KiB;
const EXTENT_BYTES = 256 * KiB;

/** Writes the same noise to both: end to end in `dense`, and in `sparse` as extents that are strewn over `size`. */
export function writeTwins({ sparse, dense }, size, dataBytes) {
  const [strewn, packed] = [sparse, dense].map((path) => fs.openSync(path, "w"));
  const extents = dataBytes / EXTENT_BYTES;
  const slotBlocks = Math.floor(size / extents / BLOCK_BYTES);
  for (let i = 0; i < extents; i++) {
    const bytes = randomBytes(EXTENT_BYTES);
    const block = i * slotBlocks + randomInt(slotBlocks - EXTENT_BYTES / BLOCK_BYTES);
    fs.writeSync(strewn, bytes, 0, bytes.length, block * BLOCK_BYTES);
    fs.writeFileSync(packed, bytes);
  }
  fs.ftruncateSync(strewn, size);
  for (const fd of [strewn, packed]) fs.closeSync(fd);
}

function* piecesOf(fd) {
  for (const [start, end] of dataRanges(fd)) {
    for (let at = start; at < end; at += MiB) yield [at, Math.min(MiB, end - at)];
  }
}

function read(fd, [at, length], buffer) {
  return buffer.subarray(0, fs.readSync(fd, buffer, 0, length, at));
}

/** Brings a file's data into the cache. */
export function warmData(path) {
  const [fd, buffer] = [fs.openSync(path, "r"), Buffer.alloc(MiB)];
  for (const piece of piecesOf(fd)) read(fd, piece, buffer);
  fs.closeSync(fd);
}

/** Two files of one length are equal if they agree wherever either has data. */
export function verifySparse(path, original) {
  const files = [path, original].map((each) => ({ fd: fs.openSync(each, "r"), buffer: Buffer.alloc(MiB) }));
  try {
    const [size, wanted] = files.map(({ fd }) => fs.fstatSync(fd).size);
    if (size !== wanted) throw new Error(`varve restored ${size} bytes of an image of ${wanted}.`);
    for (const piece of files.flatMap(({ fd }) => [...piecesOf(fd)])) {
      const [got, want] = files.map(({ fd, buffer }) => read(fd, piece, buffer));
      if (!got.equals(want)) throw new Error(`varve restored other bytes of an image, from ${piece[0]} on.`);
    }
  } finally {
    for (const { fd } of files) fs.closeSync(fd);
  }
}
