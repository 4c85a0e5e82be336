import type { LeafSink } from "../../layers/apply.js";
import { ContentBuilder, type Extent } from "../../layers/content.js";
import { firstNameIn, type PageRef, type PageSource } from "../../layers/directory.js";
import { toHex } from "../../layers/encoding/bytes.js";
import type { Content } from "../../layers/entry.js";
import type { Hash, ObjectSink } from "../../layers/packs/object.js";
import { native } from "../../platform/native.js";
import { shareFields, withoutShared } from "../catalog/shared-fields.js";
import type { RecordHashes } from "../catalog/snapshots.js";
import type { Storage } from "../storage.js";
import { Ingest } from "./ingest.js";
import { Packer } from "./packer.js";
import { RecentHashes } from "./recent-hashes.js";
import type { WriteSession } from "./write-session.js";

export const RECORD_VERSION = 2;
/** Pages are packed in batches of this size, each with one read of the catalog and one write. */
const BATCH_BYTES = 256 * 1024;
/** Sorting more entries than this would block the event loop for more than a time slice. */
const WIDE_BYTES = 1024 * 1024;

/**
 * New trees that are being built on top of the stored ones. Without a session nothing is stored, and the trees can
 * only be compared.
 */
export class Draft implements PageSource, ObjectSink, LeafSink {
  readonly pages: PageSource["pages"];
  readonly session: WriteSession | undefined;
  readonly #storage: Storage;
  readonly #nodes = new Map<Hash, Uint8Array>();
  readonly #files = new Map<Hash, Uint8Array>();
  readonly #packer: Packer;
  readonly #records: Packer;
  readonly #unpacked: [Uint8Array, Hash][] = [];
  #unpackedBytes = 0;

  constructor(storage: Storage, session?: WriteSession) {
    this.session = session;
    this.pages = storage.objects.recent.pages;
    this.#storage = storage;
    const stored = session && new RecentHashes();
    this.#packer = new Packer(storage.context, "node", stored);
    this.#records = new Packer(storage.context, "record", stored);
  }

  async get(hash: Hash, length?: number): Promise<Uint8Array> {
    await this.#storage.context.timeSlice.yieldIfOver();
    return this.#nodes.get(hash) ?? this.#storage.objects.read(hash, length);
  }

  yieldIfOver(): Promise<void> {
    return this.#storage.context.timeSlice.yieldIfOver();
  }

  async put(bytes: Uint8Array): Promise<Hash> {
    const hash = this.#storage.context.codec.hash(bytes);
    if (this.#nodes.has(hash)) return hash;
    this.#nodes.set(hash, bytes);
    return this.#pack(bytes, hash);
  }

  async putLeaves(parts: readonly Uint8Array[]): Promise<PageRef[]> {
    const entries = parts.length === 1 ? (parts[0] as Uint8Array) : Buffer.concat(parts);
    // A leaf adds two bytes to its entries.
    const pages = Buffer.allocUnsafe(entries.length + (entries.length >>> 3) + 2);
    const numbers =
      entries.length > WIDE_BYTES
        ? await this.#writeManyLeaves(pages, entries)
        : native().writeLeaves(pages, entries);
    const leaves: PageRef[] = [];
    for (let [at, next] = [0, 0]; next < numbers.length; next += 4) {
      const [length = 0, entries = 0, files = 0, bytes = 0] = numbers.slice(next, next + 4);
      const page = pages.subarray(at, at + length);
      leaves.push({ first: firstNameIn(page), hash: await this.put(page), entries, files, bytes });
      at += length;
    }
    return leaves;
  }

  async #writeManyLeaves(pages: Uint8Array, entries: Uint8Array): Promise<number[]> {
    const numbers: number[] = [];
    const answer = await this.#storage.nativeJobs.run("writeManyLeaves", [entries, pages]);
    while (!answer.done) numbers.push(answer.uint());
    return numbers;
  }

  /** The sink for extent lists. Nothing reads them before the commit, so they are not kept in memory. */
  readonly lists: ObjectSink = { put: (bytes) => this.#pack(bytes) };

  async #pack(bytes: Uint8Array, hash = this.#storage.context.codec.hash(bytes)): Promise<Hash> {
    const { timeSlice } = this.#storage.context;
    if (this.session) {
      this.#unpacked.push([bytes, hash]);
      // A small page costs as much to look up as a large one.
      this.#unpackedBytes += Math.max(bytes.length, 1024);
      if (this.#unpackedBytes >= BATCH_BYTES) await this.session.add(this.#packBatch().take());
    }
    if (timeSlice.isOver) await timeSlice.yieldIfOver();
    return hash;
  }

  #packBatch(): Packer {
    const batch = this.#unpacked.splice(0);
    this.#unpackedBytes = 0;
    this.#storage.catalog.sql.read(() => {
      for (const [bytes, hash] of batch) this.#packer.add(bytes, hash);
    });
    return this.#packer;
  }

  /**
   * Stores a small file that consists of the stored extents in `head` and then `bytes`. The content can be read
   * back only after the commit.
   */
  async putFile(bytes: Uint8Array, head: readonly Extent[] = []): Promise<Content> {
    const content = await this.#ingest(bytes, this.session, this.lists, head);
    if (!this.session) this.#files.set(content.hash, bytes);
    return content;
  }

  /**
   * Returns the bytes that were passed to `putFile`. They are kept only without a session, since nothing stores
   * them.
   */
  bytesOf({ hash }: Content): Uint8Array | undefined {
    return this.#files.get(hash);
  }

  /** What `putFile` would return, with nothing stored. */
  contentOf(bytes: Uint8Array): Promise<Content> {
    return this.#ingest(bytes, undefined, { put: async (page) => this.#storage.context.codec.hash(page) });
  }

  async contentOfExtents(extents: readonly Extent[]): Promise<Content> {
    const content = new ContentBuilder(this.lists);
    await content.add(extents);
    return content.finish();
  }

  async #ingest(
    bytes: Uint8Array,
    session: WriteSession | undefined,
    lists: ObjectSink,
    head: readonly Extent[] = [],
  ): Promise<Content> {
    const content = new ContentBuilder(lists);
    await content.add(head.map(({ hash, length }) => ({ hash, length })));
    let end = 0;
    const read = (length: number): Uint8Array => {
      end += length;
      return bytes.subarray(end - length, end);
    };
    await Ingest.run(this.#storage, session, (ingest) => ingest.addStream(bytes.length, read, content));
    return content.finish();
  }

  /** Stores a snapshot's record in a pack, from which a lost catalog can be rebuilt. */
  putRecord(record: object): Hash {
    return this.#records.add(Buffer.from(JSON.stringify({ version: RECORD_VERSION, ...record })));
  }

  /** Like `putRecord`, but stores the large fields apart, where later records can share them. */
  putSharingRecord(record: object): RecordHashes {
    const shared = shareFields(record, (text) => toHex(this.#records.add(Buffer.from(text))));
    return { record: toHex(this.putRecord(withoutShared({ ...record, shared }))), shared };
  }

  /** Passes the remaining nodes and records to the session. Call this before the session commits. */
  async flush(): Promise<void> {
    await this.session?.add([...this.#packBatch().finish(), ...this.#records.finish()]);
  }
}
