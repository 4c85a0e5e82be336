/**
 * Tracks the open logs that a restore truncates in one directory, and the lines appended to them since the capture.
 */
import type { DirectoryHandle } from "../../files/directory.js";
import { type Log, type TruncatedLog, truncateLogs } from "../../files/in-use/logs.js";
import { applyLayer } from "../../layers/apply.js";
import { type Extent, piecesOf } from "../../layers/content.js";
import { lookup } from "../../layers/directory.js";
import { nameOf, type Path } from "../../layers/encoding/paths.js";
import { fileEntry, type Tree } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import { NO_HASH } from "../../layers/packs/object.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";

export class Logs {
  readonly #storage: Storage;
  readonly #draft: Draft;
  /** The live tree as it was captured and committed. */
  readonly #live: Tree;
  /** The truncations of each log, in order. On a full disk a log is truncated twice. */
  readonly #cuts = new Map<Path, TruncatedLog[]>();

  constructor(storage: Storage, draft: Draft, live: Tree) {
    this.#storage = storage;
    this.#draft = draft;
    this.#live = live;
  }

  async #extentsOf(path: Path): Promise<(Extent & { offset: number })[]> {
    const [entry, extents] = [await lookup(this.#draft, this.#live, path), [] as (Extent & { offset: number })[]];
    if (entry?.type === "file")
      for await (const { offset, extent } of piecesOf(this.#draft, entry)) extents.push({ ...extent, offset });
    return extents;
  }

  /** Returns the log's last saved chunk, which appended bytes may extend. */
  async #savedEnd(path: Path): Promise<Log["saved"]> {
    if (!this.#draft.session) return undefined;
    const last = this.#cuts.has(path) ? undefined : (await this.#extentsOf(path)).at(-1);
    if (!last) return { offset: 0, bytes: new Uint8Array(0) };
    if (last.hash === NO_HASH) return { offset: last.offset + last.length, bytes: new Uint8Array(0) };
    return { offset: last.offset, bytes: await this.#draft.get(last.hash, last.length) };
  }

  /** Truncates the logs, and returns those that now have the target's content. */
  async cut(
    logs: readonly Omit<Log, "saved">[],
    request: { workspace: DirectoryHandle; spare?: DirectoryHandle; suspendsWriters: boolean; needsRoom: boolean },
  ): Promise<Set<Path>> {
    const input: Log[] = [];
    for (const log of logs) input.push({ ...log, saved: await this.#savedEnd(log.path) });
    const cut = logs.length > 0 ? await this.#storage.helpers.run(truncateLogs, { ...request, logs: input }) : [];
    for (const log of cut) this.#cuts.set(log.path, [...(this.#cuts.get(log.path) ?? []), log]);
    return new Set(cut.filter(({ isRestored }) => isRestored).map(({ path }) => path));
  }

  /** Returns the undo point's tree with the full content of the truncated logs. */
  async addTo(tree: Tree): Promise<Tree> {
    const layer = new Layer();
    for (const [path, cuts] of this.#draft.session ? this.#cuts : []) {
      const [first, last] = [cuts[0], cuts.at(-1)] as [TruncatedLog, TruncatedLog];
      const head = (await this.#extentsOf(path)).filter(({ offset }) => offset < first.tail.offset);
      const content = await this.#draft.putFile(Buffer.concat(cuts.map(({ tail }) => tail.bytes)), head);
      layer.set(path, fileEntry(nameOf(path), last.metadata, content));
    }
    return applyLayer(this.#draft, tree, layer);
  }
}
