/** Writes sorted tables, and looks up entries in them with range requests. */
import { LRUCache } from "lru-cache";
import { VarveError } from "../../errors.js";
import type { Hash } from "../../layers/packs/object.js";
import type { Span } from "./bucket.js";
import { checked } from "./checksum.js";
import type { Client } from "./client.js";
import { newName, TABLES } from "./keys.js";
import { readSpans } from "./ranges.js";
import {
  addEntries,
  blockOf,
  decodeHead,
  emptyBlocks,
  encodeTable,
  findEntry,
  headBytes,
  INDEX_WIDTH,
  type Locations,
  locationIn,
  MAX_TABLE_ENTRIES,
  type TableRef,
  tableBytes,
} from "./table-format.js";

/** A table of up to this size is fetched whole, in the same request as its head. */
const WHOLE_BYTES = 128 * 1024;
const CACHE_BYTES = 16 * 1024 * 1024;

/** Stores an index of object locations, or a live set of hashes. */
export async function writeTable(client: Client, epoch: number, content: Locations | Set<Hash>): Promise<TableRef> {
  const { codec, timeSlice } = client.remote;
  const table = { name: newName("table", epoch), entries: content.size };
  if (table.entries > MAX_TABLE_ENTRIES) {
    const message = `A remote is limited to ${MAX_TABLE_ENTRIES} objects. Use several prefixes.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "remote-objects", max: MAX_TABLE_ENTRIES });
  }
  const blocks = emptyBlocks(table.entries);
  await timeSlice.each(content.keys(), (hash) => blocks[blockOf(hash, table.entries)]?.push(hash));
  const parts: Uint8Array[] = [];
  for (const part of encodeTable(blocks, content instanceof Map ? content : undefined, codec)) {
    parts.push(part);
    await timeSlice.yieldIfOver();
  }
  await client.put(TABLES + table.name, Buffer.concat(parts));
  return table;
}

export class TableReader {
  readonly #client: Client;
  readonly #key: string;
  readonly #entries: number;
  readonly #width: number;
  readonly #blocks = new LRUCache<number, Uint8Array>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ length }) => length + 256,
  });
  #opening: Promise<Span[]> | undefined;

  constructor(client: Client, { name, entries }: TableRef, width: number) {
    this.#client = client;
    this.#key = TABLES + name;
    this.#entries = entries;
    this.#width = width;
  }

  async #open(): Promise<Span[]> {
    const { codec } = this.#client.remote;
    const [head, whole] = [headBytes(this.#entries), tableBytes(this.#entries, this.#width)];
    const bytes = await this.#client.read(this.#key, { offset: 0, length: whole <= WHOLE_BYTES ? whole : head });
    const spans = decodeHead(bytes.subarray(0, head), this.#entries, this.#width, codec);
    for (const [number, { offset, length }] of bytes.length === whole ? spans.entries() : [])
      this.#blocks.set(number, checked(bytes.subarray(offset, offset + length), codec));
    return spans;
  }

  /** Visits the entries of these blocks, or of all. */
  async blocks(
    numbers: Iterable<number> | undefined,
    visit: (entries: Uint8Array, number: number) => void,
  ): Promise<void> {
    const { codec, timeSlice } = this.#client.remote;
    this.#opening ??= this.#open().catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    const spans = await this.#opening;
    const uncached = [];
    for (const number of numbers ?? spans.keys()) {
      const entries = this.#blocks.get(number);
      if (entries) visit(entries, number);
      else uncached.push({ ...(spans[number] as Span), key: this.#key, number });
      if (timeSlice.isOver) await timeSlice.yieldIfOver();
    }
    await readSpans(this.#client, uncached, async (fetched) => {
      for (const { bytes, number } of fetched) {
        const entries = checked(bytes, codec);
        this.#blocks.set(number, entries.slice());
        visit(entries, number);
        if (timeSlice.isOver) await timeSlice.yieldIfOver();
      }
    });
  }

  /** Visits the entry of each hash that the table contains. */
  async find(hashes: readonly Hash[], visit: (hash: Hash, entry: Uint8Array) => void): Promise<void> {
    if (hashes.length === 0) return;
    const byBlock = new Map<number, Hash[]>();
    await this.#client.remote.timeSlice.each(hashes, (hash) => {
      const number = blockOf(hash, this.#entries);
      if (!byBlock.get(number)?.push(hash)) byBlock.set(number, [hash]);
    });
    await this.blocks(byBlock.keys(), (entries, number) => {
      for (const hash of byBlock.get(number) ?? []) {
        const entry = findEntry(entries, this.#width, hash);
        if (entry) visit(hash, entry);
      }
    });
  }
}

/** Adds a table's entries to `locations`, except for hashes that are already there. */
export function readTable(client: Client, table: TableRef, locations: Locations): Promise<void> {
  return new TableReader(client, table, INDEX_WIDTH).blocks(
    undefined,
    (entries) => void addEntries(locations, entries),
  );
}

/** Looks up objects in inline entries first, and then in tables. The first entry for a hash wins. */
export class Index {
  readonly #inline: readonly Uint8Array[];
  readonly #tables: TableReader[];

  constructor(client: Client, inline: readonly Uint8Array[], tables: readonly TableRef[]) {
    this.#inline = inline;
    this.#tables = [...new Map(tables.map((table) => [table.name, table])).values()].map(
      (table) => new TableReader(client, table, INDEX_WIDTH),
    );
  }

  /** Returns the locations of the hashes that the index contains. */
  async locate(hashes: readonly Hash[]): Promise<Locations> {
    const locations: Locations = new Map();
    const note = (hash: Hash, entry: Uint8Array | undefined): void => {
      if (entry && !locations.has(hash)) locations.set(hash, locationIn(entry));
    };
    for (const entries of this.#inline)
      for (const hash of hashes) if (!locations.has(hash)) note(hash, findEntry(entries, INDEX_WIDTH, hash));
    for (const table of this.#tables)
      await table.find(
        hashes.filter((hash) => !locations.has(hash)),
        note,
      );
    return locations;
  }
}
