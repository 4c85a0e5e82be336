/**
 * A revert by swapping the mount: an empty upper directory, over the target's cached layer.
 *
 * The row names the generation, and nothing is mounted while it changes. So whenever a crash comes, the workspace's
 * next use mounts what the row says, and the revert's journal does the rest.
 */

import { closeSync, openSync } from "node:fs";
import type { LongCall } from "../../../api/common.js";
import { unlessDamage } from "../../../errors.js";
import type { Exchange } from "../../../files/checkout/checkout.js";
import { halfSwapped } from "../../../files/checkout/rename.js";
import { handleOf } from "../../../files/directory.js";
import { ROOT } from "../../../layers/encoding/paths.js";
import { isMountedElsewhere, mountAt, reattach } from "../../../platform/mounts.js";
import type { DirectoryUpdate, UnappliedRow } from "../../../store/catalog/directories.js";
import type { Mounting } from "../../../store/catalog/workspaces.js";
import type { Lease } from "../../../store/leases.js";
import type { Storage } from "../../../store/storage.js";
import { commit } from "../../commit.js";
import { rootsToRelocate } from "../../references.js";
import type { Replacement } from "../driver.js";
import { leaseLayer } from "./cache/cache.js";
import { unappliedOf } from "./cache/layer.js";
import { deleteLater } from "./cleanup.js";
import { copyMetadata, NewGeneration, pathsOf } from "./generation.js";
import { moveHiddenWrites } from "./hidden-writes.js";
import { holdLayerOf } from "./lower.js";
import {
  detach,
  finishCarry,
  finishUnmount,
  isMounted,
  type Mountable,
  mount,
  tryDetach,
  upperOf,
} from "./mount.js";
import { isPossible, unappliedIn } from "./remount-rules.js";
import { hasChanged } from "./search.js";
import { fillUpper } from "./upper.js";

/** A mount that stays busy for longer is reverted in place. */
const TIMEOUT_MS = 50;

/** A generation, with what the catalog is to know while it is the workspace's. */
interface Side {
  mounting: Mounting;
  shortfalls: UnappliedRow[];
}

interface Parts {
  row: Mountable;
  request: Replacement;
  old: Side;
  next: Side;
  /** The shortfalls that the revert reports. */
  unapplied: UnappliedRow[];
  /** Lets go of the next generation's layer. */
  release(): void;
}

export class Remount implements Exchange {
  readonly area = "files";
  readonly isUnsynced: boolean;
  readonly #storage: Storage;
  readonly #parts: Parts;
  /** The row will no longer keep it, and the swap may be taken back. */
  readonly #oldLayer: Lease;
  /** The root of the old mount while that is out of sight. */
  #oldRoot: number | undefined;
  #newRoot: number | undefined;
  /** The directory under the mount, which a process finds at the path between two mounts. */
  #covered: number | undefined;

  private constructor(storage: Storage, parts: Parts) {
    this.#storage = storage;
    this.#parts = parts;
    this.isUnsynced = rootsToRelocate(parts.row, parts.request.to.saved).size > 0;
    this.#oldLayer = leaseLayer(storage, parts.old.mounting.layer);
  }

  /** Undefined if the revert must be made in place. */
  static async prepare(
    storage: Storage,
    row: Mountable,
    request: Replacement,
    call: LongCall,
  ): Promise<Remount | undefined> {
    if (!(await isPossible(storage, row, request))) return undefined;
    const { catalog, layout } = storage;
    const { saved, active } = request.to;
    const { mounting: current } = row;
    // A layer needs all of the target that is not cached, and a checkout only what differs from the files.
    const wanted = { saved, snapshot: active, marks: current.marks, current };
    const held = await holdLayerOf(storage, wanted, call).catch(unlessDamage);
    if (!held) return undefined;
    const { layer, release } = held;
    let generation: NewGeneration | undefined;
    let remount: Remount | undefined;
    try {
      const old = {
        mounting: current,
        shortfalls: catalog.directories.unapplied({ workspace: row.key, area: "files" }),
      };
      const shortfalls = await unappliedOf(layout, layer);
      const unapplied = unappliedIn(request.plan, shortfalls, old.shortfalls);
      if (!unapplied) return undefined;
      generation = await NewGeneration.create(storage, row.id, layer);
      await fillUpper(
        storage,
        generation,
        { carried: request.leftOut, references: rootsToRelocate(row, saved), path: row.path },
        call,
      );
      copyMetadata(generation.upper.path, row.path, current.marks);
      await generation.unsynced.sync();
      const next = { mounting: generation.mounting, shortfalls };
      remount = new Remount(storage, { row, request, old, next, unapplied, release });
      return remount;
    } finally {
      if (!remount) release();
      if (!remount) await generation?.discard().catch(() => {});
    }
  }

  get #current(): Mountable {
    return this.#storage.catalog.workspaces.get(this.#parts.row.id) as Mountable;
  }

  /** Has the row name `to`, unless it does. */
  async #select({ mounting, shortfalls }: Side, from: Side): Promise<Mountable> {
    const row = this.#current;
    if (row.mounting.generation === mounting.generation) return row;
    const { leftOut: paths } = this.#parts.request;
    const carry = paths.length > 0 ? { from: from.mounting.generation, paths } : null;
    const directories: DirectoryUpdate[] = [
      { workspace: row.key, area: "files", uncache: [ROOT], appliedBelow: [ROOT], unapplied: shortfalls },
    ];
    return (await commit(this.#storage, {
      id: row.id,
      patch: { mounting: { ...mounting, carry } },
      directories,
    })) as Mountable;
  }

  async swap(): Promise<DirectoryUpdate | undefined> {
    const storage = this.#storage;
    const { row, request, old, next, unapplied } = this.#parts;
    const [upper, since] = [handleOf(upperOf(storage, row)), request.timestamp];
    // What was written since the capture is in no undo point, and only a checkout would add it.
    const wasWritten = async (): Promise<boolean> =>
      since !== undefined && hasChanged(storage.context, upper, since, request.leftOut);
    // A process that has just written is likely to do so again, and must not find the path unmounted.
    if (await wasWritten()) return undefined;
    const device = mountAt(row.path)?.device;
    this.#oldRoot = await tryDetach(storage, row, TIMEOUT_MS);
    if (this.#oldRoot === undefined) return undefined;
    try {
      this.#covered ??= openSync(row.path, "r");
      if ((await wasWritten()) || isMountedElsewhere(device)) {
        await this.unswap();
        return undefined;
      }
      await storage.failpoint("overlay:switch");
      await mount(storage, await this.#select(next, old), { mayBeElsewhere: false });
    } catch (error) {
      await this.unswap().catch(() => {
        throw halfSwapped(error);
      });
      throw error;
    }
    return { workspace: row.key, area: "files", unapplied };
  }

  async unswap(): Promise<void> {
    const [storage, root] = [this.#storage, this.#oldRoot];
    if (root === undefined) return;
    if (isMounted(storage.context, this.#current)) this.#newRoot = await detach(storage, this.#current, TIMEOUT_MS);
    const row = await this.#select(this.#parts.old, this.#parts.next);
    await finishCarry(storage, row);
    this.#oldRoot = undefined;
    reattach(root, row.path);
  }

  /** Ends whichever generation lost. */
  async clear(): Promise<void> {
    const [storage, row] = [this.#storage, this.#current];
    const { old, next, release } = this.#parts;
    release();
    this.#oldLayer.release();
    const lost = row.mounting.generation === old.mounting.generation ? next : old;
    const roots = [this.#oldRoot, this.#newRoot].filter((root) => root !== undefined);
    // Until the row's generation has been mounted, the other may still hold paths that are to be carried over.
    if (isMounted(storage.context, row))
      await deleteLater(storage, roots.shift(), pathsOf(storage.layout, row.id, lost.mounting.generation).root);
    for (const root of roots) await finishUnmount(root);
    if (this.#covered === undefined) return;
    // What stays hidden keeps the workspace from being mounted again or destroyed, with a message that names it.
    const { timestamp } = this.#parts.request;
    if (timestamp && isMounted(storage.context, row))
      await moveHiddenWrites(storage, row, this.#covered, timestamp).catch(() => {});
    closeSync(this.#covered);
  }
}
