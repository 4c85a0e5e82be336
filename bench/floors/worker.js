/** A floor's thread. A frame is a list of pieces of files, which are compressed together. */
import { hash } from "node:crypto";
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import { parentPort, threadId, workerData } from "node:worker_threads";

const { CCtx, CParameter, DCtx } = createRequire(import.meta.url)("zstd-napi/binding.js");

const PACK_BYTES = 16 << 20;
const { tree, store, frameBytes } = workerData;
const plain = Buffer.allocUnsafeSlow(frameBytes);
const packed = Buffer.allocUnsafeSlow(2 * frameBytes);
const [compressor, decompressor] = [new CCtx(), new DCtx()];
compressor.setParameter(CParameter.compressionLevel, 3);

const syncs = [];
let pack;

function readFully(path, buffer, position) {
  const fd = fs.openSync(path, "r");
  if (fs.readSync(fd, buffer, 0, buffer.length, position) !== buffer.length)
    throw new Error(`${path} is cut short.`);
  fs.closeSync(fd);
  return buffer;
}

function writeFully(fd, bytes, position) {
  if (fs.writeSync(fd, bytes, 0, bytes.length, position) !== bytes.length) throw new Error("A write fell short.");
}

/** The sync runs beside the next pack's work. */
function endPack() {
  if (pack) syncs.push(promisify(fs.fsync)(pack.fd));
  pack = undefined;
}

function append(bytes) {
  if (!pack) {
    const name = `${threadId}-${syncs.length}.pack`;
    pack = { name, fd: fs.openSync(`${store}/${name}`, "wx"), size: 0 };
  }
  const place = { pack: pack.name, start: pack.size, size: bytes.length };
  writeFully(pack.fd, bytes, pack.size);
  pack.size += bytes.length;
  if (pack.size >= PACK_BYTES) endPack();
  return place;
}

function saveFrame({ pieces }) {
  let used = 0;
  const hashes = pieces.map(({ path, at, length }) => {
    used += length;
    return hash("sha256", readFully(tree + path, plain.subarray(used - length, used), at), "base64");
  });
  return { hashes, ...append(packed.subarray(0, compressor.compress2(packed, plain.subarray(0, used)))) };
}

function restoreFrame({ pack, start, size, pieces }) {
  decompressor.decompress(plain, readFully(`${store}/${pack}`, packed.subarray(0, size), start));
  let used = 0;
  for (const { path, mode, mtime, at, length, hash: expected } of pieces) {
    const bytes = plain.subarray(used, used + length);
    used += length;
    if (hash("sha256", bytes, "base64") !== expected) throw new Error(`${path} has another hash.`);
    // A file of several pieces stays writable until all are there.
    const fd = fs.openSync(tree + path, fs.constants.O_WRONLY | fs.constants.O_CREAT, mode ?? 0o600);
    writeFully(fd, bytes, at);
    if (mode !== null) fs.futimesSync(fd, mtime, mtime);
    fs.closeSync(fd);
  }
}

const TASKS = {
  save: (frames) => frames.map(saveFrame),
  restore: (frames) => frames.map(restoreFrame),
  finish() {
    endPack();
    return Promise.all(syncs);
  },
};

parentPort.on("message", async ({ task, input }) => parentPort.postMessage(await TASKS[task](input)));
