import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { createSnapshotTools } from "varve/agent";
import { describe, expect, test } from "vitest";
import { MiB, nextTick } from "../capture/specimens.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { mountTmpfs } from "../support/mounts.js";
import { needsPrograms } from "../support/needs.js";
import { host, until } from "../support/processes.js";
import { directoryOnly, refusal, sandbox, summary, write } from "../support/sandbox.js";
import {
  auditBank,
  linesOf,
  makeBank,
  mapper,
  node,
  SOUND_BANK,
  started,
  takenByDebugger,
  teller,
  tracerOf,
} from "./support.js";

/** Directories with the workspace's files as a snapshot, a pause and a live fork have them. */
async function copiesOf({ store, ws }, rounds) {
  const paths = [];
  for (let round = 0; round < rounds; round++) {
    const { id, unstable } = await ws.snapshot();
    expect(unstable).toEqual([]);
    paths.push((await store.workspaces.create({ from: id, driver: "directory" })).path, (await ws.fork()).path);
  }
  return paths;
}

/** Writes one number to the start of two files, a large one and one in another directory, and to the large one's end. */
const PAIR = node(
  `const [a, b] = ["x/large", "y/small"].map((path) => fs.openSync(path, "r+"));
   const put = (file, at) => fs.writeSync(file, String(count).padStart(9), at)`,
  `for (let i = 0; i < 50; i++, count++) { put(a, 0); put(b, 0); put(a, ${8 * MiB}); }`,
);

async function withPair(options) {
  const zero = "0".padStart(9);
  const large = Buffer.concat([Buffer.from(zero), noise(8 * MiB - 9, 1), Buffer.from(zero)]);
  const box = await sandbox({ "x/large": large, "y/small": zero, other: "text" }, options);
  return { ...box, writer: await started(box.ws.path, PAIR) };
}

function expectOneInstant(path) {
  const [large, small] = ["x/large", "y/small"].map((file) => fs.readFileSync(join(path, file), "latin1"));
  const [first, second, third] = [large.slice(0, 9), small, large.slice(-9)].map(Number);
  expect([first >= second, second >= third, first - third <= 2]).toEqual([true, true, true]);
}

describe.for(["WAL", "DELETE"])("beside a busy SQLite database in %s mode", (mode) => {
  test.for([false, true])("every copy is sound (a connection for each transaction: %s)", async (reconnects) => {
    const box = await sandbox({ "src/a": "text" });
    makeBank(join(box.ws.path, "bank.db"), mode);
    await started(box.ws.path, teller("bank.db", { reconnects }));
    for (const path of await copiesOf(box, 4)) expect(auditBank(join(path, "bank.db"))).toEqual(SOUND_BANK);
  });
});

test("the files that a process has open are from one instant, and the next snapshot misses nothing", async () => {
  const box = await withPair();
  for (const path of await copiesOf(box, 3)) expectOneInstant(path);
  await box.writer.ask();
  expect(await readSnapshot(box.store, (await box.ws.snapshot()).id)).toEqual(readDisk(box.ws.path));
});

test("so they are in a pause", async () => {
  const { store, ws } = await withPair();
  await ws.pause();
  const { id } = await ws.snapshot({ fromPause: true });
  expectOneInstant((await store.workspaces.create({ from: id })).path);
});

test("so they are if the writer sees the workspace at another path", async (context) => {
  needsPrograms(context, "bwrap");
  const box = await withPair();
  await box.writer.kill();
  const jail = [
    "bwrap",
    "--die-with-parent",
    "--unshare-pid",
    "--dev-bind",
    "/",
    "/",
    "--bind",
    box.ws.path,
    "/mnt",
    "--chdir",
    "/mnt",
  ];
  await started("/", [...jail, ...PAIR]);
  for (const path of await copiesOf(box, 2)) expectOneInstant(path);
});

test("so they are if the host itself is the writer", async () => {
  const box = await sandbox();
  makeBank(join(box.ws.path, "bank.db"), "WAL");
  const other = await host(box.store.path);
  const ids = await other.run(async ({ store, Database }) => {
    const ws = await store.workspaces.get("main");
    const db = new Database(`${ws.path}/bank.db`);
    const add = db.prepare("UPDATE accounts SET balance = balance + ? WHERE id = 1 + ? % 4000");
    const timer = setInterval(
      db.transaction(() => [7, -7].map((amount) => add.run(amount, Math.floor(Math.random() * 4000)))),
    );
    const taken = [(await ws.snapshot()).id, (await ws.snapshot()).id];
    clearInterval(timer);
    return taken;
  });
  for (const from of ids)
    expect(auditBank(join((await box.store.workspaces.create({ from })).path, "bank.db"))).toEqual(SOUND_BANK);
});

test("what changes beside an open file follows the rules, and hard links stay", async () => {
  const { store, ws } = await sandbox({ db: "0", "skipped.tmp": "" }, { exclude: ["*.tmp"] });
  fs.linkSync(join(ws.path, "db"), join(ws.path, "twin"));
  const step = `fs.writeSync(db, String(count), 0); fs.writeFileSync(count % 9 + ".tmp", "secret")`;
  await started(ws.path, node(`const db = fs.openSync("db", "r+")`, step));
  const { id } = await ws.snapshot();
  const [restored, copy] = [await store.workspaces.create({ from: id }), await ws.fork()];
  expect(fs.readdirSync(restored.path)).toEqual(["db", "twin"]);
  for (const { path } of [restored, copy])
    expect(fs.statSync(join(path, "db")).ino).toBe(fs.statSync(join(path, "twin")).ino);
});

describe("a writer that cannot be held", () => {
  async function withDebuggedPair(context) {
    needsPrograms(context, "strace");
    const box = await withPair();
    await box.writer.kill();
    // It never rests, so no two readings agree.
    const script = `const file = fs.openSync("x/large", "r+"); console.log("started");
      for (let count = 0, parent = process.ppid; process.ppid === parent; count++) fs.writeSync(file, String(count), 0);`;
    fs.truncateSync(join(box.ws.path, "x/large"), 0);
    write(box.ws.path, { "x/large": noise(64 * MiB, 1) });
    const writer = await started(box.ws.path, [process.execPath, "--eval", script]);
    await takenByDebugger(writer.pid);
    return { ...box, writer };
  }

  test("fails a snapshot, a pause and a fork, by name", async (context) => {
    const { store, ws, writer } = await withDebuggedPair(context);
    for (const call of [() => ws.snapshot(), () => ws.pause(), () => ws.fork()]) {
      const { retryable, details, message } = await refusal(call(), "WORKSPACE_BUSY");
      expect(retryable).toBe(true);
      expect(details).toMatchObject({ reason: "unstable", paths: ["x/large"], processes: [{ pid: writer.pid }] });
      expect(message).toMatch(new RegExp(`"x/large".*pid ${writer.pid}.*allowUnstable`));
    }
    expect([await store.snapshots.list(), (await store.workspaces.list()).length]).toEqual([[], 1]);
  });

  test("is listed with allowUnstable, or with freeze", async (context) => {
    const { ws } = await withDebuggedPair(context);
    for (const options of [{ allowUnstable: true }, { freeze() {} }])
      expect((await ws.snapshot(options)).unstable).toEqual([{ path: "x/large", area: "files" }]);
  });

  test("is no obstacle if it only appends, or is idle", async (context) => {
    needsPrograms(context, "strace");
    const box = await sandbox({ idle: "text" });
    const logger = node(
      `const logs = ["out", "err"].map((name) => fs.openSync(name, "a"))`,
      `for (const log of logs) fs.writeSync(log, count + "\\n")`,
    );
    for (const command of [logger, node(`fs.openSync("idle", "r+")`)])
      await takenByDebugger((await started(box.ws.path, command)).pid);
    for (const path of await copiesOf(box, 2)) {
      const [out, err] = ["out", "err"].map((log) => linesOf(path, log));
      expect(out).toEqual(out.map((_, index) => String(index)));
      expect([0, 1]).toContain(out.length - err.length);
    }
  });
});

describe("a hold", () => {
  test("is not reported to the writer's parent, and passes by a process that only reads", async () => {
    const box = await withPair();
    await box.writer.kill();
    // It prints a line for the first thing that a shell would learn of its job.
    const shell = `import os, subprocess, sys; print(os.waitpid(subprocess.Popen(sys.argv[1:]).pid, os.WUNTRACED)[1], flush=True)`;
    const job = await started(box.ws.path, ["python3", "-c", shell, ...PAIR]);
    const reader = await started(box.ws.path, ["sh", "-c", "exec 3< x/large; echo started; read line"]);
    const switches = () => fs.readFileSync(`/proc/${reader.pid}/status`, "latin1").match(/^voluntary_ctxt.*/m)[0];
    await until(() => /\) S /.test(fs.readFileSync(`/proc/${reader.pid}/stat`, "latin1")));
    const before = switches();
    await copiesOf(box, 2);
    expect(switches()).toBe(before);
    expect(await job.ask()).toMatch(/^[1-9]\d*$/);
    expect(spawnSync("ps", ["-o", "stat=", "--ppid", String(job.pid)], { encoding: "utf8" }).stdout).toMatch(
      /^[RS]/,
    );
  });

  test("ends when varve is killed", async () => {
    const { store, ws, writer } = await withPair();
    fs.appendFileSync(join(ws.path, "x/large"), noise(64 * MiB, 2));
    const other = await host(store.path);
    other.run(async ({ store }) => {
      for (const ws = await store.workspaces.get("main"); ; ) await ws.snapshot();
    });
    // Stopped in the middle of a hold, the helper can end it only by dying with its host.
    const caught = () => {
      const helper = tracerOf(writer.pid);
      if (helper === 0) return false;
      process.kill(helper, "SIGSTOP");
      return helper;
    };
    for (;;) {
      const helper = await until(caught);
      await until(() => /\) T /.test(fs.readFileSync(`/proc/${helper}/stat`, "latin1")));
      if (tracerOf(writer.pid) === helper) break;
      process.kill(helper, "SIGCONT");
    }
    await other.kill();
    await until(() => tracerOf(writer.pid) === 0);
    expect(Number(await writer.ask())).toBeGreaterThan(0);
    await store.gc();
    expect(fs.readdirSync(join(ws.statePath, ".."))).not.toContain("in-use");
  });
});

describe.for(["on the disk", "on tmpfs"])("writes through a shared map, %s,", (where) => {
  test.for(["before", "after"])("are found if it is made %s the first snapshot", async (when, context) => {
    needsPrograms(context, "python3");
    if (where === "on tmpfs") directoryOnly(context);
    const path = where === "on tmpfs" ? { path: join(mountTmpfs(context), "ws") } : {};
    const { root, store, ws } = await sandbox({ memory: "---" }, path);
    await nextTick(root);
    if (when === "after") await ws.snapshot();
    const process = await started(ws.path, mapper("memory"));
    for (const text of ["one", "two", "six"]) {
      await process.ask(text);
      await nextTick(root);
      expect(await summary(ws.changes())).toEqual([expect.stringContaining(" memory")]);
      expect(texts(readDisk((await ws.fork()).path))).toEqual({ memory: text });
      expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ memory: text });
    }
    await process.ask("end");
    await process.kill();
    expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ memory: "end" });
  });
});

test("a file that is open and idle is read once, and again when it changes", async () => {
  const { root, store, ws } = await sandbox({ idle: "before" });
  const writer = await started(
    ws.path,
    node(`const file = fs.openSync("idle", "r+"); process.stdin.on("data", () => fs.writeSync(file, "after!", 0))`),
  );
  await nextTick(root);
  await ws.snapshot();
  const phases = new Set();
  await ws.snapshot({ onProgress: ({ phase }) => phases.add(phase) });
  expect([...phases]).toEqual(["scan"]);
  await writer.ask();
  expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ idle: "after!" });
});

describe.for([0, 2])("the host's own locks, with %i threads,", (threads) => {
  const tryLock = (path) =>
    spawnSync("python3", [
      "-c",
      "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB)",
      path,
    ]).status === 0;
  const descriptorsOf = (path) =>
    fs
      .readdirSync("/proc/self/fd")
      .filter((each) => fs.existsSync(`/proc/self/fd/${each}`) && fs.readlinkSync(`/proc/self/fd/${each}`) === path)
      .length;

  test.for([
    ["a writer's", {}, "BEGIN EXCLUSIVE"],
    ["a reader's", { readonly: true }, "BEGIN; SELECT count(*) FROM sqlite_schema"],
  ])("hold through every call: %s", async ([, options, begin], context) => {
    needsPrograms(context, "python3");
    const { store, ws } = await sandbox({ large: noise(20 * MiB, 1) }, { store: { threads } });
    const [small, large] = ["small.db", "large.db"].map((name) => join(ws.path, name));
    new Database(small).exec("CREATE TABLE t (a)").close();
    makeBank(large, "DELETE");
    const connections = [small, large].map((path) => new Database(path, options).exec(begin));
    for (const call of [
      () => summary(ws.changes()),
      () => ws.snapshot({ freeze() {} }),
      () => ws.snapshot(),
      () => ws.fork(),
      () => ws.snapshot({ rescan: true }),
      () => ws.revert(null, { dryRun: true, rescan: true }),
      () => store.close(),
    ]) {
      await call();
      expect([small, large].map(tryLock)).toEqual([false, false]);
    }
    expect([small, large].map(descriptorsOf)).toEqual([2, 2]);
    for (const db of connections) db.close();
    await until(() => descriptorsOf(small) + descriptorsOf(large) === 0);
  });
});

test("an agent's save with a cap is from one instant too, and its revert names the open file", async () => {
  const { store, ws } = await withPair();
  const tools = createSnapshotTools(store, { threadId: "main", maxSaves: 5, include: ["revert"] });
  const { checkpointId } = await tools[0].execute({ label: "busy" });
  expect(await ws.lookup(checkpointId)).toMatchObject({ unstable: [] });
  expectOneInstant((await store.workspaces.create({ from: checkpointId })).path);
  await expect(tools.at(-1).execute({ checkpointId })).rejects.toThrow(/WORKSPACE_BUSY.*"x\/large"/);
});

test("a manifest that only grows names no file that the copy lacks", async () => {
  const box = await sandbox({ "db/MANIFEST": "0\n", "db/0": "segment" });
  const step = `fs.writeFileSync("db/" + (count + 1), "segment"); fs.writeSync(manifest, count + 1 + "\\n"); fs.rmSync("db/" + count)`;
  await started(box.ws.path, node(`const manifest = fs.openSync("db/MANIFEST", "a")`, step));
  for (const path of await copiesOf(box, 5))
    expect(fs.readFileSync(join(path, "db", linesOf(path, "db/MANIFEST").at(-1)), "utf8")).toBe("segment");
});
