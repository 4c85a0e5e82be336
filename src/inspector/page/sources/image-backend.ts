/** The backend for an image. It uses the same reader as `openImage`. */
import { sha256 } from "@noble/hashes/sha2.js";
import { throwIfAborted } from "../../../errors.js";
import type { Area, Change, Problem, Snapshot, TreeNode } from "../../../index.js";
import { describeChange } from "../../../layers/describe.js";
import { compareDirectories, type Difference } from "../../../layers/diff.js";
import { type Path, parsePath, ROOT, toText } from "../../../layers/encoding/paths.js";
import { EMPTY_TREE, type Tree, treeOf } from "../../../layers/entry.js";
import { parseRoots } from "../../../layers/entry-codec.js";
import { NO_HASH, type ObjectSource } from "../../../layers/packs/object.js";
import type { RangeSource } from "../../../layers/packs/pack-reader.js";
import { TreeReader } from "../../../layers/view.js";
import { writeZip } from "../../../transfer/archive/zip/write.js";
import { keyText } from "../../../transfer/encryption/key.js";
import { asImageError } from "../../../transfer/errors.js";
import { decryptedRanges } from "../../../transfer/image/decrypt.js";
import { ImageReader } from "../../../transfer/image/reader.js";
import { describeSnapshot, scopeOf, treeRows } from "../../../tree/graph.js";
import { history } from "../../../tree/history.js";
import { type Backend, type Call, type DiffScope, type Files, notZipped } from "../../backend.js";
import type { About, SnapshotPath } from "../../protocol.js";
import { BROWSER_CIPHERS } from "./ciphers.js";
import { BROWSER_CODEC } from "./codec.js";
import { BROWSER_ZIP_CODEC } from "./zip-codec.js";

/**
 * Work served from caches never waits, so it yields to the event loop after this long to let other questions and
 * cancellations run.
 */
const SLICE_MS = 30;
let sliceEnd = 0;

async function yieldToEventLoop(signal: AbortSignal): Promise<void> {
  if (performance.now() > sliceEnd) {
    await new Promise((resolve) => setTimeout(resolve));
    sliceEnd = performance.now() + SLICE_MS;
  }
  throwIfAborted(signal);
}

export class ImageBackend implements Backend {
  readonly explain = asImageError;
  readonly #source: RangeSource;
  /** Set by `about`, which is the first question. */
  #reader!: ImageReader;
  #plain!: () => RangeSource;

  constructor(source: RangeSource) {
    this.#source = source;
  }

  /** Opens a new reader, and reports the bytes that it reads as progress towards `total`. */
  #open({ signal, onProgress }: Call, total: number): Promise<ImageReader> {
    const source = this.#plain();
    let done = 0;
    const read: RangeSource["read"] = (offset, length) => {
      throwIfAborted(signal);
      done = Math.min(done + length, total);
      onProgress({ done, total });
      return source.read(offset, length);
    };
    return ImageReader.open({ size: source.size, read }, BROWSER_CODEC, { salvage: true });
  }

  #objects({ signal }: Call): ObjectSource {
    return { get: (hash) => yieldToEventLoop(signal).then(() => this.#reader.objects.get(hash)) };
  }

  #root(id: string | null, area: Area): Tree {
    return id === null ? EMPTY_TREE : parseRoots(this.#reader.find(id).roots)[area];
  }

  async about(call: Call, key?: string): Promise<About> {
    if (key !== undefined) keyText(key, "The key");
    this.#plain = await decryptedRanges(this.#source, key, BROWSER_CIPHERS);
    // The reader outlives this call, so it cannot use the call's signal. Opening is cancelled by terminating the
    // worker.
    this.#reader = await this.#open({ ...call, signal: new AbortController().signal }, this.#source.size);
    return { base: this.#reader.base?.id ?? null, damage: this.#reader.damage ?? null };
  }

  async get(id: string): Promise<Snapshot> {
    return describeSnapshot(this.#reader.find(id));
  }

  tree(): Promise<TreeNode[]> {
    return treeRows(this.#reader);
  }

  async files(snapshot: string, area: Area, call: Call): Promise<Files> {
    const files = new TreeReader(this.#objects(call), this.#root(snapshot, area));
    return {
      readdir: (path) => files.readdir(path),
      async *read(path, range) {
        yield* (await files.open(path, range)).blocks;
      },
      async close() {},
    };
  }

  /**
   * Unlike the library's diff, this continues past an unreadable directory. A thin image's diff from the empty
   * state lists only what the image contains, which approximates its changes from its base.
   */
  async *diff(a: string | null, b: string, which: DiffScope, call: Call): AsyncGenerator<Change> {
    const { area = "files", maxDepth = Number.POSITIVE_INFINITY } = which;
    const [objects, scope] = [this.#objects(call), scopeOf(which)];
    const reader = this.#reader;
    const isOverBase = a === null && reader.base !== null;
    async function isNew({ path, after }: Difference): Promise<boolean> {
      const hash = after?.type === "file" ? after.hash : treeOf(after).hash;
      if (hash !== NO_HASH) return reader.hasObject(hash);
      call.onGap({ path: toText(path), message: "It has no content to compare.", isUncompared: true });
      return false;
    }
    async function* below(path: Path, depth: number, before: Tree, after: Tree): AsyncGenerator<Change> {
      const differences = await compareDirectories(objects, path, before, after).catch((error) => {
        throwIfAborted(call.signal);
        call.onGap({ path: toText(path), message: asImageError(error).message });
        return [];
      });
      for (const difference of differences.filter((each) => scope.touches(each.path))) {
        if (isOverBase && !(await isNew(difference))) continue;
        const change = scope.includes(difference.path) && describeChange(difference);
        if (change) yield change;
        const [old, fresh] = [treeOf(difference.before), treeOf(difference.after)];
        if (old.hash !== fresh.hash && depth < maxDepth) yield* below(difference.path, depth + 1, old, fresh);
      }
    }
    await yieldToEventLoop(call.signal);
    const root = this.#root(b, area);
    if (isOverBase && (root.hash === NO_HASH || !(await reader.hasObject(root.hash)))) return;
    yield* below(ROOT, 1, this.#root(a, area), root);
  }

  async lastChange({ snapshot, area, path }: SnapshotPath, call: Call): Promise<Snapshot | undefined> {
    const reading = { objects: this.#objects(call), pause: () => yieldToEventLoop(call.signal) };
    return (
      await history(this.#reader, () => this.#reader.find(snapshot), { area, paths: [path], limit: 1 }, reading)
    )[0];
  }

  async *zip({ snapshot, area, path }: SnapshotPath, call: Call): AsyncGenerator<Uint8Array> {
    const objects = this.#objects(call);
    const tree = await new TreeReader(objects, this.#root(snapshot, area)).directory(parsePath(path));
    let done = 0;
    const advance = (bytes: number): Promise<void> => {
      done += bytes;
      call.onProgress({ done, total: tree.bytes });
      return yieldToEventLoop(call.signal);
    };
    yield* writeZip({ objects, advance }, tree, BROWSER_ZIP_CODEC, (omitted) => call.onGap(notZipped(omitted)));
  }

  async verify(call: Call): Promise<Problem[]> {
    // The file is read once for its objects and once for its checksum, and before that once to salvage it.
    const reader = await this.#open(call, this.#source.size * (this.#reader.damage ? 3 : 2));
    return (await reader.verify(sha256.create(), () => {}, call.signal)).problems;
  }
}
