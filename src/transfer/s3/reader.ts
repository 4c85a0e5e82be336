/** Reads snapshots directly from a remote. Each call fetches the records that it needs, as a snapshot graph. */

import { Readable } from "node:stream";
import * as check from "../../api/check.js";
import type { Area, Ref } from "../../api/common.js";
import type { Change, ChangesOptions, PatchOptions, Resolution, View } from "../../api/files.js";
import type { Tag } from "../../api/remote.js";
import type { LogOptions, Snapshot, SnapshotFilter, SnapshotReader, TreeNode } from "../../api/snapshots.js";
import { corrupt } from "../../errors.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import type { Gate } from "../../platform/gate.js";
import { LOG_OPTIONS, noPointers, type Pointers, type SnapshotGraph } from "../../tree/graph.js";
import { GraphReader } from "../../tree/reader.js";
import { ManifestGraph } from "../manifest-graph.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { Histories } from "./histories.js";
import { RemoteObjects } from "./objects.js";
import { findRecord, lookingFor, nearestAncestor } from "./refs.js";
import { acrossEpochs, readState } from "./state.js";
import { listTags } from "./tags.js";
import { isTokenFor } from "./token.js";

/** The graph of some of a remote's records. `epoch` is undefined only if there are no records. */
class RecordGraph extends ManifestGraph {
  readonly objects: ObjectSource;
  readonly #tags: readonly Tag[];
  readonly #records: readonly RemoteRecord[];

  constructor(epoch: Epoch | undefined, records: readonly RemoteRecord[], tags: readonly Tag[] = []) {
    super(records.map(({ snapshot }) => snapshot));
    let objects: RemoteObjects | undefined;
    this.objects = {
      get(hash) {
        objects ??= new RemoteObjects(epoch as Epoch, records);
        return objects.get(hash);
      },
    };
    this.#tags = tags;
    this.#records = records;
  }

  protected override workspacesNamed(name: string): string[] {
    const named = this.#records.filter(({ token, within }) => !within && isTokenFor(token, name));
    return [...new Set(named.flatMap(({ snapshot }) => snapshot.workspace ?? []))];
  }

  /** Tags are reported in the `templates` field. */
  override pointers(): Map<string, Pointers> {
    const all = new Map<string, Pointers>();
    for (const { name, snapshot } of this.#tags)
      all.set(snapshot, { ...noPointers(), templates: [...(all.get(snapshot)?.templates ?? []), name] });
    return all;
  }
}

export class RemoteReader implements SnapshotReader {
  readonly #newClient: (signal?: AbortSignal) => Client;
  readonly #gate: Gate;

  constructor(newClient: (signal?: AbortSignal) => Client, gate: Gate) {
    this.#newClient = newClient;
    this.#gate = gate;
  }

  /** Returns a reader of a snapshot and up to `generations` ancestors, its id, and the number of records read. */
  #chain(ref: Ref, generations: number, signal?: AbortSignal): Promise<[GraphReader, string, number]> {
    return this.#gate.call(() =>
      lookingFor(this.#newClient(signal), ref, async (epoch): Promise<[GraphReader, string, number]> => {
        const tip = await findRecord(epoch, ref);
        const chain = new Map([[tip.snapshot.id, tip]]);
        for (let at: RemoteRecord | undefined = tip; at && chain.size <= generations; ) {
          at = await nearestAncestor(epoch, at);
          if (at?.snapshot.ancestors.some((id) => chain.has(id)))
            throw corrupt("a snapshot is its own ancestor", { snapshot: at.snapshot.id });
          if (at) chain.set(at.snapshot.id, at);
        }
        return [
          new GraphReader(new RecordGraph(epoch, [...chain.values()]), this.#gate),
          tip.snapshot.id,
          chain.size,
        ];
      }),
    );
  }

  #all({ withTags }: { withTags: boolean }): Promise<GraphReader> {
    return this.#gate.call(async () => {
      const client = this.#newClient();
      const first = await readState(client);
      const read = async (epoch: Epoch): Promise<SnapshotGraph> => {
        const { records, damage } = await Histories.of(epoch).inventory();
        if (damage) throw damage;
        const byId = [...records.values()].sort((a, b) => (a.snapshot.id < b.snapshot.id ? -1 : 1));
        return new RecordGraph(epoch, byId, withTags ? await listTags(client) : []);
      };
      return new GraphReader(first ? await acrossEpochs(first, read) : new RecordGraph(undefined, []), this.#gate);
    });
  }

  async get(ref: Ref): Promise<Snapshot> {
    const [reader, id] = await this.#chain(ref, 1);
    return reader.get(id);
  }

  async list(filter?: SnapshotFilter): Promise<Snapshot[]> {
    return (await this.#all({ withTags: false })).list(filter);
  }

  async tree(filter?: never): Promise<TreeNode[]> {
    check.noOptions(filter);
    return (await this.#all({ withTags: true })).tree();
  }

  async *layer(ref: Ref, options?: ChangesOptions): AsyncIterable<Change> {
    const [reader, id] = await this.#chain(ref, 1, options?.signal);
    yield* reader.layer(id, options);
  }

  /** A reader of two snapshots, and their ids. */
  async #pair(a: Ref | null, b: Ref | null, signal?: AbortSignal): Promise<[GraphReader, Ref | null, Ref | null]> {
    const named = a ?? b;
    if (named === null) return [new GraphReader(new RecordGraph(undefined, []), this.#gate), null, null];
    const [graph, ids] = await this.#gate.call(() =>
      lookingFor(this.#newClient(signal), named, async (epoch) => {
        const sides = await epoch.client.map([a, b], async (ref) =>
          ref === null ? [] : [await findRecord(epoch, ref)],
        );
        return [new RecordGraph(epoch, sides.flat()), sides.map(([record]) => record?.snapshot.id)] as const;
      }),
    );
    return [new GraphReader(graph, this.#gate), ids[0] ?? null, ids[1] ?? null];
  }

  async *diff(a: Ref | null, b: Ref | null, options?: ChangesOptions): AsyncIterable<Change> {
    const [reader, ...ids] = await this.#pair(a, b, options?.signal);
    yield* reader.diff(...ids, options);
  }

  async *#patch(a: Ref | null, b: Ref | null, options?: PatchOptions): AsyncGenerator<Uint8Array> {
    const [reader, ...ids] = await this.#pair(a, b, options?.signal);
    yield* reader.patch(...ids, options);
  }

  patch(a: Ref | null, b: Ref | null, options?: PatchOptions): Readable {
    return Readable.from(this.#patch(a, b, options), { objectMode: false });
  }

  /** With a limit, the number of records fetched doubles until they give enough results. */
  async log(ref: Ref, options: LogOptions = {}): Promise<Snapshot[]> {
    check.options(options, LOG_OPTIONS);
    const { limit = Number.POSITIVE_INFINITY, signal } = options;
    for (let [tip, generations] = [ref, Math.max(1, limit)]; ; generations *= 2) {
      const [reader, id, length] = await this.#chain(tip, generations, signal);
      const found = await reader.log(id, options);
      if (length <= generations) return found;
      // The oldest fetched snapshot appears to have no parent, so a result that ends with it is not reliable.
      if (found.length === limit && found.at(-1)?.parent !== null) return found;
      tip = id;
    }
  }

  async view(ref: Ref): Promise<View> {
    const [reader, id] = await this.#chain(ref, 0);
    return reader.view(id);
  }

  async resolve(ref: Ref, path: string, options?: { area?: Area }): Promise<Resolution | undefined> {
    const [reader, id] = await this.#chain(ref, Number.POSITIVE_INFINITY);
    return reader.resolve(id, path, options);
  }
}
