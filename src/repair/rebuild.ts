/** Makes a new catalog from the packs and from what the old one still yields, and puts it in that one's place. */

import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Rebuilt, RepairOptions } from "../api/repair.js";
import { throwIfAborted } from "../errors.js";
import { Audit } from "../layers/audit.js";
import { toHex } from "../layers/encoding/bytes.js";
import { rootsOf } from "../layers/entry-codec.js";
import { missingObject } from "../layers/packs/frame-reader.js";
import { makeDirectory } from "../platform/modes.js";
import { commitRebuiltCatalog, copyCatalog, hasCatalog, installRebuiltCatalog } from "../store/catalog/file.js";
import { createCatalog } from "../store/catalog/schema.js";
import { Context, task } from "../store/context.js";
import type { Storage } from "../store/storage.js";
import { readWatermark } from "../store/watermark.js";
import { mention } from "../tree/names.js";
import { type PackFile, type PackReports, packFilesIn } from "./pack-reports.js";
import type { PackReport } from "./read-pack.js";
import { type Candidate, candidatesOf, type FoundRecord, linked } from "./rebuild-snapshots.js";
import { adoptHomes, findHomes, type Home, insertSalvagedRows } from "./rebuild-workspaces.js";
import { readPackedRecord } from "./records.js";
import { nothingSalvaged, type SalvagedRows, salvageCatalog } from "./salvage-catalog.js";

type Pack = [PackFile, PackReport];

interface RebuildRequest {
  /** The file to make, and a copy of the old catalog, which may be missing. */
  database: string;
  copy: string;
  packs: Pack[];
  homes: Home[];
  everything: boolean;
}

interface Rebuild {
  rebuilt: Rebuilt;
  notes: string[];
}

/** Sound packs come first, so that an object of which there are two copies gets its place in one of those. */
function enterFound({ catalog, layout }: Context, packs: readonly Pack[]): void {
  catalog.objects.continueAfter(readWatermark(layout));
  for (const isSound of [true, false]) {
    const some = packs.filter(([, { faults }]) => (faults.length === 0) === isSound);
    catalog.objects.addPacks(some.map(([{ name, size }, { frames }]) => ({ name, size, frames })));
  }
}

function recordsIn(context: Context, packs: readonly Pack[]): FoundRecord[] {
  return packs.flatMap(([{ name }, { records, index }]) =>
    records.map(toHex).flatMap((hash) => {
      const found = readPackedRecord(context, hash);
      if (!found) return [];
      // Without an index, what was taken for a frame may be part of a file that a sandbox wrote to look like one.
      const vetted = index ? found : { snapshot: { ...found.snapshot, trusted: false } };
      return { ...vetted, hash, pack: name };
    }),
  );
}

/**
 * The record of a removed snapshot may outlast the rest of it. Taken back, it would be damage that nothing can heal,
 * and would stop gc. So where no pack is damaged, one that lacks content and that nothing vouches for stays out.
 */
async function remnantsAmong(
  { objects, catalog }: Context,
  candidates: readonly Candidate[],
): Promise<Set<Candidate>> {
  const audit = new Audit({
    objects,
    checkChunk({ hash }) {
      if (!catalog.objects.locate(hash)) throw missingObject(hash);
      return undefined;
    },
  });
  const remnants = new Set<Candidate>();
  for (const candidate of candidates.filter(({ confirmedBy }) => confirmedBy === "pack"))
    if ((await audit.problemsOf(null, rootsOf(candidate.snapshot))).length > 0) remnants.add(candidate);
  return remnants;
}

function* notesOnCatalog({ rows, partial, snapshotIds }: SalvagedRows, hasDamagedPack: boolean): Generator<string> {
  if (rows.size === 0)
    yield "Nothing could be read of the old catalog. Templates, defaults, pauses and undo points were only there, and the next gc frees what only they held.";
  if (partial.length > 0)
    yield `The old catalog may have had more of these than could be read: ${partial.join(", ")}.`;
  if (!snapshotIds && hasDamagedPack)
    yield "A pack is damaged too. If that took the record of a snapshot, the snapshot is gone, and cannot be named.";
}

function* notesOnSnapshots(
  { snapshotIds }: SalvagedRows,
  kept: readonly Candidate[],
  remnants: Set<Candidate>,
): Generator<string> {
  if (kept.some(({ confirmedBy }) => confirmedBy !== "row"))
    yield "Snapshots that came back from their records are as they were taken: later edits, merges and removals are missed.";
  for (const { snapshot } of remnants)
    yield `The snapshot ${mention(snapshot)} lacks content, as after a removal and a gc, and was left out. To get what is left of it, repair with rebuild before the next gc.`;
  const ids = new Set(kept.map(({ snapshot }) => snapshot.id));
  for (const id of snapshotIds ?? [])
    if (!ids.has(id)) yield `Neither a row nor a record is left of the snapshot ${id}.`;
}

async function fill(context: Context, { copy, homes, everything, ...blueprint }: RebuildRequest): Promise<Rebuild> {
  const { catalog, codec } = context;
  const salvage = existsSync(copy) ? salvageCatalog(copy, catalog.sql) : nothingSalvaged();
  // One that was never finished, and never entered, is what a killed writer left. It stays gc's to delete.
  const packs = blueprint.packs.filter(
    ([{ name }, { index }]) => everything || index || (salvage.packNames?.has(name) ?? true),
  );
  catalog.sql.write(() => enterFound(context, packs));
  const records = recordsIn(context, packs);
  const candidates = candidatesOf(salvage, records, everything, codec);
  const hasDamagedPack = packs.some(([, { faults }]) => faults.length > 0);
  // What an earlier repair set aside explains a lack of content as well.
  const mayBeDamage = hasDamagedPack || (await packFilesIn(context.layout.damaged)).length > 0;
  const remnants = everything || mayBeDamage ? new Set<Candidate>() : await remnantsAmong(context, candidates);
  const kept = linked(
    candidates.filter((candidate) => !remnants.has(candidate)),
    records,
  );
  return catalog.sql.write(() => {
    for (const { snapshot, record, family } of kept) catalog.snapshots.insert({ ...snapshot, record }, family);
    // Until the rest of the repair has found otherwise.
    catalog.objects.setLosses(true);
    const dropped = insertSalvagedRows(catalog, salvage);
    const { adopted, notes } = adoptHomes(context, homes, records);
    const rebuilt = {
      recovered: kept.filter(({ confirmedBy }) => confirmedBy !== "row").map(({ snapshot }) => snapshot.id),
      leftOut: [...remnants].map(({ snapshot }) => snapshot.id),
      workspaces: adopted,
    };
    return {
      rebuilt,
      notes: [
        ...notesOnCatalog(salvage, hasDamagedPack),
        ...notesOnSnapshots(salvage, kept, remnants),
        ...dropped,
        ...notes,
      ],
    };
  });
}

export const buildCatalog = task(
  "buildCatalog",
  async ({ layout }, blueprint: RebuildRequest): Promise<Rebuild> => {
    createCatalog(blueprint.database).close();
    const context = new Context({ ...layout, catalog: blueprint.database });
    try {
      const rebuild = await fill(context, blueprint);
      // Closing would do the same, but would not tell of a failure.
      context.catalog.sql.emptyLog();
      return rebuild;
    } finally {
      context.catalog.close();
    }
  },
);

/** The caller has shut out all changes. */
export async function rebuildCatalog(
  storage: Storage,
  reports: PackReports,
  options: RepairOptions,
): Promise<Rebuild & { setAside: string[] }> {
  const { layout, pool, catalog } = storage;
  const { disk, lockTimeoutMs } = storage.options;
  const scratch = join(layout.root, "rebuild");
  const clear = (): Promise<void> => rm(scratch, { recursive: true, force: true });
  const [database, copy] = [join(scratch, "new.db"), join(scratch, "old.db")];
  const packs = await reports.of(await packFilesIn(layout.packs));
  await clear();
  makeDirectory(scratch);
  let rebuild: Rebuild;
  try {
    if (hasCatalog(layout)) await copyCatalog(layout.catalog, copy, lockTimeoutMs);
    // A file that was deleted lives on for whoever had it open.
    else if (catalog.sql.isOpen) await catalog.sql.db.backup(copy).catch(() => rm(copy, { force: true }));
    rebuild = await pool.run(
      buildCatalog,
      { database, copy, packs, homes: await findHomes(storage), everything: options.rebuild ?? false },
      { heavy: true },
    );
    throwIfAborted(options.signal);
    // The writer of a pack may have been killed before it synced it. The call serves for a file as well.
    for (const [{ path }] of packs) await disk.syncDirectory(path);
    await disk.syncDirectory(layout.packs);
    await commitRebuiltCatalog(layout, disk, database);
  } finally {
    await clear();
  }
  return { ...rebuild, setAside: await installRebuiltCatalog(layout, disk) };
}
