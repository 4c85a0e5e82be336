import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { MiB, manyFiles } from "../capture/specimens.js";
import { killedAt } from "../store/child.js";
import { noise } from "../support/bytes.js";
import { readDisk, texts } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { until } from "../support/processes.js";
import { DRIVER, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { linesOf, node, started, takenByDebugger } from "./support.js";

/** Options that do something once, when the files have been captured and the new ones are being staged. */
function whileStaging(work) {
  let isDone = false;
  const onProgress = ({ phase }) => {
    if (phase === "write" && !isDone) work();
    isDone ||= phase === "write";
  };
  return { onProgress };
}

describe("what is written during a revert", () => {
  async function edited() {
    const box = await sandbox(
      { edited: "saved", deleted: "saved", same: "saved", "d/f": "saved" },
      { exclude: [".env"] },
    );
    const { id } = await box.ws.snapshot();
    fs.rmSync(join(box.ws.path, "deleted"));
    write(box.ws.path, { edited: "work", "d/f": "work", added: "work", "new/deep/f": "work", "new/gone": "work" });
    await box.ws.start();
    return { ...box, id };
  }

  test("is in the undo point if its path is replaced, and else stays", async () => {
    const { ws, id } = await edited();
    const late = { edited: "late", deleted: "late", added: "late", "new/deep/f": "late", "new/more/g": "late" };
    const meanwhile = () => {
      write(ws.path, { ...late, same: "late", other: "late" });
      fs.rmSync(join(ws.path, "new/gone"));
    };
    await ws.revert(id, whileStaging(meanwhile));
    const stays = { same: "late", other: "late" };
    expect(texts(readDisk(ws.path))).toEqual({ edited: "saved", deleted: "saved", "d/f": "saved", ...stays });
    expect(await summary(ws.changes())).toEqual(["added other", "modified same"]);
    await ws.undo();
    expect(texts(readDisk(ws.path))).toEqual({ ...late, "d/f": "work", same: "saved" });
  });

  test.for([true, false])("stays if it is excluded, although its directory was to go (undo: %s)", async (undo) => {
    const { ws, id } = await edited();
    await ws.revert(id, { undo, ...whileStaging(() => write(ws.path, { "new/deep/.env": "secret" })) });
    expect(texts(readDisk(join(ws.path, "new")))).toEqual({ "deep/.env": "secret" });
  });

  test("is in the undo point if it has grown past the size limit, and the target has its path", async () => {
    const { ws, id } = await edited();
    await ws.update({ maxFileSize: 10 });
    await ws.revert(
      id,
      whileStaging(() => write(ws.path, { edited: "late and long", added: "late and long" })),
    );
    expect(texts(readDisk(ws.path))).toMatchObject({ edited: "saved", added: "late and long" });
    await ws.undo();
    expect(texts(readDisk(ws.path))).toMatchObject({ edited: "late and long", added: "late and long" });
  });

  test("makes an undo point where there would have been none", async () => {
    const { ws, id } = await edited();
    const { id: second } = await ws.snapshot();
    write(ws.path, { precious: "work" });
    await ws.revert(second);
    const { undoPoint } = await ws.revert(
      id,
      whileStaging(() => write(ws.path, { edited: "late" })),
    );
    await ws.undo({ id: undoPoint });
    expect(texts(readDisk(ws.path)).edited).toBe("late");
  });

  test("fails nothing if it deletes or replaces a directory on the way", async () => {
    for (const replacement of [{}, { d: "a file" }]) {
      const { ws, id } = await edited();
      const meanwhile = () => {
        fs.rmSync(join(ws.path, "d"), { recursive: true });
        write(ws.path, replacement);
      };
      await ws.revert(id, whileStaging(meanwhile));
      expect(texts(readDisk(ws.path))).toEqual({
        edited: "saved",
        deleted: "saved",
        same: "saved",
        ...replacement,
      });
    }
  });

  test("is in the undo point although the revert is killed after its swap", async (context) => {
    const { store, ws, id } = await edited();
    const body = `await ws.revert("${id}", { onProgress: ({ phase }) => phase === "write" && fs.writeFileSync(ws.path + "/added", "late") });`;
    expect(await killedAt(context, ["renameat2", 4], store, body)).toBe("killed");
    await ws.undo();
    expect(texts(readDisk(ws.path))).toMatchObject({ added: "late", edited: "work" });
    expect(await ws.undoPoints()).toHaveLength(1);
  });

  test.for([
    ["opens it for each line", "", `fs.appendFileSync(path, count + "\\n")`],
    ["keeps it open", `const file = fs.openSync(path, "a")`, `fs.writeSync(file, count + "\\n")`],
  ])("is lost in no line of a process that %s", async ([, setup, step]) => {
    const { ws } = await sandbox({ ...manyFiles(1000), notes: "saved\n" });
    const { id } = await ws.snapshot();
    for (const name of fs.readdirSync(ws.path)) fs.rmSync(join(ws.path, name), { recursive: true });
    write(ws.path, { notes: "edited\n" });
    const writer = await started(
      "/",
      node(`const path = ${JSON.stringify(join(ws.path, "notes"))}; ${setup}`, step),
    );
    await until(() => linesOf(ws.path, "notes").length > 3);
    await ws.revert(id);
    await until(() => linesOf(ws.path, "notes").length > 3);
    const count = Number(await writer.ask());
    await writer.kill();
    const [first, ...later] = linesOf(ws.path, "notes");
    await ws.undo();
    expect([first, ...linesOf(ws.path, "notes"), ...later]).toEqual([
      "saved",
      "edited",
      ...Array.from({ length: count }, (_, i) => `${i}`),
    ]);
  });

  test("is lost in no file of a process whose current directory goes", async () => {
    const { ws } = await sandbox(manyFiles(300));
    const { id } = await ws.snapshot();
    write(ws.path, { "out/": "" });
    const step = `try { fs.writeFileSync("f" + made, "text"); made++; } catch {}`;
    const writer = await started(
      join(ws.path, "out"),
      node(`let made = 0; process.stdin.on("data", () => console.log(made))`, step, 5),
    );
    await until(() => fs.existsSync(join(ws.path, "out/f2")));
    await ws.revert(id);
    const made = Number(await writer.ask());
    await ws.undo();
    expect(fs.readdirSync(join(ws.path, "out"))).toHaveLength(made);
  });
});

test("reverts and snapshots succeed beside a build", async () => {
  const objects = Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`out/${i}.o`, "saved"]));
  const { store, ws } = await sandbox({ ...objects, "main.c": "saved" });
  const { id } = await ws.snapshot();
  const loop = `echo started; while :; do rm -rf out; mkdir -p out; for i in $(seq 0 199); do echo built > out/$i.o; done; done 2> /dev/null`;
  const build = await started(ws.path, ["bash", "-c", loop]);
  for (let round = 0; round < 8; round++) {
    write(ws.path, { "main.c": `edit ${round}` });
    await ws.snapshot();
    await ws.revert(id);
    expect(fs.readFileSync(join(ws.path, "main.c"), "utf8")).toBe("saved");
  }
  await build.kill();
  expect(await store.verify({ full: true })).toMatchObject({ ok: true });
});

describe("a file that a process would go on writing", () => {
  async function withConnection() {
    const box = await sandbox({ other: "saved" });
    const db = new Database(join(box.ws.path, "app.db"));
    db.pragma("journal_mode = WAL");
    db.exec("CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3), (4), (5)");
    const { id } = await box.ws.snapshot();
    await box.ws.setDefault(id);
    db.exec("INSERT INTO t SELECT * FROM t");
    write(box.ws.path, { other: "edited" });
    return { ...box, id, db };
  }
  const rowsIn = ({ path }) =>
    execFileSync(
      "python3",
      ["-c", "import sqlite3; print(sqlite3.connect('app.db').execute('SELECT count(*) FROM t').fetchone()[0])"],
      { cwd: path, encoding: "utf8" },
    ).trim();

  test("makes revert and cleanup refuse, and change nothing", async () => {
    const { ws, id, db } = await withConnection();
    for (const call of [() => ws.revert(id), () => ws.cleanup(), () => ws.revert(null, { undo: false })]) {
      const { details, message } = await refusal(call(), "WORKSPACE_BUSY");
      expect(details).toMatchObject({ reason: "open-for-writing", processes: [{ pid: process.pid }] });
      expect(details.paths).toContain("app.db-wal");
      expect(message).toMatch(new RegExp(`pid ${process.pid}.*app.db.*force: true or freeze`));
    }
    expect([rowsIn(ws), fs.readFileSync(join(ws.path, "other"), "utf8"), await ws.undoPoints()]).toEqual([
      "10",
      "edited",
      [],
    ]);
    await ws.revert(id, { paths: ["other"] });
    db.close();
    await ws.revert(id);
    expect(rowsIn(ws)).toBe("5");
  });

  test.for([{ force: true }, { freeze() {} }])(
    "is replaced with %o, and undo waits for it too",
    async (options) => {
      const { ws } = await sandbox({ data: "saved" });
      const { id } = await ws.snapshot();
      const opener = node(`fs.writeSync(fs.openSync("data", "r+"), "later", 0)`);
      await started(ws.path, opener);
      await ws.revert(id, options);
      expect(texts(readDisk(ws.path))).toEqual({ data: "saved" });
      const second = await started(ws.path, node(`fs.openSync("data", "r+")`));
      expect((await refusal(ws.undo(), "WORKSPACE_BUSY")).details).toMatchObject({
        paths: ["data"],
        processes: [{ pid: second.pid }],
      });
      await ws.undo(options);
      expect(texts(readDisk(ws.path))).toEqual({ data: "later" });
    },
  );
});

describe("an open log", () => {
  const APPENDS = (path) => [
    "sh",
    "-c",
    `exec 3>> ${path}; echo started; while read line; do echo $line >&3; echo done; done`,
  ];
  const REDIRECTED = (path) => [
    "sh",
    "-c",
    `exec 3>&1 > ${path}; echo started >&3; while read line; do echo $line; echo done >&3; done`,
  ];

  async function revertBeside(files, command, path, prepare = () => {}) {
    const { ws } = await sandbox({ other: "saved", ...files });
    const { id } = await ws.snapshot();
    write(ws.path, { other: "edited", "logs/": "" });
    const server = await started(ws.path, command(path));
    await prepare(server);
    await server.ask("before");
    const { kept } = await ws.revert(id);
    await server.ask("after");
    await server.kill();
    const now = texts(readDisk(ws.path));
    await ws.undo();
    expect(linesOf(ws.path, path).at(-1)).toBe("before");
    expect(now.other).toBe("saved");
    return { log: now[path], kept: kept.map((each) => `${each.path} ${each.reason}`) };
  }

  test("is restored in place, and gets the later lines", async () => {
    expect(await revertBeside({ "dev.log": "saved\n" }, APPENDS, "dev.log")).toEqual({
      log: "saved\nafter\n",
      kept: [],
    });
  });

  test.for(["dev.log", "logs/dev.log"])("that the target lacks is emptied: %s", async (path) => {
    expect(await revertBeside({}, APPENDS, path)).toEqual({ log: "after\n", kept: [`${path} open-log`] });
  });

  test("without O_APPEND stays whole", async () => {
    expect(await revertBeside({ output: "saved\n" }, REDIRECTED, "output")).toEqual({
      log: "before\nafter\n",
      kept: ["output open-log"],
    });
  });

  test("keeps its directory's mode, and comes back after a kill", async (context) => {
    const { store, ws } = await sandbox({ other: "saved" });
    const { id } = await ws.snapshot();
    write(ws.path, { other: "edited", "logs/": "" });
    fs.chmodSync(join(ws.path, "logs"), 0o710);
    const server = await started(ws.path, APPENDS("logs/dev.log"));
    await server.ask("before");
    expect(await killedAt(context, ["renameat2", 2], store, `await ws.revert("${id}");`)).toBe("killed");
    await ws.info();
    await server.ask("after");
    expect([linesOf(ws.path, "logs/dev.log").at(-1), fs.statSync(join(ws.path, "logs")).mode & 0o777]).toEqual([
      "after",
      0o710,
    ]);
  });

  test("is not a file that its process also reads", async () => {
    const { ws } = await sandbox({ data: "saved" });
    const { id } = await ws.snapshot();
    await started(ws.path, node(`fs.writeSync(fs.openSync("data", "a+"), "record")`));
    expect((await refusal(ws.revert(id), "WORKSPACE_BUSY")).details.paths).toEqual(["data"]);
  });

  test("whose writer cannot be held stays whole", async (context) => {
    needsPrograms(context, "strace");
    const outcome = await revertBeside({ "dev.log": "saved\n" }, APPENDS, "dev.log", ({ pid }) =>
      takenByDebugger(pid),
    );
    expect(outcome).toEqual({ log: "saved\nbefore\nafter\n", kept: ["dev.log open-log"] });
  });
});

test("a sandbox with a mount namespace of its own sees the revert, and loses nothing after it", async (context) => {
  needsPrograms(context, "bwrap");
  const { store, ws: source } = await sandbox({ f: "saved" });
  const { id } = await source.snapshot();
  const ws = await store.workspaces.create({ from: id, path: `${source.path}-fork`, driver: DRIVER });
  write(ws.path, { f: "edited" });
  const script = "echo started; read line; cp /mnt/f /mnt/seen; echo done";
  const jail = await started("/", [
    "bwrap",
    "--die-with-parent",
    "--dev-bind",
    "/",
    "/",
    "--bind",
    ws.path,
    "/mnt",
    "sh",
    "-c",
    script,
  ]);
  await ws.revert(id);
  await jail.ask();
  expect(texts(readDisk(ws.path))).toEqual({ f: "saved", seen: "saved" });
});

test("what a revert will not keep, it does not read", async () => {
  const { ws } = await sandbox({ grown: "saved", rewritten: noise(5 * MiB, 1), same: "saved" });
  const [saved, { id }] = [readDisk(ws.path), await ws.snapshot()];
  for (const options of [{ dryRun: true }, { undo: false }]) {
    write(ws.path, { added: noise(5 * MiB, 2), empty: "", grown: noise(MiB, 3), rewritten: noise(5 * MiB, 4) });
    const read = [];
    const { changes } = await ws.revert(id, {
      ...options,
      onProgress: ({ phase, done }) => phase === "read" && read.push(done),
    });
    expect(changes.map(({ kind, path }) => `${kind} ${path}`)).toEqual([
      "deleted added",
      "deleted empty",
      "modified grown",
      "modified rewritten",
    ]);
    expect(Math.max(0, ...read)).toBeLessThan(100);
  }
  expect(readDisk(ws.path)).toEqual(saved);
});
