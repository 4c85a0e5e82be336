import {
  chmodSync,
  linkSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { join } from "node:path";
import { S3Client } from "@aws-sdk/client-s3";
import { openRemote } from "varve/s3";
import { expect, test } from "vitest";
import { contentsOf, otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { collect, open, refusal, scratch, summary, write } from "../support/sandbox.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

const [KiB, MiB] = [1024, 1024 * 1024];

useMinio();

test("a snapshot arrives on another host with its files, state and metadata", async () => {
  const site = await newSite();
  const settings = { config: { port: 80 }, compat: { golden: "7" }, exclude: ["*.log"] };
  const { store, ws } = await author({ "a.txt": "a", "empty/": "", nothing: "", big: noise(3 * MiB) }, settings);
  symlinkSync("/nowhere", join(ws.path, "dangling"));
  linkSync(join(ws.path, "a.txt"), join(ws.path, "twin"));
  truncateSync(join(ws.path, "big"), 64 * MiB);
  write(ws.statePath, { memory: "state" });
  const snapshot = await ws.snapshot({ name: "one", description: "about", labels: { a: "b" } });

  const phases = [];
  const onProgress = (progress) => phases.push(progress);
  const pushed = await (await site.open()).push(store, "one", { onProgress });
  expect(pushed).toMatchObject({ id: snapshot.id, digest: snapshot.digest, added: true, tag: null });
  expect(phases.at(-1)).toMatchObject({ phase: "push", done: phases.at(-1).total });

  const other = await otherHost();
  const pulled = await (await site.open()).pull(other, snapshot.id.slice(0, 8), { onProgress });
  expect(phases.at(-1)).toMatchObject({ phase: "pull", done: phases.at(-1).total });
  const { stats, parent, trusted, ...travels } = await store.snapshots.get("one");
  expect(pulled).toMatchObject({ added: true, snapshot: { ...travels, parent: null, trusted: false } });
  const fork = await other.workspaces.create({ from: "one", compat: settings.compat });
  expect(readFileSync(join(fork.statePath, "memory"), "utf8")).toBe("state");
  expect((await fork.snapshot({ rescan: true })).digest).toBe(snapshot.digest);
  expect((await other.verify({ full: true })).ok).toBe(true);
});

test("an empty snapshot travels, and config can stay at home", async () => {
  const site = await newSite();
  const { store, ws } = await author({ a: "a" }, { config: { secret: "at-home-only" } });
  rmSync(join(ws.path, "a"));
  const empty = await ws.snapshot();
  await (await site.open()).push(store, empty.id, { config: false });
  expect(await site.holds("at-home-only")).toBe(false);
  await site.expectWhole(empty);
});

test("snapshots are listed by the name that their workspace had at a push, or by its id", async () => {
  const site = await newSite();
  const remote = await site.open();
  const ids = async (workspace) => (await remote.snapshots.list({ workspace })).map(({ id }) => id);
  const [a, b, namesake] = [await author({ a: "a" }), await author({ b: "b" }), await author({ c: "c" })];
  await b.ws.update({ name: "other" });
  for (const { store, first } of [a, b, namesake]) await remote.push(store, first.id);
  expect((await ids("main")).sort()).toEqual([a.first.id, namesake.first.id].sort());
  await b.ws.update({ name: "renamed" });
  const second = await b.save({ b: "2" });
  await remote.push(b.store, second.id);
  await remote.gc();
  for (const workspace of ["other", "renamed", b.ws.id])
    expect(await ids(workspace)).toEqual([b.first.id, second.id]);
  await refusal(ids("unknown"), "WORKSPACE_NOT_FOUND");
});

test("a small change costs few requests and bytes, both ways, and a repeat stores nothing", async () => {
  const site = await newSite();
  const { store, first, save } = await author({ ...manyFiles(700), big: noise(2 * MiB) });
  const other = await otherHost();
  await (await site.open()).push(store, first.id, { tag: "latest" });
  await (await site.open()).pull(other, "latest");
  const second = await save(manyFiles(10, "edited"));

  const { remote, proxy } = await site.proxied();
  const pushed = await remote.push(store, second.id, { tag: "latest" });
  const up = proxy.take();
  expect(up.lines.length).toBeLessThanOrEqual(10);
  expect(up.sent + up.received).toBeLessThan(64 * KiB);
  expect(pushed).toMatchObject({ requests: up.lines.length, sentBytes: up.sent });
  const writes = up.lines.filter((line) => /^PUT (?!varve-probe)/.test(line)).map((line) => line.split("/")[0]);
  expect(writes).toEqual(["PUT packs", "PUT snapshots", "PUT tags"]);

  expect((await remote.pull(other, "latest")).snapshot).toMatchObject({
    parent: first.id,
    stats: { modified: 10 },
  });
  const down = proxy.take();
  expect(down.lines.length).toBeLessThanOrEqual(5);
  expect(down.received).toBeLessThan(64 * KiB);

  expect(await remote.push(store, second.id, { tag: "latest" })).toMatchObject({ added: false, sentBytes: 0 });
  expect(await remote.pull(other, "latest")).toMatchObject({ added: false, storedBytes: 0 });
  expect(proxy.take().lines.filter((line) => /packs|runs|LIST/.test(line))).toEqual([]);
});

test("a long chain keeps its index in few runs, and each snapshot restores with the others removed", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first, save } = await author(manyFiles(200));
  const chain = [first];
  for (let i = 0; i < 14; i++) chain.push(await save({ ...manyFiles(150 - i, `round ${i}`), [`new${i}`]: `${i}` }));
  for (const { id } of chain) expect((await remote.push(store, id)).requests).toBeLessThanOrEqual(12);
  expect((await remote.verify({ full: true })).problems).toEqual([]);
  for (const { id } of chain.slice(0, -1)) await remote.remove(id);
  await site.expectWhole(chain.at(-1));
});

test("what the remote has is not sent again: of a far ancestor, moved, copied, or from an unrelated host", async () => {
  const site = await newSite();
  const remote = await site.open();
  const files = { "deep/er/medium": noise(600 * KiB, 1), big: noise(3 * MiB, 2) };
  const { store, ws, first, save } = await author(files);
  await remote.push(store, first.id);
  for (let i = 0; i < 5; i++) await save({ counter: `${i}` });
  renameSync(join(ws.path, "deep/er"), join(ws.path, "moved"));
  const moved = await ws.snapshot();
  const copied = await save({ "again/big": files.big });
  const stranger = await author({ mine: files.big });
  for (const [from, snapshot] of [
    [store, moved],
    [store, copied],
    [stranger.store, stranger.first],
  ]) {
    expect((await remote.push(from, snapshot.id)).sentBytes).toBeLessThan(16 * KiB);
    await site.expectWhole(snapshot);
  }
  expect((await remote.snapshots.get(moved.id)).parent).toBe(first.id);
});

test("no byte of a file outside the snapshot leaves the host, or reaches a store that pulls", async () => {
  const site = await newSite();
  const remote = await site.open();
  const secret = noise(4 * KiB, "secret");
  const { store, ws, first } = await author({ a: noise(40 * KiB, "a"), secret, z: noise(40 * KiB, "z") });
  rmSync(join(ws.path, "secret"));
  const clean = await ws.snapshot();
  await remote.push(store, clean.id);
  expect(await site.holds(secret.subarray(0, 64))).toBe(false);
  await remote.push(store, first.id);
  expect(await site.holds(secret.subarray(0, 64))).toBe(true);

  const shared = await newSite();
  for (const { id } of [first, clean]) await (await shared.open()).push(store, id);
  const { storedBytes } = await (await shared.open()).pull(await otherHost(), clean.id);
  expect(storedBytes).toBeLessThan(84 * KiB);
});

test("a view reads by range, and diff, layer, resolve and tree need no store", async () => {
  const site = await newSite();
  const big = noise(12 * MiB);
  const { store, first, save } = await author({ ...manyFiles(3000), big });
  const second = await save({ "d1/f1.txt": "new", added: "x" }, { labels: { run: "2" } });
  const { remote, proxy } = await site.proxied();
  await remote.push(store, first.id);
  await remote.push(store, second.id, { tag: "team/latest" });
  proxy.take();

  const view = await remote.view("team/latest");
  expect(String(await view.readFile("d7/f207.txt"))).toBe("file 207\n");
  expect(await view.readFile("big", { start: 5 * MiB, end: 5 * MiB + 9 })).toEqual(
    big.subarray(5 * MiB, 5 * MiB + 10),
  );
  expect(proxy.take().received).toBeLessThan(3 * MiB);
  expect(Buffer.concat(await collect(view.createReadStream("big"))).equals(big)).toBe(true);
  await refusal(view.stat("absent"), "PATH_NOT_FOUND");

  const { snapshots } = remote;
  const changes = ["added added", "modified d1/f1.txt"];
  expect(await summary(snapshots.diff(first.id, "team/latest"))).toEqual(changes);
  expect(await summary(snapshots.layer(second.id))).toEqual(changes);
  expect((await snapshots.resolve(second.id, "big")).from).toBe(first.id);
  expect((await remote.list({ labels: { run: "2" } })).map(({ id }) => id)).toEqual([second.id]);
  expect(await snapshots.tree()).toMatchObject([
    { id: first.id, children: [second.id] },
    { id: second.id, depth: 1, templates: ["team/latest"] },
  ]);
  await remote.close();
  expect((await refusal(view.readFile("added"), "INVALID_ARGUMENT")).details.reason).toBe("closed");
});

test("setuid bits are applied only after a trusted pull", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, ws } = await author({ tool: "x" });
  chmodSync(join(ws.path, "tool"), 0o4755);
  const { id } = await ws.snapshot();
  await remote.push(store, id);
  const other = await otherHost();
  for (const [trusted, mode] of [
    [undefined, 0o755],
    [true, 0o4755],
  ]) {
    expect((await remote.pull(other, id, { trusted })).privileged).toEqual({ path: "tool", area: "files" });
    const fork = await other.workspaces.create({ from: id });
    expect(statSync(join(fork.path, "tool")).mode & 0o7777).toBe(mode);
  }
  expect((await remote.pull(await otherHost(), id, { to: {} })).privileged).toEqual({
    path: "tool",
    area: "files",
  });
});

test("a pull over a limit or a quota leaves the store as it was", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first } = await author({ a: noise(MiB), b: "b" });
  await remote.push(store, first.id);
  const other = await otherHost({ quotaBytes: 100 * KiB });
  const before = await contentsOf(other);
  await refusal(remote.pull(other, first.id, { maxEntries: 1 }), "LIMIT_EXCEEDED");
  await refusal(remote.pull(other, first.id, { maxBytes: "1KiB" }), "LIMIT_EXCEEDED");
  await refusal(remote.pull(other, first.id), "QUOTA_EXCEEDED");
  expect(await contentsOf(other)).toEqual(before);
});

test("a read-only store pushes, through a client of the caller's that stays open", async () => {
  const site = await newSite();
  const { store, first } = await author({ a: noise(3 * MiB) });
  const client = new S3Client({
    ...site.minio.options,
    credentials: { ...site.minio.options.credentials },
    forcePathStyle: true,
  });
  const readOnly = await open(store.path, { readOnly: true });
  for (const added of [true, false]) {
    const remote = await openRemote(`${site.url}/`, { client });
    expect(await remote.push(readOnly, first.id)).toMatchObject({ added });
    await refusal(remote.pull(readOnly, first.id), "UNSUPPORTED");
    await remote.close();
  }
  client.destroy();
  await site.expectWhole(first);
});

test("five times over, a host pulls, adds a marker, pushes and is lost", async () => {
  const site = await newSite();
  const remote = await site.open();
  for (let round = 0; round < 5; round++) {
    const store = await open(join(scratch(), "store"));
    const from = round === 0 ? undefined : (await remote.pull(store, "latest")).snapshot.id;
    const ws = await store.workspaces.create({ from });
    for (let i = 0; i < round; i++) expect(readFileSync(join(ws.path, `marker${i}`))).toEqual(noise(1000, i));
    write(ws.path, { [`marker${round}`]: noise(1000, round) });
    await remote.push(store, (await ws.snapshot()).id, { tag: "latest", expect: from ?? null });
    await store.close();
    rmSync(store.path, { recursive: true });
  }
  expect((await remote.snapshots.tree()).map(({ depth }) => depth)).toEqual([0, 1, 2, 3, 4]);
});

test("many reads at once share their frames, and take turns", async () => {
  const { remote, proxy } = await (await newSite()).proxied();
  const files = manyFiles(60);
  const { store, first } = await author(files);
  await remote.push(store, first.id);
  const [view] = await Promise.all(Array.from({ length: 60 }, () => remote.view(first.id)));
  proxy.take();
  const read = await Promise.all(Object.keys(files).map((path) => view.readFile(path)));
  expect(read.map(String)).toEqual(Object.values(files));
  expect(proxy.take().lines.length).toBeLessThan(6);
});

test("the git repositories that a snapshot records arrive with it", async () => {
  const commit = "1".repeat(40);
  const { store, first } = await author({ "app/.git/HEAD": `${commit}\n` });
  const remote = await (await newSite()).open();
  await remote.push(store, first.id);
  const other = await open(join(scratch(), "store"));
  await remote.pull(other, first.id);
  expect((await other.snapshots.get(first.id)).repositories).toEqual([{ path: "app", commit, branch: null }]);
});
