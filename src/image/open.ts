import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import * as check from "../api/check.js";
import type { LongCall } from "../api/common.js";
import type { Image } from "../api/images.js";
import type { VerifyResult } from "../api/repair.js";
import { failure, throwIfAborted } from "../errors.js";
import { type RangeSource, readExactly } from "../objects/pack-reader.js";
import { NodeCodec } from "../platform/codec.js";
import { Gate } from "../platform/gate.js";
import { meter } from "../platform/progress.js";
import { ForestReader } from "../tree/reader.js";
import { blameImage, CHECKSUM_BYTES, notAnImage } from "./container.js";
import { ImageReader } from "./reader.js";

const BLOCK_BYTES = 1024 * 1024;

async function rangesOf(handle: FileHandle): Promise<RangeSource> {
  const stat = await handle.stat();
  if (!stat.isFile()) throw notAnImage("it is not a regular file. A stream or a directory has to be imported");
  return {
    size: stat.size,
    async read(offset, length) {
      const buffer = Buffer.allocUnsafeSlow(length);
      let filled = 0;
      for (let count = -1; count !== 0 && filled < length; filled += count) {
        count = (await handle.read(buffer, filled, length - filled, offset + filled)).bytesRead;
      }
      return new Uint8Array(buffer.buffer, 0, filled);
    },
  };
}

async function matchesChecksum(source: RangeSource, signal: AbortSignal | undefined): Promise<boolean> {
  const end = source.size - CHECKSUM_BYTES;
  const hash = createHash("sha256");
  for (let offset = 0; offset < end; offset += BLOCK_BYTES) {
    throwIfAborted(signal);
    hash.update(await readExactly(source, offset, Math.min(BLOCK_BYTES, end - offset)));
  }
  return hash.digest().equals(await readExactly(source, end, CHECKSUM_BYTES));
}

async function verify(source: RangeSource, options: LongCall): Promise<VerifyResult> {
  check.options(options, check.LONG_CALL);
  // A reader of its own, so that nothing is taken from a cache.
  const reader = await ImageReader.open(source, new NodeCodec());
  const problems = await reader.audit(meter(options, "verify", "bytes"), options.signal);
  if (!(await matchesChecksum(source, options.signal))) {
    problems.push({ snapshot: null, area: null, path: null, message: "the file does not match its checksum" });
  }
  return { ok: problems.length === 0, problems };
}

/** Opens a varve image for reading. It needs no store, writes nothing, and reads only what is asked for. */
export async function openImage(file: string): Promise<Image> {
  check.hostPath(file, "The image's file");
  let handle: FileHandle | undefined;
  try {
    // Without O_NONBLOCK, opening a FIFO would wait for its writer.
    const opened = await open(file, constants.O_RDONLY | constants.O_NONBLOCK);
    handle = opened;
    const source = await rangesOf(opened);
    const reader = await ImageReader.open(source, new NodeCodec());
    const gate = new Gate("image", blameImage);
    return {
      snapshots: new ForestReader(reader, gate),
      base: reader.base,
      verify: (options = {}) => gate.call(() => verify(source, options)),
      close: () => gate.close(() => opened.close()),
    };
  } catch (error) {
    await handle?.close();
    throw failure(error, "open the image", file);
  }
}
