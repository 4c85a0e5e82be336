import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { commandLine, MAIN } from "../cli/run.js";
import { mountTmpfs } from "../support/mounts.js";
import { needs, needsPrograms, needsRoot } from "../support/needs.js";
import { open, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { BYSTANDERS, changedBy, checkedSnapshot, watched } from "./support.js";

/** A process that maps a file, and writes each line that it is sent through the map. */
async function mapper(path) {
  const script = `
import mmap, os, sys
reader = os.open(sys.argv[1], os.O_RDONLY); writer = os.open(sys.argv[1], os.O_RDWR); os.close(reader)
memory = mmap.mmap(writer, 0)
print(flush=True)
for line in sys.stdin:
    memory[0:3] = line[0:3].encode(); print(flush=True)`;
  const child = spawn("python3", ["-c", script, path], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout });
  await once(lines, "line");
  return (text) => Promise.all([once(lines, "line"), child.stdin.write(`${text}\n`)]);
}

test("a snapshot and a list of changes look only at what changed", async () => {
  const { store, ws, watcher } = await watched({
    "a/edit": "old",
    "a/gone": "x",
    "moved/deep/file": "m",
    mode: "",
  });
  expect(watcher.state).toBe("watching");
  write(ws.path, { "a/edit": "new", "new/deep/file": "n" });
  fs.rmSync(join(ws.path, "a/gone"));
  fs.renameSync(join(ws.path, "moved"), join(ws.path, "there"));
  fs.chmodSync(join(ws.path, "others"), 0o700);

  const seen = [];
  const changes = await summary(ws.changes({ onProgress: ({ done }) => seen.push(done) }));
  expect(changes).toEqual(expect.arrayContaining(["modified a/edit", "deleted a/gone", "modified others"]));
  expect(Math.max(...seen)).toBeLessThan(50);
  expect(await summary(ws.changes())).toEqual(changes);
  const first = await checkedSnapshot(ws);
  expect(first.scanned).toBe(false);
  expect(await changedBy(store, first)).toEqual(changes);

  write(ws.path, { "there/deep/file": "moved, then edited", "new/deep/file": "again" });
  const second = await checkedSnapshot(ws);
  expect(second.scanned).toBe(false);
  expect(await changedBy(store, second)).toEqual(["modified new/deep/file", "modified there/deep/file"]);
});

test("changes from before the watcher are not missed", async () => {
  const { store, ws } = await sandbox({ ...BYSTANDERS, file: "old" });
  await ws.snapshot();
  write(ws.path, { file: "new" });
  await ws.watch();
  const taken = await checkedSnapshot(ws);
  expect([taken.scanned, await changedBy(store, taken)]).toEqual([false, ["modified file"]]);
});

test("a snapshot that fails loses no change", async () => {
  const { store, ws } = await watched({ file: "old" });
  write(ws.path, { file: "new" });
  await refusal(ws.snapshot({ thaw: () => Promise.reject(new Error("no")) }), "ABORTED");
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["modified file"]);
});

test.for(["before", "after"])(
  "writes through a map that was made %s the watcher are seen",
  async (when, context) => {
    needsPrograms(context, "python3");
    const { store, ws } = await sandbox({ ...BYSTANDERS, mapped: "old".padEnd(4096) });
    await ws.snapshot();
    await ws.snapshot();
    if (when === "after") await ws.watch();
    const put = await mapper(join(ws.path, "mapped"));
    if (when === "before") await ws.watch();
    await ws.snapshot();
    for (const text of ["one", "two"]) {
      await put(text);
      const taken = await checkedSnapshot(ws);
      expect([taken.scanned, await changedBy(store, taken)]).toEqual([false, ["modified mapped"]]);
    }
  },
);

test("hard links are followed, inside the workspace and out", async () => {
  const { root, store, ws } = await watched({ "a/file": "old", single: "old" });
  fs.linkSync(join(ws.path, "a/file"), join(ws.path, "second"));
  await checkedSnapshot(ws);
  fs.appendFileSync(join(ws.path, "second"), "more");
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["modified a/file", "modified second"]);
  fs.rmSync(join(ws.path, "a"), { recursive: true });
  await checkedSnapshot(ws);

  fs.linkSync(join(ws.path, "single"), join(root, "outside"));
  fs.appendFileSync(join(root, "outside"), "more");
  fs.rmSync(join(root, "outside"));
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["modified single"]);
});

test("skipped paths stay listed, and new exclude rules take effect", async () => {
  const files = { ".varveignore": "out/\n", "out/file": "x", "deep/large": "x".repeat(2000) };
  const { store, ws, watcher } = await watched(files, { ignoreFile: ".varveignore", maxFileSize: 1000 });
  write(ws.path, { small: "x", "out/more": "y" });
  const first = await checkedSnapshot(ws);
  expect(first).toMatchObject({ scanned: false, snapshot: { skipped: [{ path: "deep/large" }] } });

  write(ws.path, { ".varveignore": "", "deep/large": "small now" });
  expect((await checkedSnapshot(ws)).snapshot.skipped).toEqual([]);
  await expect.poll(() => watcher.state).toBe("watching");
  await checkedSnapshot(ws);
  write(ws.path, { "out/file": "edited", "deep/.varveignore": "large\n" });
  const changes = await changedBy(store, await checkedSnapshot(ws));
  expect(changes).toEqual(["added deep/.varveignore", "deleted deep/large", "modified out/file"]);
});

test("a revert scans, and so does the snapshot after it", async () => {
  const { store, ws } = await watched({ file: "one" });
  write(ws.path, { file: "two", "new/file": "x" });
  await ws.snapshot();
  let entries = 0;
  await ws.revert("@-", {
    onProgress({ phase, done }) {
      if (phase === "scan") entries = Math.max(entries, done);
    },
  });
  expect(entries).toBeGreaterThan(300);
  write(ws.path, { other: "x" });
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["added other"]);
  expect((await checkedSnapshot(ws)).scanned).toBe(false);
});

test("a new mount and a replaced directory are noticed", async (context) => {
  needsRoot(context);
  const { root, ws, watcher } = await watched({ "point/hidden": "x" });
  mountTmpfs(context, { at: join(ws.path, "point") });
  expect((await ws.snapshot()).skipped).toMatchObject([{ path: "point", reason: "mount" }]);
  await expect.poll(() => watcher.state).toBe("watching");

  const { ws: other } = await watched({ file: "old" });
  execFileSync("cp", ["-a", other.path, join(root, "copy")]);
  fs.renameSync(other.path, `${other.path}.old`);
  fs.renameSync(join(root, "copy"), other.path);
  write(other.path, { file: "new" });
  expect(await summary(other.changes())).toEqual(["modified file"]);
});

test("other processes use `varve watch`, and scan while it is stopped, after an overflow and once it is dead", async () => {
  const { root, store, ws } = await sandbox({ ...BYSTANDERS, file: "0" });
  await ws.snapshot();
  const { child, printed } = commandLine(root, ws.path).start("watch");
  await printed("Watching");
  const edit = async (text) => {
    write(ws.path, { file: text });
    const taken = await checkedSnapshot(ws);
    expect(await changedBy(store, taken)).toEqual(["modified file"]);
    return taken.scanned;
  };
  expect(await edit("1")).toBe(false);

  child.kill("SIGSTOP");
  const queued = Number(fs.readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
  for (let count = 0; count < queued; count++) fs.closeSync(fs.openSync(join(ws.path, "others/0/0"), "r"));
  expect(await edit("2")).toBe(true);
  write(ws.path, { "others/1/1": "written while the queue was full" });
  child.kill("SIGCONT");
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["modified others/1/1"]);
  let round = 0;
  await expect.poll(() => edit(`round ${round++}`), { timeout: 60_000 }).toBe(false);

  child.kill("SIGKILL");
  await once(child, "exit");
  expect(await edit("3")).toBe(true);
});

test.for([
  [5, "failed"],
  [100, "watching"],
])("with a limit of %i watches, it is right, and its state is %s", async ([limit, state], context) => {
  needs(context, spawnSync("unshare", ["-Ur", "true"]).status === 0, "user namespaces");
  const { root, store, ws } = await sandbox({ ...BYSTANDERS, linked: "old" });
  fs.linkSync(join(ws.path, "linked"), join(root, "outside"));
  await ws.snapshot();
  const script = `echo ${limit} > /proc/sys/user/max_inotify_watches; exec "$@"`;
  const args = ["-Ur", "sh", "-c", script, "sh", process.execPath, MAIN, "watch", "--json", "--store", store.path];
  const child = spawn("unshare", args, { cwd: ws.path, stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [line] = await once(createInterface({ input: child.stdout }), "line");
  expect(JSON.parse(line).state).toBe(state);

  write(ws.path, { "others/3/3": "new" });
  const first = await checkedSnapshot(ws);
  expect([first.scanned, await changedBy(store, first)]).toEqual([state === "failed", ["modified others/3/3"]]);
  fs.appendFileSync(join(root, "outside"), "more");
  expect(await changedBy(store, await checkedSnapshot(ws))).toEqual(["modified linked"]);
});

test("it takes a snapshot once the files are quiet, whatever happens to excluded ones", async () => {
  const { store, ws } = await sandbox({ file: "old" }, { exclude: ["*.log"] });
  await ws.snapshot();
  const timer = setInterval(() => fs.appendFileSync(join(ws.path, "dev.log"), "line\n"), 5);
  onTestFinished(() => clearInterval(timer));
  const saved = [];
  const watcher = await ws.watch({
    snapshotWhenQuiet: 30,
    labels: { by: "test" },
    onSnapshot: (each) => saved.push(each),
  });
  for (const [index, text] of ["one", "three"].entries()) {
    write(ws.path, { file: text });
    await expect.poll(() => saved.length, { timeout: 60_000 }).toBe(index + 1);
    expect(await summary(store.snapshots.layer(saved[index].id))).toEqual(["modified file"]);
  }
  expect(saved[0].labels).toEqual({ automatic: "true", by: "test" });
  await watcher.close();
});

test("a watcher that cannot take its lock serves its own process, and leaves nothing open", async () => {
  const { store, ws } = await sandbox(BYSTANDERS, { store: { threads: 0 } });
  await ws.snapshot();
  fs.mkdirSync(join(store.path, "leases", `lock.watch-${ws.id}`));
  await ws.watch();
  expect((await checkedSnapshot(ws)).scanned).toBe(false);
  await store.close();
  const links = fs.readdirSync("/proc/self/fd").map((each) => `/proc/self/fd/${each}`);
  const paths = links.filter(fs.existsSync).map((link) => fs.readlinkSync(link));
  expect(paths.filter((path) => path.startsWith(store.path))).toEqual([]);
});

test("a watcher ends with its last handle, its workspace or its store, and leaves nothing open", async () => {
  const { root, store, ws } = await sandbox(BYSTANDERS, { store: { threads: 0 } });
  await ws.snapshot();
  const instances = () =>
    fs.readdirSync("/proc/self/fd").filter((each) => {
      const link = `/proc/self/fd/${each}`;
      return fs.existsSync(link) && fs.readlinkSync(link) === "anon_inode:inotify";
    }).length;
  const before = instances();
  const [one, two] = await Promise.all([ws.watch(), ws.watch()]);
  await one.close();
  expect([one.state, two.state, instances()]).toEqual(["closed", "watching", before + 1]);
  await two[Symbol.asyncDispose]();
  expect([(await checkedSnapshot(ws)).scanned, instances()]).toEqual([true, before]);

  const other = await open(join(root, "store"));
  await (await other.workspaces.get("main")).watch();
  await other.close();
  const last = await ws.watch();
  await store.workspaces.destroy("main");
  expect([last.state, instances()]).toEqual(["closed", before]);
});
