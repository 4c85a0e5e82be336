/** Processes that work in a workspace while a test takes snapshots of it and reverts it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";
import Database from "better-sqlite3";
import { onTestFinished } from "vitest";
import { killGroup, until } from "../support/processes.js";

const SQLITE = JSON.stringify(createRequire(import.meta.url).resolve("better-sqlite3"));

/** Starts a program, and waits for its first line. `ask` sends it a line, and waits for one. */
export async function started(cwd, [program, ...args]) {
  const child = spawn(program, args, { cwd, stdio: ["pipe", "pipe", "inherit"], detached: true });
  const [exited, lines] = [once(child, "exit"), createInterface(child.stdout)[Symbol.asyncIterator]()];
  const next = async () => (await lines.next()).value;
  const kill = async () => {
    await killGroup(child.pid);
    await exited;
  };
  onTestFinished(kill);
  const first = await next();
  const ask = (line = "") => child.stdin.write(`${line}\n`) && next();
  return { pid: child.pid, first, kill, ask, next, exited };
}

/** Runs `setup`, says so, and then `step` every `every` ms. Any line stops that, and is answered with the count of steps. */
export function node(setup, step = "", every = 1) {
  const script = `${setup}; let count = 0;
    const timer = setInterval(() => { ${step}; count++; }, ${every});
    process.stdin.on("data", () => { clearInterval(timer); console.log(count); }).on("end", () => process.exit());
    console.log("started");`;
  return [process.execPath, "--eval", script];
}

const ROWS = 4000;

export function makeBank(path, mode) {
  const db = new Database(path);
  db.pragma(`journal_mode = ${mode}`);
  db.exec(`CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance, filler);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${ROWS})
    INSERT INTO accounts SELECT i, 0, randomblob(2000) FROM n; CREATE INDEX by_balance ON accounts (balance)`);
  db.close();
}

/** Moves money between accounts, so that the sum of all stays 0. */
export function teller(file, { reconnects = false } = {}) {
  const connect = `db = new (require(${SQLITE}))(${JSON.stringify(file)}); db.pragma("synchronous = OFF")`;
  const transfer = `db.transaction(() => { for (let i = 0; i < 20; i++)
    db.prepare("UPDATE accounts SET balance = balance + ? WHERE id = ?").run(i % 2 ? 7 : -7, 1 + Math.floor(Math.random() * ${ROWS})); })()`;
  return reconnects ? node("let db", `${connect}; ${transfer}; db.close()`) : node(`let db; ${connect}`, transfer);
}

export function auditBank(path) {
  const db = new Database(path, { fileMustExist: true });
  try {
    const integrity = db.pragma("integrity_check", { simple: true });
    return {
      integrity,
      ...db.prepare("SELECT count(*) AS rows, sum(balance) AS sum FROM accounts NOT INDEXED").get(),
    };
  } finally {
    db.close();
  }
}

export const SOUND_BANK = { integrity: "ok", rows: ROWS, sum: 0 };

/** Maps a file, closes it, and writes each line that it is sent to the start of the map. */
export function mapper(file) {
  const script = `
import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
descriptor = os.open(sys.argv[1], os.O_RDWR)
address = libc.mmap(None, ctypes.c_size_t(3), 3, 1, descriptor, ctypes.c_long(0))
os.close(descriptor)
print(ctypes.string_at(address, 3).decode(), flush=True)
for line in sys.stdin:
    ctypes.memmove(address, line.encode(), 3)
    print("done", flush=True)`;
  return ["python3", "-c", script, file];
}

export function tracerOf(pid) {
  return Number(/^TracerPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "latin1"))[1]);
}

/** Has strace take a process, which no second tracer can then hold. */
export async function takenByDebugger(pid) {
  const tracer = spawn("strace", ["-qq", "-f", "-e", "trace=none", "-o", "/dev/null", "-p", String(pid)]);
  onTestFinished(() => void tracer.kill("SIGKILL"));
  await until(() => tracerOf(pid) === tracer.pid);
}

export function linesOf(directory, file) {
  const path = join(directory, file);
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];
}
