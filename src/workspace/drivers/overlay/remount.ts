/**
 * A revert by swapping the mount: an empty upper directory, over the target's cached layer.
 *
 * The row names the current generation, and changes only while nothing is mounted. After a crash at any point, the
 * workspace's next use therefore mounts that generation, and recovery finishes the revert from its journal.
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

/** A generation, with the unapplied metadata that the catalog records while that generation is current. */
interface Side {
  mounting: Mounting;
  unapplied: UnappliedRow[];
}

interface Parts {
  row: Mountable;
  request: Replacement;
  old: Side;
  next: Side;
  /** The unapplied metadata that the revert reports. */
  reported: UnappliedRow[];
  /** Releases the lease on the next generation's layer. */
  release(): void;
}

export class Remount implements Exchange {
  readonly area = "files";
  readonly isUnsynced: boolean;
  readonly #storage: Storage;
  readonly #parts: Parts;
  /** Protects the old layer from eviction once the row no longer does, since the swap may be rolled back. */
  readonly #oldLayer: Lease;
  /** The root descriptor of the old mount while it is detached. */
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

  /** Returns undefined if the revert must be done in place, by a checkout. */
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
    // Damage may not stop a checkout: it reads only what differs from the files, while a layer needs all uncached
    // content.
    const wanted = { saved, snapshot: active, marks: current.marks, current };
    const held = await holdLayerOf(storage, wanted, call).catch(unlessDamage);
    if (!held) return undefined;
    const { layer, release } = held;
    let generation: NewGeneration | undefined;
    let remount: Remount | undefined;
    try {
      const old = {
        mounting: current,
        unapplied: catalog.directories.unapplied({ workspace: row.key, area: "files" }),
      };
      const unapplied = await unappliedOf(layout, layer);
      const reported = unappliedIn(request.plan, unapplied, old.unapplied);
      if (!reported) return undefined;
      generation = await NewGeneration.create(storage, row.id, layer);
      await fillUpper(
        storage,
        generation,
        { carried: request.leftOut, references: rootsToRelocate(row, saved), path: row.path },
        call,
      );
      copyMetadata(generation.upper.path, row.path, current.marks);
      await generation.unsynced.sync();
      const next = { mounting: generation.mounting, unapplied };
      remount = new Remount(storage, { row, request, old, next, reported, release });
      return remount;
    } finally {
      if (!remount) release();
      if (!remount) await generation?.discard().catch(() => {});
    }
  }

  get #current(): Mountable {
    return this.#storage.catalog.workspaces.get(this.#parts.row.id) as Mountable;
  }

  /** Makes the given generation current in the catalog, unless it already is. */
  async #select({ mounting, unapplied }: Side, from: Side): Promise<Mountable> {
    const row = this.#current;
    if (row.mounting.generation === mounting.generation) return row;
    const { leftOut: paths } = this.#parts.request;
    const carry = paths.length > 0 ? { from: from.mounting.generation, paths } : null;
    const directories: DirectoryUpdate[] = [
      { workspace: row.key, area: "files", staleRecords: [ROOT], appliedBelow: [ROOT], unapplied },
    ];
    return (await commit(this.#storage, {
      id: row.id,
      patch: { mounting: { ...mounting, carry } },
      directories,
    })) as Mountable;
  }

  async swap(): Promise<DirectoryUpdate | undefined> {
    const storage = this.#storage;
    const { row, request, old, next, reported } = this.#parts;
    const [upper, since] = [handleOf(upperOf(storage, row)), request.timestamp];
    // Writes since the capture are in no undo point, and only a checkout would add them to one.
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
    return { workspace: row.key, area: "files", unapplied: reported };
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

  /** Unmounts and deletes the generation that is not current. It never fails, since the revert is over. */
  async clear(): Promise<void> {
    this.#parts.release();
    this.#oldLayer.release();
    const roots = [this.#oldRoot, this.#newRoot].filter((root) => root !== undefined);
    // After a failure, gc deletes the generation. Hidden files block a later mount or destroy, with an error that
    // names them.
    await this.#retire(roots).catch(() => {});
    for (const root of roots) await finishUnmount(root).catch(() => {});
    if (this.#covered !== undefined) closeSync(this.#covered);
  }

  /** Takes from `roots` the one that it unmounts. */
  async #retire(roots: number[]): Promise<void> {
    const [storage, row] = [this.#storage, this.#current];
    const { old, next, request } = this.#parts;
    // Until the row's generation has been mounted, the other may still hold paths that are to be carried over.
    if (!isMounted(storage.context, row)) return;
    const unused = row.mounting.generation === old.mounting.generation ? next : old;
    await deleteLater(storage, roots.shift(), pathsOf(storage.layout, row.id, unused.mounting.generation).root);
    if (this.#covered !== undefined && request.timestamp)
      await moveHiddenWrites(storage, row, this.#covered, request.timestamp);
  }
}
