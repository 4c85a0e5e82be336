/** Carries out a plan in a directory that is in use: first beside it, then by a swap. */
import { join } from "node:path";
import type { LongCall } from "../api/common.js";
import type { Place } from "../capture/place.js";
import type { AreaKey, DirectoryUpdate } from "../catalog/directories.js";
import { type Name, nameOf, parentOf, Scope } from "../encoding/paths.js";
import type { Difference } from "../layers/diff.js";
import { lookup } from "../layers/directory.js";
import { bytesOf, type Entry, sameInode, sameXattrs, type Tree, treeOf } from "../layers/entry.js";
import type { ObjectSource } from "../objects/object.js";
import { LostAnswer } from "../platform/pool.js";
import type { Storage } from "../storage/storage.js";
import type { Policy } from "./metadata.js";
import type { Plan } from "./plan.js";
import { type StageRequest, stage, withContent } from "./stage.js";
import type { Item, StageOutput } from "./stage-tasks.js";
import { clearStaging, createStaging, HEAVY_STEPS } from "./staging.js";
import { halfSwapped, type Swap, type SwapLog, swapEntries, unswapEntries } from "./swap.js";

/** New content for a directory that is in use, ready to take the place of the old. */
export interface Exchange {
  /** Whether it writes files without syncing them. */
  readonly isUnsynced: boolean;
  /** All or nothing. Returns what the catalog should then know. */
  swap(): Promise<DirectoryUpdate>;
  /** Takes back the swap, if there was one. */
  unswap(): Promise<void>;
  /** Deletes whichever side of the swap lost. */
  clear(): Promise<void>;
}

function isDevice(entry: Entry | undefined): boolean {
  return entry?.type === "char-device" || entry?.type === "block-device";
}

interface CheckoutRequest {
  workspace: Place;
  key: AreaKey;
  stagingName: string;
  live: Tree;
  plan: Plan;
  policy: Policy;
  fingerprint: string;
}

export class Checkout implements Exchange {
  readonly isUnsynced = true;
  readonly #storage: Storage;
  readonly #request: CheckoutRequest;
  readonly #swap: Swap;
  #staged: StageOutput = { shortfalls: [], records: [] };
  #log: SwapLog | undefined;

  /** Creates the staging directory, inside the workspace because only there a rename is sure to work. */
  constructor(storage: Storage, request: CheckoutRequest) {
    const { workspace, stagingName, plan } = request;
    this.#storage = storage;
    this.#request = request;
    this.#swap = {
      workspace,
      staging: createStaging(storage, join(workspace.path, stagingName), workspace),
      moves: plan.moves.map(({ path, before, after }, index) => ({
        path,
        staged: after && (`new${index}` as Name),
        discarded: before && (`old${index}` as Name),
      })),
      directories: plan.directories.map((step) => [step.path, step.after as Entry, this.#policyFor(step)]),
    };
  }

  /** Metadata that stays, as it does above the paths of a partial revert, is not the target's to vouch for. */
  #policyFor({ path, before, after }: Difference): Policy {
    const { key, policy } = this.#request;
    if (!before || !after || !sameXattrs(before.xattrs, after.xattrs)) return policy;
    const shortfall = this.#storage.catalog.directories.shortfallAt(key, parentOf(path), nameOf(path));
    return shortfall?.withheld ? { ...policy, trusted: false } : policy;
  }

  get #heavy(): boolean {
    return this.#swap.moves.length + this.#swap.directories.length > HEAVY_STEPS;
  }

  async stage(objects: ObjectSource, call: LongCall): Promise<void> {
    const { workspace, key, live, plan, policy, fingerprint } = this.#request;
    const tops = plan.moves.flatMap(({ path, after }, index): Item[] =>
      after ? [{ path, at: this.#swap.moves[index]?.staged as Name, entry: after }] : [],
    );
    const moved = new Scope(plan.moves.map(({ path }) => path));
    const request: StageRequest = {
      site: { staging: this.#swap.staging, policy },
      items: withContent(objects, tops),
      entries: tops.reduce((sum, { entry }) => sum + 1 + treeOf(entry).entries, 0),
      bytes: tops.reduce((sum, { entry }) => sum + bytesOf(entry), 0),
      fingerprint,
      findOriginal: async (entry) => {
        const first = moved.includes(entry.link) ? undefined : await lookup(objects, live, entry.link);
        if (!first || !sameInode(first, entry)) return undefined;
        const shortfall = this.#storage.catalog.directories.shortfallAt(
          key,
          parentOf(entry.link),
          nameOf(entry.link),
        );
        return { original: { place: workspace, at: entry.link }, shortfall };
      },
    };
    this.#staged = await stage(this.#storage, request, call);
  }

  async swap(): Promise<DirectoryUpdate> {
    const { key, plan } = this.#request;
    this.#log = await this.#storage.pool
      .run(swapEntries, this.#swap, { heavy: this.#heavy, urgent: true })
      .catch((error) => {
        throw error instanceof LostAnswer ? halfSwapped(error) : error;
      });
    // Also below a directory that is added: the catalog may still speak of an earlier one at that path.
    const replaced = plan.moves
      .filter(({ before, after }) => before?.type === "directory" || after?.type === "directory")
      .map(({ path }) => path);
    // A device that could not be made comes and goes without a trace in its directory's listing.
    const traceless = plan.moves
      .filter(({ before, after }) => isDevice(before) || isDevice(after))
      .map(({ path }) => parentOf(path));
    return {
      ...key,
      uncache: [...replaced, ...new Set(traceless)],
      cache: this.#staged.records,
      settled: [...plan.moves, ...plan.directories].map(({ path }) => path),
      settledBelow: replaced,
      shortfalls: [...this.#staged.shortfalls, ...this.#log.shortfalls],
    };
  }

  async unswap(): Promise<void> {
    if (this.#log)
      await this.#storage.pool.run(unswapEntries, { swap: this.#swap, log: this.#log }, { heavy: this.#heavy });
    this.#log = undefined;
  }

  async clear(): Promise<void> {
    const entries = this.#request.plan.moves.reduce((sum, { before }) => sum + 1 + treeOf(before).entries, 0);
    await clearStaging(this.#storage, this.#swap.staging.path, entries > 10 * HEAVY_STEPS);
  }
}
