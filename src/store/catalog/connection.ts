import { statSync } from "node:fs";
import { dirname } from "node:path";
import type Sqlite from "better-sqlite3";
import { errnoOf } from "../../errors.js";
import { withSqlite } from "../../platform/addons.js";
import { syncPath } from "../../platform/disk.js";
import { closingOnError } from "../../platform/files.js";
import { guardAgainstFullDisk } from "./full-disk.js";

export type Parameter = string | number | Uint8Array | null;

/** In WAL mode a reader waits only while another connection recovers the log or closes last. */
const READ_TIMEOUT_MS = 5000;

export function isBusy(error: unknown): boolean {
  return errnoOf(error)?.startsWith("SQLITE_BUSY") ?? false;
}

/**
 * Syncs the catalog's log and directory; call it after connecting. The first connection after a crash sees every
 * commit in the log and every name in the directory, even unsynced ones that a power loss could still undo.
 */
export async function syncLog(catalog: string): Promise<void> {
  await syncPath(dirname(catalog));
  // SQLite locks the database and its index but never the log, so closing this descriptor drops none of its locks.
  if (statSync(`${catalog}-wal`, { throwIfNoEntry: false })?.size) await syncPath(`${catalog}-wal`);
}

function connect(file: string): Sqlite.Database {
  const db = withSqlite((exported) => {
    const Database = exported as typeof Sqlite;
    return new Database(file, { fileMustExist: true, timeout: READ_TIMEOUT_MS });
  });
  return closingOnError(db, () => {
    guardAgainstFullDisk(db);
    return db.exec(`
      PRAGMA synchronous = FULL;
      PRAGMA fullfsync = ON;
      PRAGMA foreign_keys = ON;
      PRAGMA cache_size = -8192;
      PRAGMA journal_size_limit = 4194304;
    `);
  });
}

function inodeOf(file: string): bigint | undefined {
  return statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
}

/** One thread's connection to the catalog. It is made on first use. */
export class Connection {
  readonly #file: string;
  readonly #statements = new Map<string, Sqlite.Statement<Parameter[]>>();
  readonly #rawStatements = new Map<string, Sqlite.Statement<Parameter[]>>();
  #open: { db: Sqlite.Database; inode: bigint | undefined } | undefined;
  #closed = false;

  constructor(file: string) {
    this.#file = file;
  }

  get db(): Sqlite.Database {
    if (this.#closed) throw new Error("The catalog is closed.");
    // Read the inode first. If the file is replaced in between, the only cost is an extra reconnection.
    this.#open ??= { inode: inodeOf(this.#file), db: connect(this.#file) };
    return this.#open.db;
  }

  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  /** Disconnects if the file has been replaced, as by a repair. Returns whether it did. */
  disconnectIfReplaced(): boolean {
    const inode = this.#open && inodeOf(this.#file);
    if (inode === undefined || inode === this.#open?.inode) return false;
    this.#disconnect();
    return true;
  }

  close(): void {
    this.#closed = true;
    this.#disconnect();
  }

  #disconnect(): void {
    this.#statements.clear();
    this.#rawStatements.clear();
    this.#open?.db.close();
    this.#open = undefined;
  }

  #prepared(sql: string, raw = false): Sqlite.Statement<Parameter[]> {
    const cache = raw ? this.#rawStatements : this.#statements;
    let statement = cache.get(sql);
    if (!statement) {
      statement = this.db.prepare<Parameter[]>(sql);
      cache.set(sql, raw ? statement.raw() : statement);
    }
    return statement;
  }

  row<Row>(sql: string, ...parameters: Parameter[]): Row | undefined {
    return this.#prepared(sql).get(...parameters) as Row | undefined;
  }

  rows<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#prepared(sql).all(...parameters) as Row[];
  }

  /** Returns a row as an array, which costs half as much as an object. */
  tuple<Tuple extends unknown[]>(sql: string, ...parameters: Parameter[]): Tuple | undefined {
    return this.#prepared(sql, true).get(...parameters) as Tuple | undefined;
  }

  tuples<Tuple extends unknown[]>(sql: string, ...parameters: Parameter[]): Tuple[] {
    return this.#prepared(sql, true).all(...parameters) as Tuple[];
  }

  value<Value>(sql: string, ...parameters: Parameter[]): Value | undefined {
    return this.tuple<[Value]>(sql, ...parameters)?.[0];
  }

  values<Value>(sql: string, ...parameters: Parameter[]): Value[] {
    return this.tuples<[Value]>(sql, ...parameters).map(([value]) => value);
  }

  run(sql: string, ...parameters: Parameter[]): Sqlite.RunResult {
    return this.#prepared(sql).run(...parameters);
  }

  /** Runs `work` in a read transaction, so that its queries see one state of the catalog and lock only once. */
  read<Result>(work: () => Result): Result {
    if (this.db.inTransaction) return work();
    this.run("BEGIN");
    return this.#finish(work);
  }

  /** Runs `work` in a write transaction. If another writer is active, it fails at once with an `isBusy` error. */
  write<Result>(work: () => Result): Result {
    const attempt = (): Result => {
      this.withoutWaiting(() => this.run("BEGIN IMMEDIATE"));
      return this.#finish(work);
    };
    try {
      return attempt();
    } catch (error) {
      if (!errnoOf(error)?.startsWith("SQLITE_READONLY")) throw error;
    }
    // If SQLite fails to open a file for writing, it silently opens it read-only and never retries.
    this.#disconnect();
    return attempt();
  }

  withoutWaiting(work: () => unknown): void {
    this.db.exec("PRAGMA busy_timeout = 0");
    try {
      work();
    } finally {
      this.db.exec(`PRAGMA busy_timeout = ${READ_TIMEOUT_MS}`);
    }
  }

  /** Checkpoints and truncates the write-ahead log, unless a reader is using it. */
  emptyLog(): void {
    this.withoutWaiting(() => this.db.pragma("wal_checkpoint(TRUNCATE)"));
  }

  /** Makes the transaction write something, and so be synced, even if it changes nothing. */
  touch(): void {
    this.db.pragma(`user_version = ${this.db.pragma("user_version", { simple: true })}`);
  }

  /** The size of the database, including pages that are still in the log. */
  size(): number {
    return this.value<number>("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") as number;
  }

  #finish<Result>(work: () => Result): Result {
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } finally {
      if (this.db.inTransaction) this.run("ROLLBACK");
    }
  }
}
