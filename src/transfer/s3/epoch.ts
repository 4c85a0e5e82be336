/**
 * What counts on a remote between two gcs: all that was written in this epoch, and of older things those in the
 * roster. Anything else is void for good, whether or not it has been deleted yet. So no step depends on a clock: a
 * push or a gc may stall for any time, and what it then writes or deletes is harmless.
 */

import type { Codec, Hash } from "../../layers/packs/object.js";
import type { Traveller } from "../manifest.js";
import type { Link } from "./client.js";
import type { RemoteRecord, State } from "./documents.js";
import { epochOf, PACKS, RECORDS } from "./keys.js";
import { ROSTER_WIDTH } from "./table-format.js";
import { Index, RunReader } from "./tables.js";

export function snapshotOnRoster({ id, digest }: Traveller, codec: Codec): Hash {
  return codec.hash(Buffer.from(`${RECORDS}${id} ${digest}`));
}

export function packOnRoster(name: string, codec: Codec): Hash {
  return codec.hash(Buffer.from(PACKS + name));
}

/** The state as one read found it. */
export class Epoch {
  readonly link: Link;
  readonly state: State;
  readonly etag: string;
  readonly number: number;
  readonly writtenAt: number;
  readonly #roster: RunReader | null;

  constructor(link: Link, state: State, etag: string, writtenAt = Date.now()) {
    this.writtenAt = writtenAt;
    this.link = link;
    this.state = state;
    this.etag = etag;
    this.number = state.epoch;
    this.#roster = state.roster && new RunReader(link, state.roster, ROSTER_WIDTH);
  }

  async #valid<Item>(
    items: readonly Item[],
    writtenIn: (item: Item) => number,
    entryOf: (item: Item) => Hash,
  ): Promise<Item[]> {
    const old = new Map(items.filter((item) => writtenIn(item) < this.number).map((item) => [item, entryOf(item)]));
    const kept = new Set<Hash>();
    await this.#roster?.find([...old.values()], (hash) => kept.add(hash));
    return items.filter((item) => !old.has(item) || kept.has(old.get(item) as Hash));
  }

  validRecords(records: readonly RemoteRecord[]): Promise<RemoteRecord[]> {
    return this.#valid(
      records,
      ({ epoch }) => epoch,
      ({ snapshot }) => snapshotOnRoster(snapshot, this.link.site.codec),
    );
  }

  validPacks<Pack extends { name: string }>(packs: readonly Pack[]): Promise<Pack[]> {
    return this.#valid(
      packs,
      ({ name }) => epochOf(name),
      ({ name }) => packOnRoster(name, this.link.site.codec),
    );
  }

  /** Where the objects of these valid records are. */
  indexOf(records: readonly RemoteRecord[]): Index {
    const current = records.filter(({ epoch }) => epoch >= this.number);
    return new Index(
      this.link,
      current.map(({ inline }) => inline),
      [...current.flatMap(({ runs }) => runs), ...this.state.index],
    );
  }
}
