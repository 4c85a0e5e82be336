/** Carries out a plan in a directory that is in use: first beside it, then by a swap. */

import { join } from "node:path";
import type { Area, LongCall } from "../../api/common.js";
import type { Difference } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { ancestorsOf, type Name, nameOf, type Path, parentOf, ROOT, Scope } from "../../layers/encoding/paths.js";
import { bytesOf, type Entry, sameInode, sameXattrs, type Tree } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";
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

/** New content for a directory that is in use, ready to take the place of the old. */
export interface Exchange {
  readonly area: Area;
  /** Whether it writes files without syncing them. */
  readonly isUnsynced: boolean;
  /**
   * All or nothing. `since` is when the files were captured. Returns what the catalog should then know or, for a mount
   * that has come into use, nothing.
   */
  swap(since: Timestamp | undefined): Promise<DirectoryUpdate | undefined>;
  /** Takes back the swap, if there was one. */
  unswap(): Promise<void>;
  /** Deletes whichever side of the swap lost. */
  clear(): Promise<void>;
}

/** Where in a staging directory a swap puts what it discards. After a reboot, nothing there can be trusted. */
export function discardedName(): Name {
  return `old-${bootId().slice(-12)}` as Name;
}

const SPARE = "spare";
const LATE = "late";
const EPOCH: Timestamp = { seconds: 0, nanoseconds: 0 };

function isDevice(entry: Entry | undefined): boolean {
  return entry?.type === "char-device" || entry?.type === "block-device";
}

interface CheckoutRequest {
  workspace: DirectoryHandle;
  key: AreaKey;
  stagingName: string;
  live: Tree;
  plan: CheckoutPlan;
  policy: Policy;
  /** Whether regular files get the present time. */
  touch: boolean;
  /** Of the target, the files to relocate. */
  references: ReferenceRoots;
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

  /** Holds what the swap has moved out, each thing at its own path. */
  get discarded(): DirectoryHandle {
    return handleOf(join(this.#swap.staging.path, discardedName()));
  }

  /** The paths that the swap did not find as they were captured. */
  get changed(): Path[] {
    return this.#log?.changed ?? [];
  }

  /** Metadata that stays, as it does above the paths of a partial revert, is not the target's to vouch for. */
  #policyFor({ path, before, after }: Difference): Policy {
    const { key, policy } = this.#request;
    if (!before || !after || !sameXattrs(before.xattrs, after.xattrs)) return policy;
    const shortfall = this.#storage.catalog.directories.unappliedAt(key, parentOf(path), nameOf(path));
    return shortfall?.withheld ? { ...policy, trusted: false } : policy;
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
    // On a full disk, nothing after the swap must wait for room.
    for (const name of [LATE, SPARE]) createStaging(join(this.#swap.staging.path, name), this.#swap.staging);
    await prepareSwap(this.#storage.context, this.#swap, discardedName());
    const tops = plan.moves.flatMap(({ path, after }, index): StageItem[] =>
      after ? [{ path, at: this.#swap.moves[index]?.staged as Name, entry: after }] : [],
    );
    const moved = new Scope(plan.moves.map(({ path }) => path));
    const request: StageRequest = {
      site: { staging: this.#swap.staging, policy },
      items: touch ? withPresentTime(() => withContent(objects, tops)) : withContent(objects, tops),
      bytes: tops.reduce((sum, { entry }) => sum + bytesOf(entry), 0),
      fingerprint,
      relocate: this.#relocation(tops),
      findOriginal: async (entry) => {
        const first = moved.includes(entry.link) ? undefined : await lookup(objects, live, entry.link);
        if (!first || !sameInode(first, entry)) return undefined;
        const shortfall = this.#storage.catalog.directories.unappliedAt(
          key,
          parentOf(entry.link),
          nameOf(entry.link),
        );
        return { original: { place: workspace, at: entry.link }, shortfall };
      },
    };
    this.#staged = await stage(this.#storage, request, call);
  }

  async swap(since = EPOCH): Promise<DirectoryUpdate> {
    const { key, plan } = this.#request;
    this.#swap.discard = { name: discardedName(), since };
    this.#log = await swapEntries(this.#storage.context, this.#swap);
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
      applied: [...plan.moves, ...plan.directories].map(({ path }) => path),
      appliedBelow: replaced,
      unapplied: [...this.#staged.shortfalls, ...this.#log.shortfalls],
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

  /** Deletes what was discarded. Returns a directory with the files that have been written since a time, if any have. */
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
