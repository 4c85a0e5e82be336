/**
 * A revert by swapping the mount: an empty upper directory, over the target's cached layer.
 *
 * The row names the generation, and nothing is mounted while it changes. So whenever a crash comes, the workspace's
 * next use mounts what the row says, and the revert's journal does the rest.
 */
import { existsSync } from "node:fs";
import type { LongCall } from "../../api/common.js";
import { placeOf } from "../../capture/place.js";
import type { DirectoryUpdate, ShortfallRow } from "../../catalog/directories.js";
import type { Mounting } from "../../catalog/workspaces.js";
import type { Exchange } from "../../checkout/checkout.js";
import type { Plan } from "../../checkout/plan.js";
import { stage } from "../../checkout/stage.js";
import type { Item } from "../../checkout/stage-tasks.js";
import { halfSwapped } from "../../checkout/swap.js";
import { ancestorsOf, comparePaths, type Path, ROOT, Scope } from "../../encoding/paths.js";
import { measure } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { bytesOf, type Entry, treeOf } from "../../layers/entry.js";
import type { HeldLayer } from "../../overlay/cache.js";
import { canCarry } from "../../overlay/carry.js";
import { dressLike, NewGeneration, pathsOf } from "../../overlay/generation.js";
import { keyOf, lowerOf, readLayer, shortfallsOf, treeIn } from "../../overlay/layer.js";
import { detach, finishUnmount, hasIndex, isMounted, type Mountable, mount } from "../../overlay/mount.js";
import { retire } from "../../overlay/retire.js";
import { canUnmount } from "../../platform/mounts.js";
import type { Storage } from "../../storage/storage.js";
import { rootsOf } from "../../tree/holds.js";
import { liveRuns } from "../../tree/status.js";
import { commit } from "../commit.js";
import type { Replacement } from "./driver.js";
import { holdLayerOf } from "./lineage.js";

/** A mount that stays busy for longer is reverted in place. */
const PATIENCE_MS = 50;
/** Either takes some tens of milliseconds to write and sync. */
const MAX_WASTED_ENTRIES = 200;
const MAX_WASTED_BYTES = 16 * 1024 * 1024;

/**
 * Whether the target's layer would mostly be a second copy of files that are in the upper directory, and right as they
 * are. That is so after a snapshot of a long set-up, where a revert must not cost as much as the set-up wrote.
 */
async function isWasteful(storage: Storage, { mounting }: Mountable, { to, plan }: Replacement): Promise<boolean> {
  const { context, layout, objects } = storage;
  const target = lowerOf(rootsOf(to.saved).files, to.saved.trusted, mounting.marks);
  if (readLayer(layout, keyOf(context, target))) return false;
  let {
    added: entries,
    modified,
    changedBytes: bytes,
  } = await measure(objects, rootsOf(mounting), rootsOf(target));
  for (const { after } of plan.moves) {
    entries -= after ? 1 + treeOf(after).entries : 0;
    bytes -= after ? bytesOf(after) : 0;
  }
  return entries + modified > MAX_WASTED_ENTRIES || bytes > MAX_WASTED_BYTES;
}

async function isPossible(storage: Storage, row: Mountable, request: Replacement): Promise<boolean> {
  const { to, plan, uncovered } = request;
  const { context, layout, pool } = storage;
  // In each of these cases the result is not just the target's tree, or processes would not see it.
  if (to.paths || to.touch || plan.kept.length > 0 || liveRuns(context, row).length > 0) return false;
  // What the store has lost, a layer may lack too, and a revert in place needs only what differs.
  if (storage.catalog.objects.hasLosses()) return false;
  if (!canUnmount(row.path) || (await isWasteful(storage, row, request))) return false;
  if (uncovered.length === 0) return true;
  const { upper, index } = pathsOf(layout, row.id, row.mounting.generation);
  const input = { upper: placeOf(context, upper), mounted: row.mounting, paths: uncovered };
  return !(await hasIndex(index)) && pool.run(canCarry, input);
}

/** Makes the directories that will hold the paths, as the layer below has them. */
async function makeRoomFor(storage: Storage, next: NewGeneration, paths: Path[], call: LongCall): Promise<void> {
  const { trusted, marks } = next.mounting;
  const items: Item[] = [];
  for (const path of [...ancestorsOf(paths)].filter((each) => each !== ROOT).sort(comparePaths)) {
    items.push({ path, at: path, entry: (await lookup(storage.objects, treeIn(next.mounting), path)) as Entry });
    next.unsynced.add(`${next.upperInHome}/${path}`);
  }
  if (items.length === 0) return;
  const site = { staging: next.upper, policy: { trusted, touch: false, marks } };
  await stage(storage, { site, items, entries: items.length, bytes: 0 }, call);
}

export class Remount implements Exchange {
  readonly isUnsynced = false;
  readonly #storage: Storage;
  readonly #row: Mountable;
  readonly #plan: Plan;
  readonly #paths: Path[];
  readonly #held: HeldLayer;
  readonly #next: Mounting;
  /** The roots of the mounts that have been taken out of sight. */
  readonly #detached: number[] = [];
  #oldShortfalls: ShortfallRow[] | undefined;

  private constructor(
    storage: Storage,
    row: Mountable,
    { plan, uncovered }: Replacement,
    held: HeldLayer,
    next: Mounting,
  ) {
    this.#storage = storage;
    this.#row = row;
    this.#plan = plan;
    this.#paths = uncovered;
    this.#held = held;
    this.#next = next;
  }

  /** Undefined if the revert must be made in place. */
  static async prepare(
    storage: Storage,
    row: Mountable,
    request: Replacement,
    call: LongCall,
  ): Promise<Remount | undefined> {
    if (!(await isPossible(storage, row, request))) return undefined;
    const { saved, active } = request.to;
    const { mounting: current } = row;
    const held = await holdLayerOf(storage, { saved, snapshot: active, marks: current.marks, current }, call);
    let next: NewGeneration | undefined;
    try {
      next = await NewGeneration.create(storage, row.id, held.layer);
      await makeRoomFor(storage, next, request.uncovered, call);
      dressLike(storage.context, next.upper.path, row.path, current.marks);
      await next.unsynced.sync();
      return new Remount(storage, row, request, held, next.mounting);
    } catch (error) {
      held.release();
      await next?.discard().catch(() => {});
      throw error;
    }
  }

  get #current(): Mountable {
    return this.#storage.catalog.workspaces.get(this.#row.id) as Mountable;
  }

  async #detach(): Promise<void> {
    const row = this.#current;
    if (!isMounted(this.#storage.context, row)) return;
    this.#detached.push(await detach(this.#storage, row, PATIENCE_MS));
  }

  /** Has the row name `to`, unless it does. */
  async #select(to: Mounting, from: Mounting, shortfalls: ShortfallRow[]): Promise<Mountable> {
    if (this.#current.mounting.generation === to.generation) return this.#current;
    const carry = this.#paths.length > 0 ? { from: from.generation, paths: this.#paths } : null;
    const update = { workspace: this.#row.key, area: "files", uncache: [ROOT], settledBelow: [ROOT], shortfalls };
    const change = {
      id: this.#row.id,
      patch: { mounting: { ...to, carry } },
      directories: [update as DirectoryUpdate],
    };
    return (await commit(this.#storage, change)) as Mountable;
  }

  async swap(): Promise<DirectoryUpdate> {
    const { catalog, layout } = this.#storage;
    const key = { workspace: this.#row.key, area: "files" } as const;
    const shortfalls = await shortfallsOf(layout, this.#held.layer);
    const old = catalog.directories.shortfalls(key);
    await this.#detach();
    this.#oldShortfalls = old;
    try {
      await mount(this.#storage, await this.#select(this.#next, this.#row.mounting, shortfalls), true);
    } catch (error) {
      await this.unswap().catch(() => {
        throw halfSwapped(error);
      });
      throw error;
    }
    // The caller reports these, which like a checkout's are only those of the paths that have changed.
    const moved = new Scope(this.#plan.moves.map(({ path }) => path));
    const changed = new Set(this.#plan.directories.map(({ path }) => path));
    return { ...key, shortfalls: shortfalls.filter(({ path }) => changed.has(path) || moved.includes(path)) };
  }

  async unswap(): Promise<void> {
    if (!this.#oldShortfalls) return;
    await this.#detach();
    const row = await this.#select(this.#row.mounting, this.#next, this.#oldShortfalls);
    // The kernel mounts no upper directory twice.
    for (const root of this.#detached.splice(0)) await finishUnmount(root);
    await mount(this.#storage, row, false);
    this.#oldShortfalls = undefined;
  }

  /** Ends whichever generation lost. */
  async clear(): Promise<void> {
    const { context, layout } = this.#storage;
    const row = this.#current;
    this.#held.release();
    const [lost] = [this.#row.mounting, this.#next].filter(
      ({ generation }) => generation !== row.mounting.generation,
    );
    const { root } = pathsOf(layout, row.id, (lost as Mounting).generation);
    const roots = this.#detached.splice(0);
    // Until the row's generation has been mounted, the other may still hold paths that are to be carried over.
    if (isMounted(context, row) && existsSync(root)) await retire(this.#storage, roots.shift(), root);
    for (const descriptor of roots) await finishUnmount(descriptor);
  }
}
