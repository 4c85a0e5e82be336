import { appendFileSync, chmodSync, closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { checkCopy } from "../../stress/live/copies.js";
import { KINDS } from "../../stress/live/kinds/index.js";
import { hasPostgres, startServer } from "../../stress/live/kinds/postgres-server.js";
import { expectLines } from "../../stress/live/reverts.js";
import { withWriter } from "../../stress/live/writer.js";
import { needs, needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";

test("snapshots, forks and reverts are right beside databases, a map, logs, a build and git", {
  timeout: 600_000,
}, async (context) => {
  needsPrograms(context, "python3", "git");
  needs(context, hasPostgres, "PostgreSQL");
  const figures = await runApart("live", { seed: 1, scale: "quick", scratch: scratch(), log() {} });
  for (const { name } of KINDS) expect(figures[`${name}, snapshots`], name).toBeGreaterThan(0);
  expect(figures["build, reverts"]).toBeGreaterThan(0);
  expect(figures["postgres, refusals"]).toBeGreaterThan(0);
});

describe("the checks notice", () => {
  function overwrite(file, position, bytes) {
    const descriptor = openSync(file, "r+");
    writeSync(descriptor, bytes, 0, bytes.length, position);
    closeSync(descriptor);
  }
  const inSqlite = (sql) => (path) => new Database(join(path, "bank.db")).unsafeMode().exec(sql).close();
  const inPostgres = (sql) => async (path, outside) => {
    const server = await startServer(join(path, "data"), outside);
    await server.query(sql).finally(server.stop);
  };
  const HALF_A_TRANSFER = "UPDATE accounts SET balance = balance + 7 WHERE id = 1";

  test.for([
    ["half a transfer in SQLite", "sqlite-wal", inSqlite(HALF_A_TRANSFER), /add up to 7/],
    ["an older database", "sqlite-reconnecting", inSqlite("UPDATE progress SET steps = 0"), /holds 0 steps/],
    [
      "an index that disagrees with its table in SQLite",
      "sqlite-rollback",
      inSqlite(`PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, '(balance)', '(note)') WHERE name = 'by_balance'`),
      /integrity_check/,
    ],
    ["half a transfer in PostgreSQL", "postgres", inPostgres(HALF_A_TRANSFER), /add up to 7/],
    [
      "an index that disagrees with its table in PostgreSQL",
      "postgres",
      inPostgres("UPDATE pg_index SET indkey = '2' WHERE indexrelid = 'accounts_pkey'::regclass"),
      /lacks matching index tuple/,
    ],
    ["a later page", "map", (path) => overwrite(join(path, "pages"), 4096, Buffer.alloc(4, 9)), /Page 1 /],
    ["a gap in a log", "open-log", (path) => appendFileSync(join(path, "dev.log"), "line 0\n"), /no prefix/],
    [
      "a file of two versions",
      "git-checkout",
      (path) => write(path, { "src/0.c": readFileSync(join(path, "src/0.c"), "utf8").replace(/\d\n$/, "9\n") }),
      /no prefix/,
    ],
  ])("%s", async ([, name, tamper, message], context) => {
    const kind = KINDS.find((each) => each.name === name);
    needs(context, !kind.lacks, kind.lacks);
    needsPrograms(context, "python3", "git");
    const [path, outside] = [scratch(), scratch()];
    for (const directory of [path, outside]) chmodSync(directory, 0o755);
    const settings = { seed: 1, megabytes: 1, outside };
    await kind.prepare(path, settings);
    const { steps } = await withWriter(kind, path, settings, () => {});
    const check = () => checkCopy(kind, path, settings, { first: steps, last: steps });
    await check();
    await tamper(path, outside);
    await expect(check()).rejects.toThrow(message);
  });

  test("a lost line", () => {
    expect(() => expectLines([1, 3], 1, 3, "there")).toThrow("1 of 3 lines");
  });
});
