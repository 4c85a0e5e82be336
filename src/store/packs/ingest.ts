/**
 * All file content enters the store here, whether from a directory, an archive or memory:
 *
 *   1. an addon job cuts the content into chunks, and hashes them
 *   2. this module finds the chunks that the store lacks
 *   3. a second job compresses those chunks into frames, which go to the write session
 */

import type { ContentBuilder, Extent } from "../../layers/content.js";
import { ByteReader, ByteWriter } from "../../layers/encoding/bytes.js";
import type { EncodedFrame } from "../../layers/packs/frame.js";
import type { Hash } from "../../layers/packs/object.js";
import { HASH_BYTES } from "../../layers/packs/object.js";
import type { JobBuffers } from "../../platform/buffers.js";
import { JOB_BUFFER_BYTES } from "../../platform/buffers.js";
import type { Effort } from "../../platform/codec.js";
import { EFFORTS } from "../../platform/codec.js";
import type { Storage } from "../storage.js";
import { RecentHashes } from "./recent-hashes.js";
import { reuseCheck } from "./reuse.js";
import type { WriteSession } from "./write-session.js";

/** Half of a job's buffer, which leaves room for the bytes after the previous segment's last cut. */
const SEGMENT_BYTES = JOB_BUFFER_BYTES / 2;
/** For a store without threads: as much as can be processed in about one time slice. */
const INLINE_SEGMENT_BYTES = 1024 * 1024;

/** Some or all of a file. `inZeros` is the chunker's state at its start. */
interface Segment {
  bytes: Uint8Array;
  inZeros: boolean;
  isLast: boolean;
}

interface CutSegment {
  /** How many of its bytes lie before the last cut. */
  used: number;
  inZeros: boolean;
  extents: Extent[];
}

export function readExtents(answer: ByteReader): Extent[] {
  return Array.from({ length: answer.uint() }, () => ({ length: answer.uint(), hash: answer.sized() as Hash }));
}

function readFrame(answer: ByteReader, memory: Uint8Array): EncodedFrame {
  const [offset, length, checksum, contents] = [
    answer.uint(),
    answer.uint(),
    answer.fixed(HASH_BYTES),
    answer.block(),
  ];
  const sizesAt = (contents.length / (HASH_BYTES + 4)) * HASH_BYTES;
  return {
    bytes: memory.subarray(offset, offset + length),
    hashes: contents.slice(0, sizesAt),
    sizes: new Uint32Array(contents.slice(sizesAt).buffer),
    checksum: checksum as Hash,
  };
}

export class Ingest {
  /** The most bytes to pass to one call of `addFiles`, not counting its last file. */
  readonly segmentBytes: number;
  readonly #storage: Storage;
  readonly #session: WriteSession | undefined;
  readonly #stored: RecentHashes;
  readonly #storing = new Set<Promise<void>>();
  #failure: { error: unknown } | undefined;

  private constructor(storage: Storage, session: WriteSession | undefined, stored: RecentHashes) {
    this.segmentBytes = storage.nativeJobs.threads > 0 ? SEGMENT_BYTES : INLINE_SEGMENT_BYTES;
    this.#storage = storage;
    this.#session = session;
    this.#stored = stored;
  }

  /**
   * Calls `work` with an Ingest, and waits until all content has reached the session. Without a session, content is
   * only hashed. `stored` must not be reused after a failure.
   */
  static async run(
    storage: Storage,
    session: WriteSession | undefined,
    work: (ingest: Ingest) => Promise<void>,
    stored = new RecentHashes(),
  ): Promise<void> {
    const ingest = new Ingest(storage, session, stored);
    try {
      await work(ingest);
    } finally {
      await Promise.all(ingest.#storing);
      storage.buffers.trim();
    }
    if (ingest.#failure) throw ingest.#failure.error;
  }

  /** Adds whole files of at most `segmentBytes` each, and returns the extents of each file. */
  async addFiles(files: readonly Uint8Array[]): Promise<Extent[][]> {
    const segments = files.map((bytes) => ({ bytes, inZeros: false, isLast: true }));
    return (await this.#cut(segments, "usual")).map(({ extents }) => extents);
  }

  /** Adds a file of any size. Each call of `read` returns the file's next bytes. */
  async addStream(
    size: number,
    read: (length: number) => Uint8Array | Promise<Uint8Array>,
    content: ContentBuilder,
  ): Promise<void> {
    let [rest, inZeros]: [Uint8Array, boolean] = [new Uint8Array(0), false];
    for (let left = size; left > 0; ) {
      const next = await read(Math.min(left, this.segmentBytes));
      left -= next.length;
      const bytes = rest.length > 0 ? Buffer.concat([rest, next]) : next;
      const effort = size > SEGMENT_BYTES ? "quick" : "usual";
      const [cut] = (await this.#cut([{ bytes, inZeros, isLast: left === 0 }], effort)) as [CutSegment];
      [rest, inZeros] = [bytes.subarray(cut.used), cut.inZeros];
      await content.add(cut.extents);
    }
  }

  async #cut(segments: readonly Segment[], effort: Effort): Promise<CutSegment[]> {
    const length = segments.reduce((sum, { bytes }) => sum + bytes.length, 0);
    const answer = await this.addFromJob(length, effort, (memory) => {
      const request = new ByteWriter();
      let at = 0;
      for (const { bytes, inZeros, isLast } of segments) {
        memory.set(bytes, at);
        at += bytes.length;
        request.uint(bytes.length).flag(inZeros).flag(isLast);
      }
      return this.#storage.nativeJobs.run("cutBytes", [request.peek(), memory]);
    });
    return segments.map(() => ({ used: answer.uint(), inZeros: answer.flag(), extents: readExtents(answer) }));
  }

  /**
   * `job` fills a buffer with up to `bytes` bytes, and its answer starts with a table of the chunks. This returns
   * the rest of the answer while the chunks are still being stored.
   */
  async addFromJob(
    bytes: number,
    effort: Effort,
    job: (memory: Uint8Array) => Promise<ByteReader>,
  ): Promise<ByteReader> {
    const buffers = await this.#storage.buffers.take(bytes);
    let answer: ByteReader;
    try {
      if (this.#failure) throw this.#failure.error;
      answer = await job(buffers.raw);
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
    const { nativeJobs, catalog, context } = this.#storage;
    if (!this.#session) return;
    const request = new ByteWriter(2 * chunks.length);
    for (const parameter of EFFORTS[effort]) request.uint(parameter);
    request.block(chunks);
    let hasNew = false;
    catalog.sql.read(() => {
      const isReusable = reuseCheck(context);
      for (const table = new ByteReader(chunks); !table.done; table.uint(), table.uint()) {
        const hash = table.fixed(HASH_BYTES) as Hash;
        const isNew = this.#stored.add(hash) && !isReusable(hash);
        request.flag(isNew);
        hasNew ||= isNew;
      }
    });
    if (!hasNew) return;
    const answer = await nativeJobs.run("packChunks", [request.peek(), raw, packed]);
    const frames: EncodedFrame[] = [];
    while (!answer.done) frames.push(readFrame(answer, packed));
    await this.#session.add(frames);
  }
}
