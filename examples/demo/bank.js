// A SQLite database whose accounts always add up to 0. Run as a program, this moves money between them until its input ends.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";

const ACCOUNTS = 10_000;
const SELF = fileURLToPath(import.meta.url);

/** Resolves to the function that stops the writer. */
export async function startBank(path) {
  const writer = spawn(process.execPath, [SELF, path], { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(writer, "exit");
  await Promise.race([once(writer.stdout, "data"), exited]);
  return () => {
    writer.stdin.end();
    return exited;
  };
}

export function audit(path) {
  const db = new Database(path, { fileMustExist: true });
  const [integrity, sum] = [
    db.pragma("integrity_check", { simple: true }),
    db.prepare("SELECT sum(balance) FROM accounts").pluck().get(),
  ];
  const transfers = db.pragma("user_version", { simple: true });
  db.close();
  if (integrity !== "ok" || sum !== 0) throw new Error(`${path} is damaged: ${integrity}, with a sum of ${sum}.`);
  return `the database is sound at transfer ${transfers}`;
}

if (process.argv[1] === SELF) {
  const db = new Database(process.argv[2]);
  db.exec(`PRAGMA journal_mode = WAL; CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, notes);
    WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ${ACCOUNTS})
    INSERT INTO accounts SELECT i, 0, randomblob(1000) FROM n`);
  const add = db.prepare("UPDATE accounts SET balance = balance + ? WHERE id = ?");
  let transfers = 0;
  const transfer = db.transaction(() => {
    for (const amount of [5, -5]) add.run(amount, Math.floor(Math.random() * ACCOUNTS));
    db.pragma(`user_version = ${++transfers}`);
  });
  const timer = setInterval(transfer, 1);
  process.stdin.resume().on("end", () => clearInterval(timer));
  console.log("started");
}
