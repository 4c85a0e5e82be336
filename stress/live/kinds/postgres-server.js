/** Debian's PostgreSQL, on a Unix socket only. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ORDINARY_USER } from "../user.js";

const VERSIONS = "/usr/lib/postgresql";
const BIN = (existsSync(VERSIONS) ? readdirSync(VERSIONS) : [])
  .sort((a, b) => b - a)
  .map((version) => join(VERSIONS, version, "bin"))
  .find((bin) => existsSync(join(bin, "postgres")));

export const hasPostgres = BIN !== undefined;

/** It will not run as root. No PG variable is passed on, since one could name another server. */
const OPTIONS = { ...ORDINARY_USER, cwd: "/", env: { LC_ALL: "C" } };

function giveAway(path) {
  if (ORDINARY_USER) chownSync(path, ORDINARY_USER.uid, ORDINARY_USER.gid);
}

export function createCluster(data) {
  mkdirSync(data, { mode: 0o700 });
  giveAway(data);
  const args = ["--no-sync", "--data-checksums", "--wal-segsize=1", "--auth=trust", "--username=stress", data];
  execFileSync(join(BIN, "initdb"), args, { ...OPTIONS, stdio: "pipe" });
}

/** Resolves, once recovery is over, to `{ psql(...args), query(sql), stop() }`. Its socket is below `outside`. */
export async function startServer(data, outside) {
  const sockets = mkdtempSync(join(outside, "s"));
  giveAway(sockets);
  const settings = ["listen_addresses=", "fsync=off", "shared_buffers=4MB", "log_checkpoints=off"];
  const args = ["-D", data, "-k", sockets, ...settings.flatMap((setting) => ["-c", setting])];
  const server = spawn(join(BIN, "postgres"), args, { ...OPTIONS, stdio: ["ignore", "ignore", "pipe"] });
  const closed = once(server, "close").finally(() => rmSync(sockets, { recursive: true }));
  await new Promise((resolve, reject) => {
    let log = "";
    server.stderr.on("data", (text) => {
      log += text;
      if (log.includes("ready to accept connections")) resolve();
    });
    closed.then(() => reject(new Error(`No server starts: ${/(PANIC|FATAL).*/.exec(log)?.[0] ?? log}`)), reject);
  });

  const client = ["-XqAt", "-v", "ON_ERROR_STOP=1", "-h", sockets, "-U", "stress", "postgres"];
  const psql = (...more) => spawn(join(BIN, "psql"), [...more, ...client], OPTIONS);
  return {
    psql,
    async query(sql) {
      const child = psql("-c", sql);
      const [rows, errors, [status]] = await Promise.all([
        child.stdout.toArray(),
        child.stderr.toArray(),
        once(child, "close"),
      ]);
      if (status !== 0) throw new Error(errors.join(""));
      return rows.join("").trim();
    },
    async stop() {
      server.kill("SIGINT");
      await closed;
    },
  };
}
