import { rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Random } from "../../random.js";
import { createCluster, hasPostgres, startServer } from "./postgres-server.js";
import { accountsIn, checkTotals, TOTALS, transaction } from "./transfers.js";

const CHECKPOINT_MS = 100;
/** A bad index is an error, and a bad table gives a row. */
const AMCHECK = `
  DO $$ BEGIN PERFORM bt_index_parent_check('accounts_pkey', true), bt_index_parent_check('by_balance', true); END $$;
  SELECT msg FROM verify_heapam('accounts') LIMIT 1`;

async function withServer(directory, { outside }, work) {
  const server = await startServer(join(directory, "data"), outside);
  return work(server).finally(server.stop);
}

export const postgres = {
  name: "postgres",
  lacks: hasPostgres ? undefined : "Debian's postgresql",
  restMs: 2,
  revert: "is refused",
  prepare(directory, settings) {
    createCluster(join(directory, "data"));
    return withServer(directory, settings, ({ query }) =>
      query(`
        CREATE EXTENSION amcheck;
        CREATE TABLE accounts (id integer PRIMARY KEY, balance bigint, note text);
        INSERT INTO accounts SELECT id, 0, lpad(id::text, 100) FROM generate_series(1, ${accountsIn(settings)}) id;
        CREATE INDEX by_balance ON accounts (balance);
        CREATE TABLE progress AS SELECT 0 AS steps;`),
    );
  },
  async open(directory, settings) {
    const random = new Random(settings.seed, "postgres");
    const server = await startServer(join(directory, "data"), settings.outside);
    const client = server.psql();
    client.stderr.pipe(process.stderr);
    const answers = createInterface({ input: client.stdout })[Symbol.asyncIterator]();
    let isOpen = true;
    // Each comes on a new connection, so the server's processes keep changing too.
    const checkpoints = (async () => {
      while (isOpen) await server.query("CHECKPOINT").then(() => sleep(CHECKPOINT_MS));
    })().catch((error) => error);
    return {
      async step(number) {
        client.stdin.write(`${transaction(random, accountsIn(settings), number)} SELECT 1;\n`);
        if ((await answers.next()).done) throw new Error("A transaction has failed.");
      },
      async close() {
        isOpen = false;
        client.stdin.end();
        const failure = await checkpoints;
        await server.stop();
        if (failure) throw failure;
      },
    };
  },
  check(directory, settings) {
    // It names the server that was copied, which may still be running.
    rmSync(join(directory, "data/postmaster.pid"), { force: true });
    return withServer(directory, settings, async ({ query }) => {
      const damage = await query(AMCHECK);
      if (damage) throw new Error(`amcheck: ${damage}`);
      return checkTotals((await query(TOTALS)).split("|").map(Number), accountsIn(settings));
    });
  },
};
