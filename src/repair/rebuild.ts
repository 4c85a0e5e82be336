/** Builds a new catalog from the packs and the readable rows of the old catalog, and installs it. */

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
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { Context, task } from "../store/context.js";
import type { Storage } from "../store/storage.js";
import { readWatermark } from "../store/watermark.js";
import { mention } from "../tree/names.js";
import { type PackFile, type PackReports, packFilesIn } from "./pack-reports.js";
import type { PackReport } from "./read-pack.js";
import { copiedPause, restoreSelections, restoreTemplates } from "./rebuild-selections.js";
import { type Candidate, candidatesOf, type FoundRecord, withSurvivingParents } from "./rebuild-snapshots.js";
import {
  adoptWorkspaces,
  findWorkspaceDirectories,
  insertSalvagedRows,
  type WorkspaceDirectory,
} from "./rebuild-workspaces.js";
import { readPackedRecord } from "./records.js";
import { nothingSalvaged, type SalvagedRows, salvageCatalog } from "./salvage-catalog.js";

type Pack = [PackFile, PackReport];

interface RebuildRequest {
  /** `database` is the file to create. `copy` is a copy of the old catalog, and may be missing. */
  database: string;
  copy: string;
  packs: Pack[];
  workspaceDirectories: WorkspaceDirectory[];
  everything: boolean;
}

interface Rebuild {
  rebuilt: Rebuilt;
  notes: string[];
}

/** Intact packs are registered first, so that an object with two copies is located in an intact pack. */
function registerFound({ catalog, layout }: Context, packs: readonly Pack[]): void {
  catalog.objects.continueAfter(readWatermark(layout, { strict: true }));
  for (const isIntact of [true, false]) {
    const some = packs.filter(([, { faults }]) => (faults.length === 0) === isIntact);
    catalog.objects.addPacks(some.map(([{ name, size }, { frames }]) => ({ name, size, frames })));
  }
}

function recordsIn(context: Context, packs: readonly Pack[]): FoundRecord[] {
  return packs.flatMap(([{ name }, { records, index }]) =>
    records.map(toHex).flatMap((hash) => {
      const found = readPackedRecord(context, hash);
      if (!found) return [];
      // Without an index, an apparent frame may be part of a file that a sandbox crafted to look like a frame.
      const vetted = index ? found : { snapshot: { ...found.snapshot, trusted: false }, shared: found.shared };
      return { ...vetted, hash, pack: name };
    }),
  );
}

function presenceAudit({ objects, catalog }: Context): Audit {
  return new Audit({
    objects,
    checkChunk({ hash }) {
      if (!catalog.objects.locate(hash)) throw missingObject(hash);
      return undefined;
    },
  });
}

/** The copied pauses, by workspace. An outdated copy may lack its content, which would then count as damage. */
async function pausesOf(
  context: Context,
  directories: readonly WorkspaceDirectory[],
  mayBeDamage: boolean,
): Promise<Map<string, WorkspaceRow["pause"]>> {
  const audit = presenceAudit(context);
  const pauses = new Map<string, WorkspaceRow["pause"]>();
  for (const { id } of directories) {
    const pause = copiedPause(context, id);
    if (pause && (mayBeDamage || (await audit.problemsOf(null, rootsOf(pause))).length === 0))
      pauses.set(id, pause);
  }
  return pauses;
}

/**
 * The record of a removed snapshot may outlive its content. Recovering that snapshot would create damage that
 * cannot be repaired and that stops gc. This finds the snapshots that lack content and are known only from a pack;
 * they are left out if no pack is damaged.
 */
async function incompleteAmong(context: Context, candidates: readonly Candidate[]): Promise<Set<Candidate>> {
  const audit = presenceAudit(context);
  const incomplete = new Set<Candidate>();
  for (const candidate of candidates.filter(({ confirmedBy }) => confirmedBy === "pack"))
    if ((await audit.problemsOf(null, rootsOf(candidate.snapshot))).length > 0) incomplete.add(candidate);
  return incomplete;
}

function* notesOnCatalog({ rows, partial, snapshotIds }: SalvagedRows, hasDamagedPack: boolean): Generator<string> {
  if (rows.size === 0)
    yield "Nothing could be read of the old catalog. Undo points were only there, and the next gc frees what only they held.";
  if (partial.length > 0)
    yield `The old catalog may have had more of these than could be read: ${partial.join(", ")}.`;
  if (!snapshotIds && hasDamagedPack)
    yield "A pack is damaged too. If it held the record of a snapshot, that snapshot is lost, and cannot be named.";
}

function* notesOnSnapshots(
  { snapshotIds }: SalvagedRows,
  kept: readonly Candidate[],
  incomplete: Set<Candidate>,
): Generator<string> {
  if (kept.some(({ confirmedBy }) => confirmedBy !== "row"))
    yield "Snapshots that were recovered from their records are as they were taken: later edits, merges and removals are lost.";
  for (const { snapshot } of incomplete)
    yield `The snapshot ${mention(snapshot)} lacks content, as after a removal and a gc, and was left out. To get what is left of it, repair with \`rebuild: true\` (\`--rebuild\`) before the next gc.`;
  const ids = new Set(kept.map(({ snapshot }) => snapshot.id));
  for (const id of snapshotIds ?? [])
    if (!ids.has(id)) yield `Neither a row nor a record is left of the snapshot ${id}.`;
}

async function fill(
  context: Context,
  { copy, workspaceDirectories, everything, ...request }: RebuildRequest,
): Promise<Rebuild> {
  const { catalog, codec } = context;
  const salvage = existsSync(copy) ? salvageCatalog(copy, catalog.sql) : nothingSalvaged();
  // A pack that has no index and was never registered was left by a killed writer. gc will delete it.
  const packs = request.packs.filter(
    ([{ name }, { index }]) => everything || index || (salvage.packNames?.has(name) ?? true),
  );
  catalog.sql.write(() => registerFound(context, packs));
  const records = recordsIn(context, packs);
  const candidates = candidatesOf(salvage, records, everything, codec);
  const hasDamagedPack = packs.some(([, { faults }]) => faults.length > 0);
  // A pack that an earlier repair set aside may also explain missing content.
  const mayBeDamage = hasDamagedPack || (await packFilesIn(context.layout.damaged)).length > 0;
  const incomplete = everything || mayBeDamage ? new Set<Candidate>() : await incompleteAmong(context, candidates);
  const kept = withSurvivingParents(
    candidates.filter((candidate) => !incomplete.has(candidate)),
    records,
  );
  const pauses = await pausesOf(context, workspaceDirectories, mayBeDamage);
  return catalog.sql.write(() => {
    for (const { snapshot, record, shared, family } of kept)
      catalog.snapshots.insert({ ...snapshot, record, shared }, family);
    // Assume that objects are missing until the later steps of repair have checked.
    catalog.objects.setLosses(true);
    const dropped = insertSalvagedRows(catalog, salvage);
    const { adopted, notes } = adoptWorkspaces(context, workspaceDirectories, records);
    for (const id of adopted) notes.push(...restoreSelections(context, id, pauses.get(id) ?? null));
    notes.push(...restoreTemplates(context));
    const rebuilt = {
      recovered: kept.filter(({ confirmedBy }) => confirmedBy !== "row").map(({ snapshot }) => snapshot.id),
      leftOut: [...incomplete].map(({ snapshot }) => snapshot.id),
      workspaces: adopted,
    };
    return {
      rebuilt,
      notes: [
        ...notesOnCatalog(salvage, hasDamagedPack),
        ...notesOnSnapshots(salvage, kept, incomplete),
        ...dropped,
        ...notes,
      ],
    };
  });
}

export const buildCatalog = task("buildCatalog", async ({ layout }, request: RebuildRequest): Promise<Rebuild> => {
  createCatalog(request.database).close();
  const context = new Context({ ...layout, catalog: request.database });
  try {
    const rebuild = await fill(context, request);
    // Closing would also checkpoint the log, but would not report a failure.
    context.catalog.sql.emptyLog();
    return rebuild;
  } finally {
    context.catalog.close();
  }
});

/** The caller must hold the catalog lock exclusively. */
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
    // A deleted catalog can still be read through a connection that has it open.
    else if (catalog.sql.isOpen) await catalog.sql.db.backup(copy).catch(() => rm(copy, { force: true }));
    rebuild = await pool.run(
      buildCatalog,
      {
        database,
        copy,
        packs,
        workspaceDirectories: await findWorkspaceDirectories(storage),
        everything: options.rebuild ?? false,
      },
      { heavy: true },
    );
    throwIfAborted(options.signal);
    // A pack's writer may have been killed before syncing it. `syncDirectory` also works on a file.
    for (const [{ path }] of packs) await disk.syncDirectory(path);
    await disk.syncDirectory(layout.packs);
    await commitRebuiltCatalog(layout, disk, database);
  } finally {
    await clear();
  }
  return { ...rebuild, setAside: await installRebuiltCatalog(layout, disk) };
}
