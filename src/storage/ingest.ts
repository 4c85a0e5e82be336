/** Stores the chunks that the addon reads: it finds out which are new, has those compressed, and writes the frames. */
import { ByteReader, ByteWriter } from "../encoding/bytes.js";
import type { SealedFrame } from "../objects/frame.js";
import { HASH_BYTES, type Hash } from "../objects/object.js";
import type { JobBuffers } from "../platform/buffers.js";
import { EFFORTS, type Effort } from "../platform/codec.js";
import { Claims } from "./claims.js";
import { reuseCheck } from "./reuse.js";
import type { Storage } from "./storage.js";
import type { WriteSession } from "./write-session.js";

function readFrame(answer: ByteReader, memory: Uint8Array): SealedFrame {
  const [offset, length, seal, contents] = [answer.uint(), answer.uint(), answer.fixed(HASH_BYTES), answer.block()];
  const sizesAt = (contents.length / (HASH_BYTES + 4)) * HASH_BYTES;
  return {
    bytes: memory.subarray(offset, offset + length),
    hashes: contents.slice(0, sizesAt),
    sizes: new Uint32Array(contents.slice(sizesAt).buffer),
    seal: seal as Hash,
  };
}

export class Ingest {
  readonly #storage: Storage;
  readonly #session: WriteSession | undefined;
  readonly #claims: Claims;
  readonly #storing = new Set<Promise<void>>();
  #failure: { error: unknown } | undefined;

  private constructor(storage: Storage, session: WriteSession | undefined, expectedChunks: number) {
    this.#storage = storage;
    this.#session = session;
    this.#claims = new Claims(Claims.allocate(session ? expectedChunks : 0));
  }

  /** Lends one to `work`, and waits until all that it has read is in the session. Without one, it only hashes. */
  static async run(
    storage: Storage,
    session: WriteSession | undefined,
    expectedChunks: number,
    work: (ingest: Ingest) => Promise<void>,
  ): Promise<void> {
    const ingest = new Ingest(storage, session, expectedChunks);
    try {
      await work(ingest);
    } finally {
      await Promise.all(ingest.#storing);
      storage.buffers.trim();
    }
    if (ingest.#failure) throw ingest.#failure.error;
  }

  /**
   * Has `read` run a job that fills a memory with up to `bytes`, and returns the rest of its answer while the chunks are
   * still being stored.
   */
  async add(bytes: number, effort: Effort, read: (memory: Uint8Array) => Promise<ByteReader>): Promise<ByteReader> {
    const buffers = await this.#storage.buffers.take(bytes);
    let answer: ByteReader;
    try {
      if (this.#failure) throw this.#failure.error;
      answer = await read(buffers.raw);
    } catch (error) {
      buffers.release();
      throw error;
    }
    const storing: Promise<void> = this.#store(answer.block(), buffers, effort)
      .catch((error) => {
        this.#failure ??= { error };
      })
      .finally(() => {
        buffers.release();
        this.#storing.delete(storing);
      });
    this.#storing.add(storing);
    return answer;
  }

  async #store(chunks: Uint8Array, { raw, packed }: JobBuffers, effort: Effort): Promise<void> {
    const { batches, catalog, context } = this.#storage;
    if (!this.#session) return;
    const request = new ByteWriter(2 * chunks.length);
    for (const parameter of EFFORTS[effort]) request.uint(parameter);
    request.block(chunks);
    let hasNew = false;
    catalog.sql.read(() => {
      const isReusable = reuseCheck(context);
      for (const table = new ByteReader(chunks); !table.done; table.uint(), table.uint()) {
        const hash = table.fixed(HASH_BYTES) as Hash;
        const isNew = this.#claims.claim(hash) && !isReusable(hash);
        request.flag(isNew);
        hasNew ||= isNew;
      }
    });
    if (!hasNew) return;
    const answer = await batches.run("packChunks", [request.peek(), raw, packed]);
    const frames: SealedFrame[] = [];
    while (!answer.done) frames.push(readFrame(answer, packed));
    await this.#session.add(frames);
  }
}
