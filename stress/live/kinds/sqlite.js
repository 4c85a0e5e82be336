import { join } from "node:path";
import Database from "better-sqlite3";
import { Random } from "../../random.js";
import { accountsIn, checkTotals, TOTALS, transaction } from "./transfers.js";

function connect(directory) {
  const database = new Database(join(directory, "bank.db"), { fileMustExist: true });
  // Syncs would leave the writer waiting most of the time.
  database.pragma("synchronous = OFF");
  return database;
}

function closing(database, work) {
  try {
    return work(database);
  } finally {
    database.close();
  }
}

function sqlite(name, mode, staysOpen) {
  return {
    name,
    restMs: 2,
    revert: staysOpen ? "is refused" : undefined,
    prepare(directory, settings) {
      closing(new Database(join(directory, "bank.db")), (database) =>
        database.exec(`
          PRAGMA journal_mode = ${mode};
          CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance INTEGER, note TEXT);
          CREATE INDEX by_balance ON accounts (balance);
          CREATE TABLE progress AS SELECT 0 AS steps;
          WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ${accountsIn(settings)})
          INSERT INTO accounts SELECT id, 0, printf('%950d', id) FROM ids;`),
      );
    },
    open(directory, settings) {
      const random = new Random(settings.seed, name);
      const next = (number) => transaction(random, accountsIn(settings), number);
      if (!staysOpen) return { step: (number) => closing(connect(directory), (each) => each.exec(next(number))) };
      const database = connect(directory);
      return { step: (number) => database.exec(next(number)), close: () => database.close() };
    },
    check: (directory, settings) =>
      closing(connect(directory), (database) => {
        const verdict = database.pragma("integrity_check(1)", { simple: true });
        if (verdict !== "ok") throw new Error(`integrity_check: ${verdict}`);
        return checkTotals(database.prepare(TOTALS).raw().get(), accountsIn(settings));
      }),
  };
}

export const sqliteWal = sqlite("sqlite-wal", "WAL", true);
export const sqliteRollback = sqlite("sqlite-rollback", "DELETE", true);
/** Its journal comes and goes, and no process has the database open for long. */
export const sqliteReconnecting = sqlite("sqlite-reconnecting", "WAL", false);
