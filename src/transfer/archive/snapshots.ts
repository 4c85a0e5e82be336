import type { Json } from "../../api/common.js";
import type { ImageFormat, ImportOptions, ImportResult } from "../../api/images.js";
import { throwIfAborted } from "../../errors.js";
import { applyLayer } from "../../layers/apply.js";
import { measure } from "../../layers/diff.js";
import { toText } from "../../layers/encoding/paths.js";
import { EMPTY_TREE } from "../../layers/entry.js";
import { digestOf, formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { newId } from "../../platform/ids.js";
import type { SnapshotRecord, SnapshotRow } from "../../store/catalog/snapshots.js";
import { Draft } from "../../store/packs/draft.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { holdAll } from "../../tree/holds.js";
import { finishImport } from "../commit.js";
import { ArchiveIngest } from "./ingest.js";
import { MemoryTree } from "./memory-tree.js";
import { withIdOfNamesake, withIdsOfImage } from "./repeats.js";

/** Builds a chain of snapshots, one for each archive. Nothing is visible in the store before `commit`. */
export class SnapshotChain {
  readonly files: MemoryTree;
  readonly ingest: ArchiveIngest;
  readonly #storage: Storage;
  readonly #options: ImportOptions;
  readonly #draft: Draft;
  readonly #records: SnapshotRecord[] = [];

  private constructor(storage: Storage, session: WriteSession, options: ImportOptions) {
    this.files = new MemoryTree(options, storage.context.timeSlice);
    this.#storage = storage;
    this.#options = options;
    this.#draft = new Draft(storage, session);
    this.ingest = new ArchiveIngest(storage, this.#draft, options.signal);
  }

  static run(
    storage: Storage,
    options: ImportOptions,
    work: (chain: SnapshotChain) => Promise<ImportResult>,
  ): Promise<ImportResult> {
    const rules = { enforcesQuota: true, atomic: true };
    return WriteSession.run(storage, rules, (session) => work(new SnapshotChain(storage, session, options)));
  }

  /**
   * Makes a snapshot of the current files. A `parent` from the store contributes no files, and the caller must hold
   * it.
   */
  async snapshot(about: { parent?: SnapshotRecord; description?: string; config?: Json }): Promise<void> {
    const below = this.#records.at(-1);
    const { parent = below, description = null, config = null } = about;
    const { signal, trusted = false } = this.#options;
    const layer = await this.files.finishLayer();
    const files = await applyLayer(this.#draft, rootsOf(below).files, layer, () => throwIfAborted(signal));
    const roots = { files, state: EMPTY_TREE };
    this.#records.push({
      id: newId(),
      parent: parent?.id ?? null,
      digest: digestOf(roots, this.#storage.context.codec),
      roots: formatRoots(roots),
      name: null,
      description,
      labels: {},
      createdAt: Date.now(),
      workspace: null,
      config,
      compat: {},
      trusted,
      stats: await measure(this.#draft, rootsOf(parent), roots),
      exclude: [],
      ignored: [],
      maxFileSize: null,
      skipped: [],
      unstable: [],
    });
  }

  /**
   * The caller's name, description and labels go to the top snapshot. `image` identifies the OCI image that the
   * snapshots were made from. Those that an earlier import has added are not added again.
   */
  async commit(format: ImageFormat, image?: string): Promise<ImportResult> {
    const [storage, options] = [this.#storage, this.#options];
    const top = this.#records.at(-1) as SnapshotRecord;
    const { name = null, description = top.description, labels } = options;
    Object.assign(top, { name, description, labels: { ...labels } });
    let records = this.#records;
    const findEarlier = (): SnapshotRow[] => {
      records =
        image === undefined
          ? [withIdOfNamesake(storage.catalog, top)]
          : withIdsOfImage(storage.catalog, this.#records, image, options);
      return records.flatMap(({ id }) => storage.catalog.snapshots.get(id) ?? []);
    };
    const finish = (): Promise<ImportResult> => finishImport(storage, this.#draft, format, records, options);
    const result = await holdAll(storage, findEarlier, finish);
    const { privileged } = this.files;
    return privileged ? { ...result, privileged: { path: toText(privileged), area: "files" } } : result;
  }
}
