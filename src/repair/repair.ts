/**
 * No step of a repair leaves the store worse than it was, so an interrupted repair can simply be run again.
 *
 *   1. rebuild     the catalog, if it is lost or wrong
 *   2. set aside   damaged packs, so that nothing deduplicates against their lost objects
 *   3. heal        from duplicates, images, directories, remotes and workspaces, until nothing is missing
 *   4. replace     damaged cached layers, after step 3 has used them as a source
 *   5. report      what verify still finds
 */

import { statSync } from "node:fs";
import type { RepairOptions, RepairResult } from "../api/repair.js";
import type { Store } from "../api/store.js";
import { failure, throwIfAborted, VarveError } from "../errors.js";
import { withoutGc } from "../gc/lock.js";
import { toHex } from "../layers/encoding/bytes.js";
import { hasCatalog } from "../store/catalog/file.js";
import { recordOf } from "../store/catalog/snapshots.js";
import { ownershipFault } from "../store/owner.js";
import { Draft } from "../store/packs/draft.js";
import { WriteSession } from "../store/packs/write-session.js";
import { refillReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { catalogFault, examineCatalog } from "./check-catalog.js";
import { PackCheck } from "./check-packs.js";
import { allContents, findDamaged, type StoredContent } from "./contents.js";
import { repairDirectory } from "./directory.js";
import { copyMissing, unindexedObjects } from "./heal.js";
import { PackReports } from "./pack-reports.js";
import { rebaseWorkspaces } from "./rebase-workspaces.js";
import { rebuildCatalog } from "./rebuild.js";
import { replaceDamagedLayers } from "./replace-layers.js";
import { setAside } from "./set-aside.js";
import { openSources, ownDirectories, type Sources } from "./sources.js";
import { commitRecords, recordLosses } from "./transactions.js";
import { findProblems, storeProblem } from "./verify.js";

function snapshotsOf(contents: readonly StoredContent[]): Set<string> {
  return new Set(contents.flatMap(({ snapshot }) => snapshot ?? []));
}

class Repair {
  readonly result: RepairResult = { ok: true, problems: [], healed: [], rebuilt: null, setAside: [], notes: [] };
  readonly #storage: Storage;
  readonly #options: RepairOptions;
  readonly #sources: Sources;
  readonly #reports: PackReports;

  constructor(storage: Storage, options: RepairOptions, sources: Sources) {
    this.#storage = storage;
    this.#options = options;
    this.#sources = sources;
    this.#reports = new PackReports(storage, { ...options, full: true });
  }

  async run(): Promise<void> {
    const storage = this.#storage;
    const { signal, rebuild } = this.#options;
    this.result.notes.push(...(await repairDirectory(storage)));
    const identity = (): number | undefined => statSync(storage.layout.catalog, { throwIfNoEntry: false })?.ino;
    const examined = identity();
    if (!rebuild && (await this.#repairIfCatalogIsIntact())) return;
    await storage.catalogLock.exclusive(signal, async () => {
      // Another repair has already replaced the catalog.
      if (!rebuild && identity() !== examined && hasCatalog(storage.layout)) return;
      const { rebuilt, notes, setAside } = await rebuildCatalog(storage, this.#reports, this.#options);
      this.result.rebuilt = rebuilt;
      this.result.notes.push(...notes);
      this.result.setAside.push(...setAside);
    });
    await this.#withoutGc(async () => this.#repairContents(await this.#checkPacks()));
  }

  #withoutGc<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#storage.catalogLock.shared(() => withoutGc(this.#storage, this.#options.signal, work));
  }

  #checkPacks(): Promise<PackCheck> {
    return PackCheck.take(this.#storage, this.#reports, { ...this.#options, full: true });
  }

  /** Returns false, having repaired nothing, if the catalog must be rebuilt first. */
  async #repairIfCatalogIsIntact(): Promise<boolean> {
    let isIntact = false;
    try {
      await this.#withoutGc(async () => {
        if ((await examineCatalog(this.#storage)).faults.length > 0) return;
        const packCheck = await this.#checkPacks();
        isIntact = packCheck.wrongRows === 0;
        if (isIntact) await this.#repairContents(packCheck);
      });
    } catch (error) {
      if (isIntact || catalogFault(error) === undefined) throw error;
    }
    return isIntact;
  }

  async #repairContents(packCheck: PackCheck): Promise<void> {
    const [storage, result] = [this.#storage, this.result];
    const { signal } = this.#options;
    const packs = [...packCheck.damagedPacks.values()];
    const atFirst = await this.#damagedAmong(packs.length > 0 ? await allContents(storage) : [], packCheck.lost);
    result.setAside.push(...(await setAside(storage, packs, this.#options)));
    await this.#rewriteRecords();
    const damaged = await this.#damagedAmong(await allContents(storage));
    const left = damaged.length > 0 ? await this.#heal(damaged) : [];
    if (left.length > 0 || storage.catalog.objects.hasLosses())
      await storage.transact(recordLosses, left.length > 0);
    const stillDamaged = snapshotsOf(left);
    result.notes.push(...(await rebaseWorkspaces(storage, stillDamaged, signal)));
    result.healed = [...snapshotsOf([...atFirst, ...damaged])].filter((id) => !stillDamaged.has(id));
    const layers = await replaceDamagedLayers(storage, this.#options);
    result.setAside.push(...layers.setAside);
    result.notes.push(...layers.notes);
    result.problems = [
      ...(await findProblems(storage, { signal })),
      ...layers.left.map(({ message }) => storeProblem(message)),
    ];
    result.ok = result.problems.length === 0;
    await refillReserve(storage.layout, storage.catalog);
  }

  async #damagedAmong(contents: readonly StoredContent[], lost?: PackCheck["lost"]): Promise<StoredContent[]> {
    return [...(await findDamaged(this.#storage, contents, this.#options.signal, lost)).keys()];
  }

  /** A record that is lost is written again from its row. */
  async #rewriteRecords(): Promise<void> {
    const storage = this.#storage;
    const { unrecorded } = await examineCatalog(storage);
    if (unrecorded.length === 0) return;
    await WriteSession.run(storage, { enforcesQuota: false }, async (session) => {
      const draft = new Draft(storage, session);
      const records: [string, string][] = [];
      await storage.context.timeSlice.each(unrecorded, (id) => {
        const row = storage.catalog.snapshots.get(id);
        if (row) records.push([id, toHex(draft.putRecord(recordOf(row)))]);
      });
      await draft.flush();
      await session.commit(commitRecords, (packs) => ({ packs, records }), 10 * records.length);
    });
  }

  /** Returns the contents that are still damaged. */
  async #heal(contents: StoredContent[]): Promise<StoredContent[]> {
    const storage = this.#storage;
    const { objects } = storage.catalog;
    const sources = [await unindexedObjects(storage, this.#reports), ...this.#sources.images];
    let damaged = contents;
    const copy = async (): Promise<void> => {
      await copyMissing(storage, damaged, sources, this.#options);
      damaged = await this.#damagedAmong(damaged);
    };
    await copy();
    const own = await ownDirectories(storage, snapshotsOf(damaged), this.#options);
    for (const source of [...this.#sources.bulk, ...own]) {
      if (damaged.length === 0) break;
      const before = objects.packBytes();
      await source.recover(damaged).catch((error) => {
        throwIfAborted(this.#options.signal);
        this.result.notes.push(`Not everything could be read from ${source.name}. ${failure(error).message}`);
      });
      // A recovered page may point to more objects, which the other sources may have.
      if (objects.packBytes() !== before) await copy();
    }
    return damaged;
  }
}

export async function repairStore(store: Store, storage: Storage, options: RepairOptions): Promise<RepairResult> {
  const fault = await ownershipFault(storage.layout, storage.context.timeSlice);
  if (fault)
    throw new VarveError("UNSUPPORTED", `Cannot repair: ${fault}.`, { reason: "other-owner", path: store.path });
  const repair = new Repair(storage, options, await openSources(store, storage, options));
  await repair.run();
  return repair.result;
}
