/** Reads as many rows as possible from a copy of a damaged catalog. */
import { closeSync, copyFileSync, existsSync, openSync, rmSync, writeSync } from "node:fs";
import { readRange } from "../platform/disk.js";
import { Connection, type Parameter } from "../store/catalog/connection.js";
import { createCatalog, isUnreadable, MIGRATIONS, migrate, schemaVersionOf } from "../store/catalog/schema.js";

export type Row = Record<string, Parameter>;

export interface SalvagedRows {
  /** By table. */
  rows: Map<string, Row[]>;
  /** The tables that may have had more rows. */
  partial: string[];
  /** These two are null unless the complete set could be read. */
  snapshotIds: Set<string> | null;
  packNames: Set<string> | null;
}

/** These tables are rebuilt from the packs. */
const DERIVED = new Set(["packs", "frames", "objects", "totals", "sqlite_sequence"]);
/** Bounds the search for rows by their numbers, which a damaged sequence could make endless. */
const MAX_ROW_NUMBER = 10_000_000;
const PAGE_BYTES = 4096;
const HEADER_BYTES = 100;
const PAGE_COUNT_AT = 28;

/** The tables whose rows only the catalog has, in the order of the schema. */
export function tablesToSalvage(sql: Connection): string[] {
  const tables = sql.values<string>("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid");
  return tables.filter((table) => !DERIVED.has(table));
}

/** Returns the rows before the first damage, and whether the query ran to its end. */
function readUntilDamage(sql: Connection, query: string, ...parameters: Parameter[]): [Row[], complete: boolean] {
  const rows: Row[] = [];
  try {
    for (const row of sql.db.prepare<Parameter[], Row>(query).iterate(...parameters)) rows.push(row);
    return [rows, true];
  } catch (error) {
    if (!isUnreadable(error)) throw error;
    return [rows, false];
  }
}

/** A scan stops at the first bad page, so this also scans backwards, and looks up each key in between. */
function readTable(sql: Connection, table: string, key: string): [Row[], complete: boolean] {
  const select = `SELECT * FROM ${table} NOT INDEXED`;
  const [rows, complete] = readUntilDamage(sql, select);
  if (complete) return [rows, true];
  const [tail] = readUntilDamage(sql, `${select} ORDER BY ${key} DESC`);
  const [[sequence]] = readUntilDamage(sql, "SELECT seq FROM sqlite_sequence WHERE name = ?", table);
  const last = Math.min(Number(tail.at(-1)?.[key] ?? sequence?.seq ?? 0), MAX_ROW_NUMBER);
  for (let number = Number(rows.at(-1)?.[key] ?? 0) + 1; number <= last; number++)
    rows.push(...readUntilDamage(sql, `${select} WHERE ${key} = ?`, number)[0]);
  return [[...rows, ...tail.reverse()], false];
}

/** Reads a unique column from both its table and its index, since one bad page damages only one of the two. */
function readColumn(sql: Connection, table: string, column: string): Set<string> | null {
  const scans = ["NOT INDEXED", `ORDER BY ${column}`].map((how) =>
    readUntilDamage(sql, `SELECT ${column} FROM ${table} ${how}`),
  );
  if (!scans.some(([, complete]) => complete)) return null;
  return new Set(scans.flatMap(([rows]) => rows.map((row) => String(row[column]))));
}

export function nothingSalvaged(): SalvagedRows {
  return { rows: new Map(), partial: [], snapshotIds: null, packNames: null };
}

/** `model` is an intact catalog, which supplies the list of tables. */
function readAll(file: string, model: Connection): SalvagedRows {
  const sql = new Connection(file);
  try {
    const salvage = nothingSalvaged();
    // A table that only a later schema has is not a loss.
    const own = schemaVersionOf(sql.db) < MIGRATIONS.length ? tablesToSalvage(sql) : undefined;
    for (const table of tablesToSalvage(model).filter((table) => own?.includes(table) ?? true)) {
      const key = model.value<string>("SELECT name FROM pragma_table_info(?) WHERE pk = 1", table) ?? "rowid";
      const [rows, complete] = readTable(sql, table, key);
      salvage.rows.set(table, rows);
      if (!complete) salvage.partial.push(table);
    }
    return {
      ...salvage,
      snapshotIds: readColumn(sql, "snapshots", "id"),
      packNames: readColumn(sql, "packs", "name"),
    };
  } finally {
    sql.close();
  }
}

/**
 * Replacements for a lost first page, which says where each table begins. That depends on the schema version, and
 * on the version at the last VACUUM, which renumbers the pages.
 */
function firstPages(scratch: string, version: number): Uint8Array[] {
  const sql = createCatalog(scratch, MIGRATIONS.slice(0, version));
  const firstPage = (): Uint8Array => {
    sql.emptyLog();
    // With a page count of zero SQLite uses the file's length, and so can read a truncated file.
    return readRange(scratch, 0, PAGE_BYTES).fill(0, PAGE_COUNT_AT, PAGE_COUNT_AT + 4);
  };
  try {
    const pages = [firstPage()];
    sql.db.exec("VACUUM");
    pages.push(firstPage());
    if (version === MIGRATIONS.length) return pages;
    migrate(sql.db);
    return [...pages, firstPage()];
  } finally {
    sql.close();
  }
}

function isBetter(salvage: SalvagedRows, than: SalvagedRows): boolean {
  const rowCount = ({ rows }: SalvagedRows): number =>
    [...rows.values()].reduce((sum, { length }) => sum + length, 0);
  return (rowCount(salvage) - rowCount(than) || than.partial.length - salvage.partial.length) > 0;
}

/** An empty file is also a database of which every table can be read, but it has no list of snapshots. */
function isComplete({ partial, snapshotIds, packNames }: SalvagedRows): boolean {
  return partial.length === 0 && snapshotIds !== null && packNames !== null;
}

/**
 * Tries the copy as it is and, if that leaves gaps, with a new header and with each new first page. The attempt
 * with the most rows wins.
 */
export function salvageCatalog(copy: string, model: Connection): SalvagedRows {
  const trial = `${copy}.trial`;
  const pages: Uint8Array[] = [];
  for (let version = MIGRATIONS.length; version >= 1; version--)
    pages.push(...firstPages(`${copy}.model-${version}`, version));
  const header = (pages[0] as Uint8Array).subarray(0, HEADER_BYTES);
  let best: SalvagedRows | undefined;
  for (const start of [new Uint8Array(), header, ...pages]) {
    for (const suffix of ["", "-wal", "-shm"]) {
      rmSync(trial + suffix, { force: true });
      if (existsSync(copy + suffix)) copyFileSync(copy + suffix, trial + suffix);
    }
    const descriptor = openSync(trial, "r+");
    try {
      writeSync(descriptor, start, 0, start.length, 0);
    } finally {
      closeSync(descriptor);
    }
    try {
      const salvage = readAll(trial, model);
      if (start.length === 0 && isComplete(salvage)) return salvage;
      if (!best || isBetter(salvage, best)) best = salvage;
    } catch (error) {
      if (!isUnreadable(error)) throw error;
    }
  }
  return best ?? nothingSalvaged();
}
