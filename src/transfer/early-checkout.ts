/** Checks out a tree while its chunks are still being downloaded. Each file is written once its chunks are stored. */
import type { StageItem } from "../files/checkout/items.js";
import { stage, withContent } from "../files/checkout/stage.js";
import type { checkOut } from "../files/checkout/staging.js";
import { fingerprintOf } from "../files/ignore/rules.js";
import { type Extent, readExtentPage } from "../layers/content.js";
import { ROOT } from "../layers/encoding/paths.js";
import { directoryEntry, PLAIN_DIRECTORY, type Tree } from "../layers/entry.js";
import type { Hash, ObjectSource } from "../layers/packs/object.js";

/** A checkout writes larger files last, in ranges, so their chunks should be downloaded last. */
export const LARGE_FILE_BYTES = 8 * 1024 * 1024;

/** The objects that a download has yet to put in the catalog. */
export class PendingObjects {
  /** The chunks of the large files that a checkout has met, by the leaf that lists them, in the order of writing. */
  readonly largeLeaves = new Map<Hash, Hash[]>();
  readonly #waiting: Map<Hash, (() => void)[] | undefined>;
  #sleepers: (() => void)[] = [];
  #failure: { error: unknown } | undefined;

  constructor(objects: readonly Extent[]) {
    this.#waiting = new Map();
    for (const { hash } of objects) this.#waiting.set(hash, undefined);
  }

  /** Calls `then` once none of these is pending, which may be at once. */
  after(hashes: readonly Hash[], then: () => void): void {
    const hash = hashes.findLast((each) => this.#waiting.has(each));
    if (hash === undefined) then();
    else if (!this.#waiting.get(hash)?.push(() => this.after(hashes, then)))
      this.#waiting.set(hash, [() => this.after(hashes, then)]);
  }

  /** Resolves once `isMet`, which is asked again whenever objects are stored. */
  async until(isMet: () => boolean): Promise<void> {
    while (!this.#failure && !isMet()) await new Promise<void>((resolve) => this.#sleepers.push(resolve));
    if (this.#failure) throw this.#failure.error;
  }

  untilStored(hashes: readonly Hash[]): Promise<void> {
    return this.until(() => !hashes.some((hash) => this.#waiting.has(hash)));
  }

  stored(hashes: readonly Hash[]): void {
    const callbacks = hashes.flatMap((hash) => this.#waiting.get(hash) ?? []);
    for (const hash of hashes) this.#waiting.delete(hash);
    for (const callback of [...callbacks, ...this.#sleepers.splice(0)]) callback();
  }

  fail(error: unknown): void {
    this.#failure ??= { error };
    this.stored([]);
  }
}

/** Adds the chunks that each leaf of a file's extent pages lists, by the leaf's hash. */
async function addLeaves(
  objects: ObjectSource,
  span: Extent,
  leaves: Map<Hash, Hash[]>,
): Promise<Map<Hash, Hash[]>> {
  const { height, extents } = await readExtentPage(objects, span);
  if (height > 0) for (const extent of extents) await addLeaves(objects, extent, leaves);
  else
    leaves.set(
      span.hash,
      extents.map(({ hash }) => hash),
    );
  return leaves;
}

async function* inOrderOfArrival(
  objects: ObjectSource,
  tree: Tree,
  pending: PendingObjects,
): AsyncGenerator<StageItem> {
  const ready: StageItem[] = [];
  let left = 0;
  for await (const item of withContent(objects, [
    { path: ROOT, at: ROOT, entry: directoryEntry(ROOT, PLAIN_DIRECTORY, tree) },
  ])) {
    const { entry } = item;
    let chunks = entry.type === "file" ? [entry.hash] : [];
    if (entry.type === "file" && entry.listed) {
      const isLarge = entry.size > LARGE_FILE_BYTES;
      const leaves = await addLeaves(
        objects,
        { hash: entry.hash, length: entry.size },
        isLarge ? pending.largeLeaves : new Map(),
      );
      chunks = isLarge ? [] : [...leaves.values()].flat();
    }
    left++;
    pending.after(chunks, () => ready.push(item));
    left -= ready.length;
    if (ready.length > 0) yield* ready.splice(0);
  }
  while (left > 0) {
    await pending.until(() => ready.length > 0);
    left -= ready.length;
    yield* ready.splice(0);
  }
}

/** The tree's pages must be in the catalog, and audited. `pages` reads them without the catalog, which is busy. */
export function earlyCheckOut(pages: ObjectSource, pending: PendingObjects): typeof checkOut {
  return (storage, tree, saved, staging, call, relocate) => {
    // A checkout reads a large file's leaves as it goes, so holding one back makes it wait for just those chunks.
    const objects: ObjectSource = {
      async get(hash, length) {
        await pending.untilStored(pending.largeLeaves.get(hash) ?? []);
        return pages.get(hash, length);
      },
    };
    const request = {
      target: { staging, policy: { trusted: saved.trusted } },
      items: inOrderOfArrival(pages, tree, pending),
      bytes: tree.bytes,
      objects,
      relocate,
      fingerprint: fingerprintOf(storage.context, saved),
    };
    return stage(storage, request, call);
  };
}
