/** The far end of `host` in processes.js. */
import * as fs from "node:fs";
import { runInThisContext } from "node:vm";
import Database from "better-sqlite3";
import { VarveError } from "../../dist/index.js";
import { openStoreOver } from "../../dist/store.js";

const [path, options] = process.argv.slice(2);
const hooks = new Map();

/** It syncs nothing: a process may be killed here, but the machine stays up. */
const disk = {
  async create(path) {
    const file = await fs.promises.open(path, "wx", 0o600);
    return { append: (parts) => file.writeFile(parts), sync: async () => {}, close: () => file.close() };
  },
  createDirectory: (path) => fs.promises.mkdir(path, { recursive: true }),
  syncDirectory: async () => {},
  rename: fs.promises.rename,
  remove: (path) => fs.promises.rm(path, { force: true }),
  commit: (_name, transaction) => transaction(),
};
const opening = openStoreOver({ disk, failpoint: (name) => hooks.get(name)?.() }, path, JSON.parse(options));

/** Calls `hook` once, just before this thread's next query for rows whose SQL matches. */
function beforeQuery(pattern, hook) {
  const statements = Object.getPrototypeOf(new Database(":memory:").prepare("SELECT 1"));
  const { all } = statements;
  statements.all = function (...parameters) {
    if (pattern.test(this.source)) {
      statements.all = all;
      hook();
    }
    return all.apply(this, parameters);
  };
}

/** Calls `hook` once, at a failpoint such as "snapshot:commit". */
function at(moment, hook) {
  hooks.set(moment, () => {
    hooks.delete(moment);
    return hook();
  });
}

const tools = {
  at,
  beforeQuery,
  Database,
  fs,
  /** For what one call leaves to the next, such as a view or a run. */
  kept: {},
  halt: () => process.kill(process.pid, "SIGSTOP"),
  die: () => process.kill(process.pid, "SIGKILL"),
};

process.on("message", async ({ id, work, args }) => {
  try {
    process.send({ id, result: await runInThisContext(`(${work})`)({ store: await opening, ...tools }, ...args) });
  } catch (error) {
    process.send({ id, error: error instanceof VarveError ? error.toJSON() : new Error(error.stack) });
  }
});
