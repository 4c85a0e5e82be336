/** Random access to a zip. Its modes and types are in the directory at its end, so it cannot be read as a stream. */
import { open } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { LRUCache } from "lru-cache";
import type { ImportOptions, ImportResult } from "../../../api/images.js";
import { corrupt, failure, throwIfAborted } from "../../../errors.js";
import type { Path } from "../../../layers/encoding/paths.js";
import { EMPTY_CONTENT, fileEntry, PLAIN_DIRECTORY } from "../../../layers/entry.js";
import { meter } from "../../../platform/progress.js";
import type { Storage } from "../../../store/storage.js";
import type { Input } from "../../input.js";
import { checkLimits } from "../../limits.js";
import type { OpenMember } from "../member.js";
import { filesInArchive, find } from "../oci/layout.js";
import { SnapshotChain } from "../snapshots.js";

const BLOCK_BYTES = 256 * 1024;
const CACHED_BLOCKS = 16;
/** A stream may be this much longer than `maxBytes`, which is room for the headers of a million members. */
const MAX_HEADER_BYTES = 256 * 1024 * 1024;

export class ZipSource {
  readonly size: number;
  readonly #load: (index: number) => Promise<Uint8Array>;
  readonly #signal: AbortSignal | undefined;
  readonly #advance: (bytes: number) => void;
  readonly #cache = new LRUCache<number, Uint8Array>({ max: CACHED_BLOCKS });

  constructor(size: number, options: ImportOptions, load: (index: number) => Promise<Uint8Array>) {
    this.size = size;
    this.#load = load;
    this.#signal = options.signal;
    this.#advance = meter(options, "read", "bytes", size);
  }

  /** The caller must not change the blocks. */
  async *blocks(start: number, length: number): AsyncGenerator<Uint8Array> {
    const end = start + length;
    if (end > this.size) throw corrupt("its zip directory points beyond its end");
    for (let at = start; at < end; ) {
      const index = Math.floor(at / BLOCK_BYTES);
      const block = this.#cache.get(index) ?? (await this.#fetch(index));
      const part = block.subarray(at - index * BLOCK_BYTES, end - index * BLOCK_BYTES);
      if (part.length === 0) throw corrupt("it is cut short");
      at += part.length;
      yield part;
    }
  }

  async read(start: number, length: number): Promise<Buffer> {
    const parts: Uint8Array[] = [];
    for await (const part of this.blocks(start, length)) parts.push(part);
    return Buffer.concat(parts);
  }

  async #fetch(index: number): Promise<Uint8Array> {
    throwIfAborted(this.#signal);
    const block = await this.#load(index);
    this.#cache.set(index, block);
    this.#advance(block.length);
    return block;
  }
}

type Work = (source: ZipSource) => Promise<ImportResult>;

export async function withFile(path: string, options: ImportOptions, work: Work): Promise<ImportResult> {
  const unreadable = (error: unknown): never => {
    throw failure(error, "read", path);
  };
  const handle = await open(path).catch(unreadable);
  async function load(index: number): Promise<Uint8Array> {
    const block = Buffer.allocUnsafe(BLOCK_BYTES);
    const { bytesRead } = await handle.read(block, 0, BLOCK_BYTES, index * BLOCK_BYTES).catch(unreadable);
    return block.subarray(0, bytesRead);
  }
  try {
    return await work(new ZipSource((await handle.stat()).size, options, load));
  } finally {
    await handle.close();
  }
}

/**
 * Keeps the stream in packs that are never committed, with a file for each block. So the quota bounds it, and gc
 * deletes it after a crash.
 */
export function withStream(
  storage: Storage,
  input: Input,
  options: ImportOptions,
  work: Work,
): Promise<ImportResult> {
  let size = 0;
  async function* blocks(): AsyncGenerator<OpenMember> {
    for (let index = 0; ; index++) {
      const { length } = await input.peek(BLOCK_BYTES);
      if (length === 0) return;
      size += length;
      checkLimits({ entries: 0, bytes: size - MAX_HEADER_BYTES }, options);
      const path = String(index) as Path;
      yield { path, entry: fileEntry(path, PLAIN_DIRECTORY, { ...EMPTY_CONTENT, size: length }), data: input };
    }
  }
  return SnapshotChain.run(storage, { signal: options.signal }, async (chain) => {
    await chain.ingest.run(blocks(), (member) => chain.files.put(member));
    const files = filesInArchive(chain.files, () => chain.ingest.readBack());
    return work(new ZipSource(size, options, async (index) => buffer((await find(files, String(index))).blocks)));
  });
}
