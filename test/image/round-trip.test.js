import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { exportImage, importImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { parseImage } from "../format/second-implementation.js";
import { noise } from "../support/bytes.js";
import { bytesOf, readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { open, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { contentsOf, imageOf, importBytes, otherHost } from "./hosts.js";

/** Takes a chain of snapshots, each of which adds a file of its own name. */
async function chain(ws, ...names) {
  const snapshots = {};
  for (const name of names) {
    write(ws.path, { [name]: name });
    snapshots[name] = await ws.snapshot({ name });
  }
  return snapshots;
}

async function parentsIn(store) {
  const snapshots = await store.snapshots.list();
  return Object.fromEntries(
    snapshots.map(({ name, parent }) => [name, snapshots.find(({ id }) => id === parent)?.name ?? null]),
  );
}

test.for([0, 2])("a package store and a venv become a fork on another host, with %i threads", async (threads) => {
  const settings = { store: { threads }, compat: { golden: "abc" }, config: { cpus: 2 }, exclude: ["*.log"] };
  const { root, store, ws } = await sandbox(
    { ".pnpm/left-pad/index.js": "pad", "venv/bin/": "", "run.log": "x" },
    settings,
  );
  await ws.snapshot({ name: "ancestor" });
  write(ws.path, { "node_modules/left-pad/": "", "empty/": "", big: noise(12_000_000), sparse: "head" });
  fs.linkSync(join(ws.path, ".pnpm/left-pad/index.js"), join(ws.path, "node_modules/left-pad/index.js"));
  fs.symlinkSync("/usr/bin/python3", join(ws.path, "venv/bin/python"));
  fs.symlinkSync("../missing", join(ws.path, "venv/dangling"));
  fs.writeFileSync(bytesOf(join(ws.path, "caf\udce9")), "latin-1");
  fs.truncateSync(join(ws.path, "sparse"), 30_000_000);
  setXattr(join(ws.path, "big"), "user.note", Buffer.from([0, 200]));
  write(ws.statePath, { memory: noise(300_000, "memory") });
  const { storedBytes, ...saved } = await ws.snapshot({
    name: "ready",
    description: "set up",
    labels: { run: "7" },
  });
  await store.templates.set("base", "ready");

  const file = join(root, "ready.varve");
  const exported = await exportImage(store, "ready", file);
  expect(exported).toEqual({ format: "varve", snapshots: [saved.id], bytes: fs.statSync(file).size, omitted: [] });
  const host = await otherHost({ threads });
  const imported = await importImage(host, file, { trusted: true });
  const stats = { ...saved.stats, added: saved.stats.entries, modified: 0, changedBytes: saved.stats.bytes };
  expect(imported).toMatchObject({
    format: "varve",
    added: [saved.id],
    snapshots: [{ ...saved, parent: null, stats }],
  });
  expect(await host.templates.list()).toEqual([]);

  await refusal(host.workspaces.create({ from: "ready" }), "SNAPSHOT_NOT_RESTORABLE");
  const fork = await host.workspaces.create({ from: "ready", compat: { golden: "abc" } });
  const { "run.log": excluded, ...expected } = readDisk(ws.path);
  expect(readDisk(fork.path)).toEqual(expected);
  expect(readDisk(fork.statePath)).toEqual(readDisk(ws.statePath));
  expect(await fork.info()).toMatchObject({ config: { cpus: 2 }, exclude: ["*.log"] });
  expect((await fork.snapshot({ rescan: true })).digest).toBe(saved.digest);
});

test("a secret that an earlier layer had does not ride along in a shared frame", async () => {
  const { store, ws } = await sandbox({
    "a.txt": "public ".repeat(9000),
    "b.key": "hunter2-secret",
    "c.txt": "also public",
  });
  const first = await ws.snapshot();
  fs.rmSync(join(ws.path, "b.key"));
  const second = await ws.snapshot();
  const mentions = async (id) => {
    const { framed, manifest } = parseImage(await imageOf(store, id));
    return ["hunter2", "b.key"].filter((word) =>
      Buffer.concat([...framed, Buffer.from(JSON.stringify(manifest))]).includes(word),
    );
  };
  expect(await mentions(first.id)).toEqual(["hunter2", "b.key"]);
  expect(await mentions(second.id)).toEqual([]);
});

test("exporting twice gives the same bytes, whatever the order of the refs and the threads", async () => {
  const files = Object.fromEntries(Array.from({ length: 60 }, (_, i) => [`f${i}`, noise(400_000, i)]));
  const { store, ws } = await sandbox(files, { store: { threads: 2 } });
  await ws.snapshot({ name: "first" });
  for (let i = 0; i < 60; i += 3) fs.rmSync(join(ws.path, `f${i}`));
  await chain(ws, "a", "b");
  const image = await imageOf(store, ["a", "b"]);
  expect((await imageOf(store, ["b", "a", "b"])).equals(image)).toBe(true);
  expect((await imageOf(await open(store.path, { threads: 0, readOnly: true }), ["a", "b"])).equals(image)).toBe(
    true,
  );
});

test("parent links hold among the snapshots of an image, across those that are left out", async () => {
  // a ─ b ─ c ─ d
  //      └─ e
  const { store, ws } = await sandbox();
  await chain(ws, "a", "b", "c", "d");
  await ws.revert("b");
  await chain(ws, "e");
  const host = await otherHost();
  await importBytes(host, await imageOf(store, ["e", "d", "a", "c"]));
  expect(await parentsIn(host)).toEqual({ a: null, c: "a", d: "c", e: "a" });
  expect(await summary(host.snapshots.layer("c"))).toEqual(["added b", "added c"]);
  expect((await host.snapshots.get("c")).stats.added).toBe(2);
});

test("an import re-attaches to the nearest ancestor that is present", async () => {
  const { store, ws } = await sandbox();
  await chain(ws, "a", "b", "c", "d");
  const host = await otherHost();
  for (const name of ["a", "b", "d"]) await importBytes(host, await imageOf(store, name));
  expect(await parentsIn(host)).toEqual({ a: null, b: "a", d: "b" });
});

test("snapshots that are further apart than the list of ancestors is long stay linked", async () => {
  const { store, ws } = await sandbox();
  await chain(ws, "first");
  for (let i = 0; i < 260; i++) await ws.snapshot();
  await chain(ws, "last");
  const host = await otherHost();
  await importBytes(host, await imageOf(store, ["first", "last"]));
  expect(await parentsIn(host)).toEqual({ first: null, last: "first" });
});

test("an import skips what the store has, and leaves a known snapshot its own metadata", async () => {
  const { store, ws } = await sandbox({ big: noise(3_000_000) });
  const { a, b } = await chain(ws, "a", "b");
  const host = await otherHost();
  await importBytes(host, await imageOf(store, "a"));
  await host.snapshots.update("a", { name: "mine" });
  const both = await imageOf(store, ["a", "b"]);

  const second = await importBytes(host, both);
  expect(second).toMatchObject({
    added: [b.id],
    snapshots: [
      { id: a.id, name: "mine" },
      { id: b.id, parent: a.id },
    ],
  });
  expect(second.storedBytes).toBeLessThan(4096);
  const before = await contentsOf(host);
  expect(await importBytes(host, both)).toMatchObject({ added: [], storedBytes: 0 });
  expect(await contentsOf(host)).toEqual(before);
});

test("two imports of one image at once both succeed, and one adds it", async () => {
  const { store, ws } = await sandbox({ big: noise(3_000_000) });
  const { a } = await chain(ws, "a");
  const [host, image] = [await otherHost(), await imageOf(store, "a")];
  const results = await Promise.all([importBytes(host, image), importBytes(host, image)]);
  expect(results.flatMap(({ added }) => added)).toEqual([a.id]);
  await host.gc();
  expect(await host.verify({ full: true })).toEqual({ ok: true, problems: [] });
});

test("a thin image holds only the change, and needs its base", async () => {
  const { store, ws } = await sandbox({ "lib/big": noise(3_000_000) });
  const { base, next } = await chain(ws, "base", "between", "next");
  const thin = await imageOf(store, "next", { since: "base" });
  expect(thin.length).toBeLessThan(4096);

  const host = await otherHost();
  const before = await contentsOf(host);
  const error = await refusal(importBytes(host, thin), "SNAPSHOT_NOT_FOUND");
  expect(error.message).toContain(base.id);
  expect(await contentsOf(host)).toEqual(before);

  await importBytes(host, await imageOf(store, "base"));
  expect((await importBytes(host, thin)).snapshots).toMatchObject([{ id: next.id, parent: base.id }]);
  await host.snapshots.remove("base");
  await host.gc({ thorough: true });
  expect(await readSnapshot(host, "next")).toEqual(readDisk(ws.path));
});

test("config: false strips the config", async () => {
  const { store, ws } = await sandbox({}, { config: { token: "t0ps3cret" } });
  await chain(ws, "a");
  const image = await imageOf(store, "a", { config: false });
  expect(image.includes("t0ps3cret")).toBe(false);
  expect((await importBytes(await otherHost(), image)).snapshots[0].config).toBe(null);
});

test("an empty snapshot travels", async () => {
  const { store, ws } = await sandbox();
  const { digest } = await ws.snapshot({ name: "nothing", allowEmpty: true });
  expect((await importBytes(await otherHost(), await imageOf(store, "nothing"))).snapshots).toMatchObject([
    { digest },
  ]);
});

test("an export streams into an import through a real pipe", async () => {
  const { store, ws } = await sandbox({ big: noise(20_000_000) });
  await chain(ws, "a");
  const [host, pipe] = [await otherHost(), spawn("cat")];
  await Promise.all([exportImage(store, "a", pipe.stdin), importImage(host, pipe.stdout)]);
  expect(await readSnapshot(host, "a")).toEqual(readDisk(ws.path));
});

test("snapshots cannot be removed while they are exported, and gc may move their data meanwhile", async () => {
  const files = Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`f${i}`, noise(300_000, i)]));
  const { store, ws } = await sandbox(files, { store: { threads: 1 } });
  await ws.snapshot({ name: "old" });
  for (let i = 0; i < 200; i += 5) fs.rmSync(join(ws.path, `f${i}`));
  await chain(ws, "a", "b", "tip");
  await store.snapshots.remove("old");

  const stream = new PassThrough();
  const exporting = exportImage(store, ["a", "b"], stream);
  await once(stream, "readable");
  for (const name of ["a", "b"]) {
    const error = await refusal(store.snapshots.remove(name), "SNAPSHOT_IN_USE");
    expect(error.details.holders).toMatchObject([{ kind: "export", pid: process.pid }]);
  }
  expect((await store.gc({ thorough: true })).packsRewritten).toBeGreaterThan(1);
  const host = await otherHost();
  await Promise.all([exporting, importImage(host, stream)]);
  expect(await readSnapshot(host, "b")).toEqual(await readSnapshot(store, "b"));
  expect((await store.snapshots.remove("b")).outcome).toBe("merged-into-child");
});

test("an import that would pass the quota is refused, and an export still works over it", async () => {
  const { store, ws } = await sandbox({ big: noise(2_000_000) });
  await chain(ws, "a");
  const image = await imageOf(await open(store.path, { quotaBytes: 1 }), "a");
  const host = await otherHost({ quotaBytes: "1MB" });
  const before = await contentsOf(host);
  await refusal(importBytes(host, image), "QUOTA_EXCEEDED");
  expect(await contentsOf(host)).toEqual(before);
});

test.for([
  ["files", {}],
  ["state", {}],
  ["files", { to: {} }],
])("an import names a privileged path, deep in a directory of many pages (%s, %j)", async ([area, options]) => {
  const { store, ws } = await sandbox();
  const root = area === "state" ? ws.statePath : ws.path;
  write(root, Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`usr/bin/${index}`, ""])));
  fs.chmodSync(join(root, "usr"), 0o2775);
  const carry = async () => importBytes(await otherHost(), await imageOf(store, (await ws.snapshot()).id), options);
  expect(await carry()).not.toHaveProperty("privileged");
  fs.chmodSync(join(root, "usr/bin/777"), 0o2755);
  expect((await carry()).privileged).toEqual({ path: "usr/bin/777", area });
});

test.for([0o022, 0o077])("modes survive a trusted import under umask %i", async (umask) => {
  const { store, ws } = await sandbox({ private: "", tool: "", setuid: "", "empty/": "" });
  for (const [name, mode] of Object.entries({ private: 0o600, tool: 0o755, setuid: 0o4755, empty: 0o2750 })) {
    fs.chmodSync(join(ws.path, name), mode);
  }
  await ws.snapshot({ name: "a" });
  const old = process.umask(umask);
  onTestFinished(() => process.umask(old));
  const host = await otherHost();
  await importBytes(host, await imageOf(store, "a"), { trusted: true });
  expect(readDisk((await host.workspaces.create({ from: "a" })).path)).toEqual(readDisk(ws.path));
});

test("privileges are withheld without trust, also from descendants, and are not lost", async (context) => {
  needsRoot(context);
  const { store, ws } = await sandbox({ su: "x", ping: "y" });
  fs.chmodSync(join(ws.path, "su"), 0o4755);
  setXattr(
    join(ws.path, "ping"),
    "security.capability",
    Buffer.from("0100000200200000000000000000000000000000", "hex"),
  );
  execFileSync("mknod", [join(ws.path, "null"), "c", "1", "3"]);
  await ws.snapshot({ name: "a" });
  const [host, image] = [await otherHost(), await imageOf(store, "a")];
  const expectDisarmed = ({ path }) => {
    const disk = readDisk(path);
    expect([disk.su.mode, disk.ping.xattrs, disk.null]).toEqual([0o755, {}, undefined]);
  };

  expect((await importBytes(host, image)).snapshots[0].trusted).toBe(false);
  const fork = await host.workspaces.create({ from: "a" });
  expectDisarmed(fork);
  expect((await fork.unapplied()).map(({ path, fields }) => `${path}: ${fields}`)).toEqual([
    "null: entry",
    "ping: xattrs",
    "su: mode",
  ]);
  expect(await summary(fork.changes({ rescan: true }))).toEqual([]);

  write(fork.path, { new: "work" });
  const child = await fork.snapshot({ name: "child" });
  expect([child.trusted, await summary(host.snapshots.layer("child"))]).toEqual([false, ["added new"]]);
  expectDisarmed(await host.workspaces.create({ from: "child" }));
  const copy = await fork.fork();
  expectDisarmed(copy);
  expect((await copy.snapshot()).trusted).toBe(false);

  expect((await importBytes(host, image, { trusted: true })).snapshots[0].trusted).toBe(true);
  expect(readDisk((await host.workspaces.create({ from: "a" })).path)).toEqual(readDisk(ws.path));
});

test("every marker survives five moves to a new store", async () => {
  let { store, ws } = await sandbox();
  const markers = {};
  for (let round = 0; round < 5; round++) {
    markers[`marker-${round}`] = `round ${round}`;
    write(ws.path, { [`marker-${round}`]: `round ${round}` });
    const { id } = await ws.snapshot();
    const image = await imageOf(store, id);
    await store.close();
    fs.rmSync(store.path, { recursive: true });
    store = await otherHost();
    await importBytes(store, image);
    ws = await store.workspaces.create({ from: id });
    expect(texts(readDisk(ws.path))).toEqual(markers);
  }
});
