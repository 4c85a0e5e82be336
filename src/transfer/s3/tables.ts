/** Writing runs, and looking things up in them by range. */
import { LRUCache } from "lru-cache";
import { VarveError } from "../../errors.js";
import type { Hash } from "../../layers/packs/object.js";
import type { Span } from "./bucket.js";
import { checked } from "./checksum.js";
import type { Link } from "./client.js";
import { newName, RUNS } from "./keys.js";
import { readSpans } from "./ranges.js";
import {
  addEntries,
  blockOf,
  decodeHead,
  emptyBlocks,
  encodeRun,
  findEntry,
  headBytes,
  INDEX_WIDTH,
  MAX_RUN_ENTRIES,
  type Places,
  placeIn,
  type RunRef,
  runBytes,
} from "./table-format.js";

/** A shorter run is fetched whole, with its head. */
const WHOLE_BYTES = 128 * 1024;
const CACHE_BYTES = 16 * 1024 * 1024;

/** Stores an index of places, or a roster of hashes. */
export async function writeRun(link: Link, epoch: number, content: Places | Set<Hash>): Promise<RunRef> {
  const { codec, pace } = link.site;
  const run = { name: newName("run", epoch), entries: content.size };
  if (run.entries > MAX_RUN_ENTRIES) {
    const message = `A remote is limited to ${MAX_RUN_ENTRIES} objects. Use several prefixes.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "remote-objects", max: MAX_RUN_ENTRIES });
  }
  const blocks = emptyBlocks(run.entries);
  await pace.each(content.keys(), (hash) => blocks[blockOf(hash, run.entries)]?.push(hash));
  const parts: Uint8Array[] = [];
  for (const part of encodeRun(blocks, content instanceof Map ? content : undefined, codec)) {
    parts.push(part);
    await pace.breathe();
  }
  await link.put(RUNS + run.name, Buffer.concat(parts));
  return run;
}

export class RunReader {
  readonly #link: Link;
  readonly #key: string;
  readonly #entries: number;
  readonly #width: number;
  readonly #blocks = new LRUCache<number, Uint8Array>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ length }) => length + 256,
  });
  #opening: Promise<Span[]> | undefined;

  constructor(link: Link, { name, entries }: RunRef, width: number) {
    this.#link = link;
    this.#key = RUNS + name;
    this.#entries = entries;
    this.#width = width;
  }

  async #open(): Promise<Span[]> {
    const { codec } = this.#link.site;
    const [head, whole] = [headBytes(this.#entries), runBytes(this.#entries, this.#width)];
    const bytes = await this.#link.read(this.#key, { offset: 0, length: whole <= WHOLE_BYTES ? whole : head });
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
    const { codec, pace } = this.#link.site;
    this.#opening ??= this.#open().catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    const spans = await this.#opening;
    const lacking = [];
    for (const number of numbers ?? spans.keys()) {
      const entries = this.#blocks.get(number);
      if (entries) visit(entries, number);
      else lacking.push({ ...(spans[number] as Span), key: this.#key, number });
      if (pace.due) await pace.breathe();
    }
    await readSpans(this.#link, lacking, async (fetched) => {
      for (const { bytes, number } of fetched) {
        const entries = checked(bytes, codec);
        this.#blocks.set(number, entries.slice());
        visit(entries, number);
        if (pace.due) await pace.breathe();
      }
    });
  }

  /** Visits the entries of those hashes that it has. */
  async find(hashes: readonly Hash[], visit: (hash: Hash, entry: Uint8Array) => void): Promise<void> {
    if (hashes.length === 0) return;
    const byBlock = new Map<number, Hash[]>();
    await this.#link.site.pace.each(hashes, (hash) => {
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

/** Adds all of a run to `places`, where those have no entry for the hash. */
export function readRun(link: Link, run: RunRef, places: Places): Promise<void> {
  return new RunReader(link, run, INDEX_WIDTH).blocks(undefined, (entries) => void addEntries(places, entries));
}

/** Entries at hand, over runs. The first to name a hash counts. */
export class Index {
  readonly #inline: readonly Uint8Array[];
  readonly #runs: RunReader[];

  constructor(link: Link, inline: readonly Uint8Array[], runs: readonly RunRef[]) {
    this.#inline = inline;
    this.#runs = [...new Map(runs.map((run) => [run.name, run])).values()].map(
      (run) => new RunReader(link, run, INDEX_WIDTH),
    );
  }

  /** The places of those that it knows. */
  async locate(hashes: readonly Hash[]): Promise<Places> {
    const places: Places = new Map();
    const note = (hash: Hash, entry: Uint8Array | undefined): void => {
      if (entry && !places.has(hash)) places.set(hash, placeIn(entry));
    };
    for (const entries of this.#inline)
      for (const hash of hashes) note(hash, findEntry(entries, INDEX_WIDTH, hash));
    for (const run of this.#runs)
      await run.find(
        hashes.filter((hash) => !places.has(hash)),
        note,
      );
    return places;
  }
}
