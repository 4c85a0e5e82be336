import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import * as check from "../../api/check.js";
import type { LongCall } from "../../api/common.js";
import type { Image, OpenImageOptions } from "../../api/images.js";
import type { VerifyResult } from "../../api/repair.js";
import { failure, unlessDamage } from "../../errors.js";
import type { RangeSource } from "../../layers/packs/pack-reader.js";
import { NodeCodec } from "../../platform/codec.js";
import { publishCalls } from "../../platform/diagnostics.js";
import { Gate } from "../../platform/gate.js";
import { meter } from "../../platform/progress.js";
import { GraphReader } from "../../tree/reader.js";
import { keyText } from "../encryption/key.js";
import { NODE_CIPHERS } from "../encryption/node-ciphers.js";
import { asImageError, asInputError, notAnImage } from "../errors.js";
import { decryptedRanges } from "./decrypt.js";
import { ImageReader } from "./reader.js";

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

async function verify(source: RangeSource, options: LongCall): Promise<VerifyResult> {
  check.options(options, check.LONG_CALL);
  const reader = await ImageReader.open(source, new NodeCodec());
  return reader.verify(createHash("sha256"), meter(options, "verify", "bytes"), options.signal);
}

/**
 * The plain bytes of an image file, for the inspector's server, which then need not give the key to a page. A read
 * of damaged bytes comes back short.
 */
export async function plainRanges(handle: FileHandle, key: string): Promise<RangeSource> {
  const source = await decryptedRanges(await rangesOf(handle), key, NODE_CIPHERS).catch(asInputError);
  const read: RangeSource["read"] = async (offset, length) =>
    (await source().read(offset, length).catch(unlessDamage)) ?? new Uint8Array(0);
  return { size: source().size, read };
}

/** Opens a varve image for reading. It needs no store, writes nothing, and reads only what is asked for. */
export async function openImage(file: string, options: OpenImageOptions = {}): Promise<Image> {
  check.pathOnHost(file, "file");
  check.options(options, { key: keyText });
  let handle: FileHandle | undefined;
  try {
    // Without O_NONBLOCK, opening a FIFO would wait for its writer.
    const opened = await open(file, constants.O_RDONLY | constants.O_NONBLOCK);
    handle = opened;
    const source = await decryptedRanges(await rangesOf(opened), options.key, NODE_CIPHERS).catch(asInputError);
    const reader = await ImageReader.open(source(), new NodeCodec());
    const gate = new Gate("image", asImageError);
    const image: Image = {
      snapshots: publishCalls("image.snapshots", new GraphReader(reader, gate)),
      base: reader.base,
      verify: (call = {}) => gate.call(() => verify(source(), call)),
      close: () => gate.close(() => opened.close()),
      [Symbol.asyncDispose]: () => image.close(),
    };
    return publishCalls("image", image);
  } catch (error) {
    await handle?.close();
    throw failure(error, "open the image", file);
  }
}
