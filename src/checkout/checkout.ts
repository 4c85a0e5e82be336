/** Carries out a plan in a directory that is in use: first beside it, then by a swap. */
import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import type { LongCall } from "../api/common.js";
import { fingerprintOf, type Rules } from "../capture/excludes.js";
import { Cursor, findPlace, type Place, placeOf } from "../capture/place.js";
import type { AreaKey, DirectoryUpdate } from "../catalog/directories.js";
import type { ByteString } from "../encoding/bytes.js";
import { type Name, nameOf, parentOf, ROOT, Scope } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import { lookup } from "../layers/directory.js";
import {
  bytesOf,
  directoryEntry,
  type Entry,
  PLAIN_DIRECTORY,
  sameInode,
  type Tree,
  treeOf,
} from "../layers/entry.js";
import type { ObjectSource } from "../objects/object.js";
import { using } from "../platform/files.js";
import { newId } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { erase } from "./erase.js";
import { attempt, type Policy } from "./metadata.js";
import type { Plan } from "./plan.js";
import { type StageRequest, stage, withContent } from "./stage.js";
import type { Item, StageOutput } from "./stage-tasks.js";
import { type Swap, type SwapLog, swapEntries, unswapEntries } from "./swap.js";

/** More renames or deletions than this are too many for the host's thread. */
const HEAVY_STEPS = 200;

/** Makes a staging directory that only we can enter, and that passes nothing on to what is built in it. */
export function createStaging({ context }: Storage, path: string): Place {
  try {
    mkdirSync(path, 0o700);
    using(context.files.openDirectory(path), (directory) => {
      const inherited = directory.xattrs().filter(([name]) => name.startsWith("system.posix_acl_"));
      for (const [name] of inherited) attempt(() => directory.removeXattr(name as ByteString));
      attempt(() => directory.chmod(0o700));
    });
    return placeOf(context, path);
  } catch (error) {
    throw failure(error, "create the directory", path);
  }
}

/** Deletes a staging directory. What we may not delete is set aside under a name that scans also pass over. */
export async function clearStaging(storage: Storage, path: string, heavy = false): Promise<void> {
  if (!findPlace(storage.context, path) || (await erase(storage, path, heavy).catch(() => false))) return;
  try {
    renameSync(path, `${path}-${newId().slice(0, 8)}`);
  } catch (error) {
    // Staging is garbage by now, so failing to move it fails nothing. The next checkout will say if it is in the way.
    if (errnoOf(error) === undefined) throw error;
  }
}

/** Builds a saved tree in an empty directory that nobody else can reach. `saved` has the rules of its capture. */
export function checkOut(
  storage: Storage,
  tree: Tree,
  saved: Rules & { trusted: boolean },
  staging: Place,
  call: LongCall,
): Promise<StageOutput> {
  const request = {
    site: { staging, policy: { trusted: saved.trusted, touch: false } },
    items: withContent(storage.objects, [
      { path: ROOT, at: ROOT, entry: directoryEntry(ROOT, PLAIN_DIRECTORY, tree) },
    ]),
    entries: tree.entries,
    bytes: tree.bytes,
    fingerprint: fingerprintOf(storage.context, saved),
  };
  return stage(storage, request, call);
}

/** Renames all in one directory into another, but for the names that are taken there. Returns how many those are. */
export async function moveEntries({ context, pool }: Storage, from: Place, to: Place): Promise<number> {
  const namesIn = (place: Place): Name[] => using(new Cursor(context, place), ({ root }) => root.list()).names;
  const [names, taken] = [namesIn(from), new Set(namesIn(to))];
  const moves = names
    .filter((name) => !taken.has(name))
    .map((name) => ({ path: name, staged: name, discarded: undefined }));
  const swap = { workspace: to, staging: from, policy: { trusted: true, touch: false }, moves, directories: [] };
  await pool.run(swapEntries, swap, { heavy: moves.length > HEAVY_STEPS });
  return names.length - moves.length;
}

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

export interface CheckoutRequest {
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
    const { workspace, stagingName, plan, policy } = request;
    this.#storage = storage;
    this.#request = request;
    this.#swap = {
      workspace,
      staging: createStaging(storage, join(workspace.path, stagingName)),
      policy,
      moves: plan.moves.map(({ path, before, after }, index) => ({
        path,
        staged: after && (`new${index}` as Name),
        discarded: before && (`old${index}` as Name),
      })),
      directories: plan.directories.map(({ path, after }) => [path, after as Entry]),
    };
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
    this.#log = await this.#storage.pool.run(swapEntries, this.#swap, { heavy: this.#heavy, urgent: true });
    // Also below a directory that is added: the catalog may still speak of an earlier one at that path.
    const replaced = plan.moves
      .filter(({ before, after }) => before?.type === "directory" || after?.type === "directory")
      .map(({ path }) => path);
    return {
      ...key,
      uncache: replaced,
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
