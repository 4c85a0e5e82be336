/** Checks the catalog's consistency, and compares its snapshots with their records in the packs. */

import { damageIn, quote } from "../errors.js";
import { keptByWorkspaces } from "../gc/roots.js";
import { rootsOf } from "../layers/entry-codec.js";
import { isId } from "../platform/ids.js";
import type { Catalog } from "../store/catalog/catalog.js";
import { Connection } from "../store/catalog/connection.js";
import { checkIsCatalog, hasWholeSchema, isUnreadable } from "../store/catalog/schema.js";
import type { SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { recordOf } from "../store/catalog/snapshots.js";
import { type Context, task } from "../store/context.js";
import type { Storage } from "../store/storage.js";
import { checkWatermark } from "../store/watermark.js";
import { unlessBadSector } from "./bad-sectors.js";
import { agree, isWellFormed, readPackedRecord } from "./records.js";

const MAX_FAULTS = 10;
const PAGE_ROWS = 200;
/** Checking a larger catalog would block the event loop for more than a time slice. */
const INLINE_CATALOG_BYTES = 512 * 1024;

interface CatalogReport {
  faults: string[];
  /** The snapshots whose records cannot be read. */
  unrecorded: string[];
}

/** Returns a description of the fault if the error means that the catalog is damaged. */
export function catalogFault(error: unknown): string | undefined {
  return (
    damageIn(error) ??
    (isUnreadable(error) ? `the catalog cannot be read (${(error as Error).message})` : undefined)
  );
}

/** Uses a new connection, because an existing one may answer from its cache instead of the disk. */
function* structuralFaults(file: string): Generator<string> {
  const sql = new Connection(file);
  try {
    checkIsCatalog(sql.db);
    for (const line of sql.values<string>(`PRAGMA integrity_check(${MAX_FAULTS})`))
      if (line !== "ok") yield `the catalog is damaged (${line.replace(/^\*\*\*.*\n/, "").split("\n")[0]})`;
    if (!hasWholeSchema(sql.db)) yield "the catalog's schema has been altered";
    for (const table of sql.values<string>(`SELECT DISTINCT "table" FROM pragma_foreign_key_check`))
      yield `the catalog's table of ${table} refers to rows that are gone`;
    if (sql.value("SELECT count(*) = 1 AND pack_bytes = (SELECT total(size) FROM packs) FROM totals") !== 1)
      yield "the catalog's totals are wrong";
  } finally {
    sql.close();
  }
}

function* workspaceFaults(catalog: Catalog): Generator<string> {
  try {
    for (const { id, name, settings } of catalog.workspaces.all())
      if (!isId(id) || !settings) yield `the catalog's row of the workspace ${quote(name)} is malformed`;
    for (const { saved } of keptByWorkspaces(catalog, true)) rootsOf(saved);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    yield "the catalog has a malformed row of a workspace or an undo point";
  }
}

/**
 * Reads the snapshot's record from its pack. A bad sector counts as a missing record, so that repair can continue.
 */
function readRecord(context: Context, { record }: SnapshotRow): SnapshotRecord | undefined {
  return unlessBadSector(
    () => readPackedRecord(context, record)?.snapshot,
    () => undefined,
  );
}

async function checkSnapshots(context: Context, { faults, unrecorded }: CatalogReport): Promise<void> {
  const { catalog, codec, timeSlice } = context;
  const pageAfter = (seq = 0) => catalog.snapshots.after(seq, PAGE_ROWS);
  for (let page = pageAfter(); page.length > 0 && faults.length < MAX_FAULTS; page = pageAfter(page.at(-1)?.seq)) {
    for (const row of page) {
      const what = `the catalog's row of the snapshot ${row.id}`;
      if (!isWellFormed(recordOf(row), codec) || !/^[0-9a-f]{64}$/.test(row.record)) {
        faults.push(`${what} is malformed`);
        continue;
      }
      const taken = readRecord(context, row);
      if (!taken) unrecorded.push(row.id);
      else if (!agree(taken, row)) faults.push(`${what} does not match its record`);
    }
    await timeSlice.yieldIfOver();
  }
}

export const checkCatalog = task("checkCatalog", async (context, _: null): Promise<CatalogReport> => {
  const { layout, catalog, objects } = context;
  const report: CatalogReport = { faults: [], unrecorded: [] };
  objects.forget();
  try {
    for (const fault of structuralFaults(layout.catalog)) report.faults.push(fault);
    if (report.faults.length > 0) return report;
    checkWatermark(context);
    report.faults.push(...catalog.sql.read(() => [...workspaceFaults(catalog)]));
    await checkSnapshots(context, report);
  } catch (error) {
    const fault = catalogFault(error);
    if (fault === undefined) throw error;
    report.faults.push(fault);
  }
  return report;
});

export function examineCatalog({ pool, catalog }: Storage): Promise<CatalogReport> {
  return pool.run(checkCatalog, null, { heavy: catalog.sql.size() > INLINE_CATALOG_BYTES });
}
