/**
 * Carries out a plan in a directory that is in use: it builds the new entries in a staging directory, then swaps
 * them in.
 */

import { join } from "node:path";
import type { Area, LongCall } from "../../api/common.js";
import type { Difference } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { ancestorsOf, type Name, nameOf, type Path, parentOf, ROOT, Scope } from "../../layers/encoding/paths.js";
import { bytesOf, type Entry, sameInode, sameXattrs, type Tree } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import { isDevice } from "../../layers/privileges.js";
import { bootId } from "../../platform/processes.js";
import type { AreaKey, DirectoryUpdate } from "../../store/catalog/directories.js";
import type { Storage } from "../../store/storage.js";
import { type DirectoryHandle, handleOf, namesIn } from "../directory.js";
import { erasePaths } from "../erase.js";
import type { ReferenceRoots } from "../relocate/references.js";
import type { Policy } from "../set-metadata.js";
import type { Timestamp } from "../timestamp.js";
import type { StageItem, StageOutput } from "./items.js";
import type { CheckoutPlan } from "./plan.js";
import type { Relocate } from "./relocate.js";
import { type StageRequest, stage, withContent } from "./stage.js";
import { clearStaging, createStaging, renameStaging } from "./staging.js";
import { prepareSwap, type Swap, type SwapLog, swapEntries, unswapEntries } from "./swap.js";
import { withPresentTime } from "./touch.js";

/** New content for a directory that is in use, ready to replace the old content. */
export interface Exchange {
  readonly area: Area;
  /** Whether it writes files without syncing them. */
  readonly isUnsynced: boolean;
  /**
   * Swaps in all of the new content or none. `since` is when the files were captured. Returns the update for the
   * catalog, or undefined if a mount could not be replaced because it has come into use.
   */
  swap(since: Timestamp | undefined): Promise<DirectoryUpdate | undefined>;
  /** Rolls back the swap, if there was one. */
  unswap(): Promise<void>;
  /** Deletes the content that is not in use: the old after a swap, and the new otherwise. */
  clear(): Promise<void>;
}

/**
 * The subdirectory of the staging directory that receives replaced entries. The name includes the boot id, because
 * its content cannot be trusted after a reboot.
 */
export function discardedName(): Name {
  return `old-${bootId().slice(-12)}` as Name;
}

const SPARE = "spare";
const LATE = "late";
const EPOCH: Timestamp = { seconds: 0, nanoseconds: 0 };

interface CheckoutRequest {
  workspace: DirectoryHandle;
  key: AreaKey;
  stagingName: string;
  live: Tree;
  plan: CheckoutPlan;
  policy: Policy;
  /** Whether regular files get the present time. */
  touch: boolean;
  /** The target's files that need relocation. */
  references: ReferenceRoots;
  fingerprint: string;
}

export class Checkout implements Exchange {
  readonly isUnsynced = true;
  readonly #storage: Storage;
  readonly #request: CheckoutRequest;
  readonly #swap: Swap;
  #staged: StageOutput = { unapplied: [], records: [] };
  #log: SwapLog | undefined;

  /** Creates the staging directory inside the workspace, because only from there is a rename sure to work. */
  constructor(storage: Storage, request: CheckoutRequest) {
    const { workspace, stagingName, plan } = request;
    this.#storage = storage;
    this.#request = request;
    this.#swap = {
      workspace,
      staging: createStaging(join(workspace.path, stagingName), workspace),
      moves: plan.moves.map(({ path, before, after }, index) => ({
        path,
        staged: after && (`new${index}` as Name),
        existed: before !== undefined,
      })),
      discard: { name: discardedName(), since: EPOCH },
      directories: plan.directories.map((step) => [step.path, step.after as Entry, this.#policyFor(step)]),
    };
  }

  get area(): Area {
    return this.#request.key.area;
  }

  get workspace(): DirectoryHandle {
    return this.#request.workspace;
  }

  get plan(): CheckoutPlan {
    return this.#request.plan;
  }

  /** The directory that holds the entries that the swap moved out, each at its original path. */
  get discarded(): DirectoryHandle {
    return handleOf(join(this.#swap.staging.path, discardedName()));
  }

  /** The paths that changed between the capture and the swap. */
  get changed(): Path[] {
    return this.#log?.changed ?? [];
  }

  /**
   * A directory may keep its current metadata, as above the paths of a partial revert. Metadata that was withheld
   * as untrusted then stays withheld, even if the target is trusted.
   */
  #policyFor({ path, before, after }: Difference): Policy {
    const { key, policy } = this.#request;
    if (!before || !after || !sameXattrs(before.xattrs, after.xattrs)) return policy;
    const unapplied = this.#storage.catalog.directories.unappliedAt(key, parentOf(path), nameOf(path));
    return unapplied?.withheld ? { ...policy, trusted: false } : policy;
  }

  #relocation(tops: readonly StageItem[]): Relocate {
    const { references, workspace } = this.#request;
    const staged = new Map(references.size > 0 ? tops.map(({ path, at }) => [path, at]) : []);
    const files = [...references].flatMap(([path, root]): Relocate["files"] => {
      const top = [path, ...ancestorsOf([path])].find((each) => staged.has(each));
      return top === undefined ? [] : [[path, (staged.get(top) + path.slice(top.length)) as Path, root]];
    });
    return { files, to: workspace.path };
  }

  async stage(objects: ObjectSource, call: LongCall): Promise<void> {
    const { workspace, key, live, plan, policy, touch, fingerprint } = this.#request;
    // Create these directories now, so that nothing after the swap needs space on a full disk.
    for (const name of [LATE, SPARE]) createStaging(join(this.#swap.staging.path, name), this.#swap.staging);
    await prepareSwap(this.#storage.context, this.#swap, discardedName());
    const tops = plan.moves.flatMap(({ path, after }, index): StageItem[] =>
      after ? [{ path, at: this.#swap.moves[index]?.staged as Name, entry: after }] : [],
    );
    const moved = new Scope(plan.moves.map(({ path }) => path));
    const request: StageRequest = {
      target: { staging: this.#swap.staging, policy },
      items: touch ? withPresentTime(() => withContent(objects, tops)) : withContent(objects, tops),
      bytes: tops.reduce((sum, { entry }) => sum + bytesOf(entry), 0),
      fingerprint,
      relocate: this.#relocation(tops),
      findOriginal: async (entry) => {
        const first = moved.includes(entry.link) ? undefined : await lookup(objects, live, entry.link);
        if (!first || !sameInode(first, entry)) return undefined;
        const unapplied = this.#storage.catalog.directories.unappliedAt(
          key,
          parentOf(entry.link),
          nameOf(entry.link),
        );
        return { original: { handle: workspace, at: entry.link }, unapplied };
      },
    };
    this.#staged = await stage(this.#storage, request, call);
  }

  async swap(since = EPOCH): Promise<DirectoryUpdate> {
    const { key, plan } = this.#request;
    this.#swap.discard = { name: discardedName(), since };
    this.#log = await swapEntries(this.#storage.context, this.#swap);
    // This includes added directories, since there may still be records of an earlier directory at the same path.
    const replaced = plan.moves
      .filter(({ before, after }) => before?.type === "directory" || after?.type === "directory")
      .map(({ path }) => path);
    // Adding or removing a device that could not be created does not change its directory's listing.
    const unlisted = plan.moves
      .filter(({ before, after }) => isDevice(before) || isDevice(after))
      .map(({ path }) => parentOf(path));
    return {
      ...key,
      staleRecords: [...replaced, ...new Set(unlisted)],
      newRecords: this.#staged.records,
      applied: [...plan.moves, ...plan.directories].map(({ path }) => path),
      appliedBelow: replaced,
      unapplied: [...this.#staged.unapplied, ...this.#log.unapplied],
    };
  }

  async unswap(): Promise<void> {
    if (this.#log) await unswapEntries(this.#storage.context, this.#swap, this.#log);
    this.#log = undefined;
  }

  /** An empty directory in the staging directory. */
  get spare(): DirectoryHandle {
    return handleOf(join(this.#swap.staging.path, SPARE));
  }

  /**
   * Deletes the replaced entries. Files written since `since` are moved to a directory, which is returned if there
   * are any.
   */
  async eraseDiscarded(since: Timestamp): Promise<DirectoryHandle | undefined> {
    const to = handleOf(join(this.#swap.staging.path, LATE));
    await erasePaths(this.#storage, this.discarded, [ROOT], { since, to });
    return namesIn(to).length > 0 ? to : undefined;
  }

  setAside(): void {
    renameStaging(this.#swap.staging.path);
  }

  async clear(): Promise<void> {
    await clearStaging(this.#storage, this.#swap.staging.path);
  }
}
