import type { Area } from "../../api/common.js";
import type { ByteString } from "../../layers/encoding/bytes.js";
import { type Name, nameOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import type { Connection } from "./connection.js";

/** One of the two directories of one workspace. */
export interface AreaKey {
  workspace: number;
  area: Area;
}

/**
 * An entry that a checkout could not create as saved. `wanted` and `got` are encoded entries, and `got` is null if
 * nothing was created.
 */
export interface UnappliedRow {
  path: Path;
  wanted: Uint8Array;
  got: Uint8Array | null;
  /** Whether privileges were left off because the snapshot is not trusted. */
  withheld: boolean;
}

/** An index record, in parts so that its long listing is not copied. */
export type EncodedRecord = readonly ByteString[];

/**
 * The fields are applied in order. `staleRecords` and `newRecords` update the workspace index; the rest update the catalog.
 */
export interface DirectoryUpdate extends AreaKey {
  /** Paths to remove from the index, with everything below them. */
  staleRecords?: Path[];
  newRecords?: [path: Path, record: EncodedRecord][];
  /** Unapplied metadata is cleared at the paths in `applied`, and below the directories in `appliedBelow`. */
  applied?: Path[];
  appliedBelow?: Path[];
  unapplied?: UnappliedRow[];
}

/** The metadata that checkouts could not apply. Its SQL table is named `shortfalls`. */
export class DirectoryTable {
  readonly #sql: Connection;

  constructor(sql: Connection) {
    this.#sql = sql;
  }

  #select(condition: string, { workspace, area }: AreaKey, ...parameters: string[]): UnappliedRow[] {
    const sql = `
      SELECT iif(directory = '', name, directory || '/' || name), wanted, got, withheld
      FROM shortfalls WHERE workspace = ? AND area = ? AND ${condition}`;
    return this.#sql
      .tuples<[Path, Uint8Array, Uint8Array | null, number]>(sql, workspace, area, ...parameters)
      .map(([path, wanted, got, withheld]) => ({ path, wanted, got, withheld: withheld === 1 }));
  }

  unapplied(key: AreaKey): UnappliedRow[] {
    return this.#select("1", key);
  }

  /** The paths of entries that could not be created at all. */
  absent(key: AreaKey): Path[] {
    return this.#select("got IS NULL", key).map(({ path }) => path);
  }

  unappliedIn(key: AreaKey, directory: Path): UnappliedRow[] {
    return this.#select("directory = ?", key, directory);
  }

  unappliedAt(key: AreaKey, directory: Path, name: Name): UnappliedRow | undefined {
    return this.#select("directory = ? AND name = ?", key, directory, name)[0];
  }

  hasUnapplied({ workspace, area }: AreaKey): boolean {
    return (
      this.#sql.value("SELECT 1 FROM shortfalls WHERE workspace = ? AND area = ? LIMIT 1", workspace, area) !==
      undefined
    );
  }

  hasWithheld(workspace: number): boolean {
    return (
      this.#sql.value("SELECT 1 FROM shortfalls WHERE workspace = ? AND withheld LIMIT 1", workspace) !== undefined
    );
  }

  #deleteBelow({ workspace, area }: AreaKey, path: Path): void {
    const rows = "DELETE FROM shortfalls WHERE workspace = ? AND area = ?";
    if (path === ROOT) {
      this.#sql.run(rows, workspace, area);
      return;
    }
    this.#sql.run(`${rows} AND directory = ?`, workspace, area, path);
    this.#sql.run(`${rows} AND directory > ? AND directory < ?`, workspace, area, `${path}/`, `${path}0`);
  }

  update(update: DirectoryUpdate): void {
    const { workspace, area } = update;
    if (this.hasUnapplied(update)) {
      for (const path of update.applied ?? []) {
        const sql = "DELETE FROM shortfalls WHERE workspace = ? AND area = ? AND directory = ? AND name = ?";
        this.#sql.run(sql, workspace, area, parentOf(path), nameOf(path));
      }
      for (const path of update.appliedBelow ?? []) this.#deleteBelow(update, path);
    }
    for (const { path, wanted, got, withheld } of update.unapplied ?? []) {
      const sql = "INSERT OR REPLACE INTO shortfalls VALUES (?, ?, ?, ?, ?, ?, ?)";
      this.#sql.run(sql, workspace, area, parentOf(path), nameOf(path), wanted, got, Number(withheld));
    }
  }
}
