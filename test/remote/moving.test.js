/** A workspace that moves to another host through a remote, with its history. */
import { createHash } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createSnapshotTools } from "varve/agent";
import { describe, expect, test } from "vitest";
import { Forge } from "../format/second-implementation.js";
import { importBytes, otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { collect, open, refusal, scratch, write } from "../support/sandbox.js";
import { FAULTS } from "./proxy.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

const [KiB, MiB] = [1024, 1024 * 1024];
const NOW = { grace: 0 };
const history = true;

useMinio();

const idsOf = (snapshots) => snapshots.map(({ id }) => id);

/** A remote, and a host with a chain of snapshots, each of which has a file that the next one lacks. */
async function chain(length, settings) {
  const site = await newSite();
  const host = await author({ turn: noise(2 * KiB, 0) }, settings);
  const all = [host.first];
  while (all.length < length) all.push(await host.save({ turn: noise(2 * KiB, all.length) }));
  return { site, remote: await site.open(), ...host, all, ids: idsOf(all), tip: all.at(-1) };
}

test("one push and one pull move a workspace, which then owns its snapshots", async () => {
  const travels = {
    exclude: ["*.log"],
    maxFileSize: MiB,
    labels: { user: "7" },
    config: { port: 80 },
    requireStopped: true,
  };
  const stays = { autoDelete: "default", undoLimit: 0, compat: { cpu: "a" } };
  const { remote, store, ws, ids, tip } = await chain(4, { ...travels, ...stays });
  await ws.setDefault(ids[1]);
  expect(await remote.push(store, "main@", { history, tag: "box" })).toMatchObject({ added: true, history: ids });

  const [host, path] = [await otherHost(), join(scratch(), "box")];
  const { workspace, ...pulled } = await remote.pull(host, "box", { history, to: { path, name: "box" } });
  expect(pulled).toMatchObject({ history: ids, snapshot: { id: tip.id, parent: ids[2], workspace: workspace.id } });
  expect(workspace).toMatchObject({ ...travels, path, active: tip.id, default: ids[1], origin: null });
  expect(workspace).toMatchObject({ autoDelete: null, undoLimit: 10 });
  expect(workspace.compat).toEqual({});
  expect(readFileSync(join(path, "turn"))).toEqual(noise(2 * KiB, 3));
  expect(idsOf(await host.snapshots.list({ workspace: "box" }))).toEqual(ids);
  expect((await host.verify({ full: true })).problems).toEqual([]);

  const tools = createSnapshotTools(host, { threadId: "box", include: ["revert"] });
  await tools.at(-1).execute({ checkpointId: ids[2] });
  expect(readFileSync(join(path, "turn"))).toEqual(noise(2 * KiB, 2));
  expect(idsOf((await host.prune({ workspace: "box", keepLast: 2 })).removed)).toEqual([ids[0]]);
  await host.workspaces.destroy("box", { deleteSnapshots: true });
  expect(await host.snapshots.list()).toEqual([]);
});

test("a fork keeps its origin and a default on another branch, and does not own its template", async () => {
  const { remote, store, ids, tip } = await chain(2);
  const fork = await store.workspaces.create({ name: "fork", from: tip.id, labels: { a: "fork" } });
  write(fork.path, { side: "side" });
  const side = await fork.snapshot();
  await fork.setDefault(side.id);
  await fork.revert(tip.id);
  const own = await fork.snapshot();
  await remote.push(store, own.id, { history });

  const host = await otherHost();
  const { workspace } = await remote.pull(host, own.id, { history, to: {} });
  expect(workspace).toMatchObject({ origin: tip.id, default: side.id, labels: { a: "fork" } });
  expect(idsOf(await host.snapshots.list({ workspace: workspace.id }))).toEqual([side.id, own.id]);
  expect(idsOf(await host.snapshots.log(side.id))).toEqual([side.id, ids[1], ids[0]]);
});

test("a workspace takes over snapshots whose own workspace is gone, and no others, also in a rebuilt catalog", async () => {
  const { remote, store, ids, tip } = await chain(3);
  await remote.push(store, tip.id, { history });
  const owned = async (host, { id }) => idsOf(await host.snapshots.list({ workspace: id }));
  const beside = (await remote.pull(store, tip.id, { history, to: {} })).workspace;
  expect([beside.origin, await owned(store, beside)]).toEqual([tip.id, []]);

  await store.workspaces.destroy("main");
  const { workspace } = await remote.pull(store, tip.id, { history, to: { name: "back", path: scratch() } });
  expect(await owned(store, workspace)).toEqual(ids);
  expect((await store.verify({ full: true })).problems).toEqual([]);
  await store.gc({ thorough: true });
  await store.close();
  rmSync(join(store.path, "catalog.db"));
  const rebuilt = await open(store.path);
  await rebuilt.repair();
  expect(await owned(rebuilt, workspace)).toEqual(ids);
  expect((await rebuilt.workspaces.get("back")).path).toBe(workspace.path);
});

test("1,000 small snapshots move in under 50 requests each way, and a later push sends only what is new", async () => {
  const forge = new Forge();
  const made = [];
  for (let n = 0; n < 1000; n++) {
    const tree = forge.directory([{ name: "turn", ...forge.content(`turn ${n}`) }]);
    const id = createHash("md5").update(`${n}`).digest("hex");
    made.push(forge.snapshot(tree, { id, name: null, createdAt: n, ancestors: idsOf(made.slice(-1)) }));
  }
  const [store, host] = [await otherHost(), await otherHost()];
  await importBytes(store, forge.image(made));
  const remote = await (await newSite()).open();
  const first = await remote.push(store, made.at(-1).id, { history, tag: "box" });
  const pulled = await remote.pull(host, "box", { history, to: { name: "box" } });
  expect(pulled.history).toEqual(idsOf(made));
  expect(Math.max(first.requests, pulled.requests)).toBeLessThan(50);

  const ws = await store.workspaces.create({ from: made.at(-1).id });
  for (let n = 0; n < 6; n++) await ws.snapshot();
  const later = await remote.push(store, `${ws.id}@`, { history });
  expect(later.requests).toBeLessThan(20);
  expect(later.sentBytes).toBeLessThan(Math.min(48 * KiB, first.sentBytes / 5));
  expect(await remote.push(store, `${ws.id}@`, { history })).toMatchObject({ added: false, sentBytes: 0 });
  expect((await remote.pull(host, later.id, { history })).history).toHaveLength(1006);
});

test("ancestors in a history are listed, read, pulled, tagged and kept by gc like any snapshot", async () => {
  const { site, remote, store, ws, all, ids, tip } = await chain(4);
  await remote.push(store, tip.id, { history });
  await ws.revert(ids[1]);
  const branch = await ws.snapshot();
  await remote.push(store, branch.id);
  await remote.gc(NOW);

  expect((await remote.snapshots.tree()).map(({ id, depth }) => [id, depth])).toEqual([
    ...ids.map((id, depth) => [id, depth]),
    [branch.id, 2],
  ]);
  expect(idsOf(await remote.snapshots.log(branch.id))).toEqual([branch.id, ids[1], ids[0]]);
  expect(await (await remote.view(`${tip.id}~2`)).readFile("turn")).toEqual(noise(2 * KiB, 1));
  expect(await collect(remote.snapshots.diff(ids[0].slice(0, 8), ids[2]))).toHaveLength(1);
  await site.expectWhole(all[2]);
  expect((await remote.pull(await otherHost(), branch.id, { history })).history).toEqual([
    ids[0],
    ids[1],
    branch.id,
  ]);
  expect((await refusal(remote.remove(ids[0]), "SNAPSHOT_IN_USE")).details).toMatchObject({ holder: tip.id });

  await remote.tags.set("start", ids[0]);
  await remote.remove(tip.id);
  await remote.gc({ ...NOW, thorough: true });
  expect(idsOf(await remote.list())).toEqual([ids[0], branch.id]);
  expect(await site.holds(noise(2 * KiB, 2).subarray(0, 64))).toBe(false);
  await site.expectWhole(all[0], "start");
});

test("a later push updates labels and selections, and never drops an ancestor", async () => {
  const { remote, store, ws, ids, tip } = await chain(3, { config: { secret: 1 } });
  await remote.push(store, tip.id);
  await remote.push(store, tip.id, { history });
  await store.snapshots.remove(ids[1]);
  await store.gc();
  await ws.update({ labels: { moved: "yes" } });
  expect((await remote.push(store, tip.id, { history, config: false })).added).toBe(true);
  for (const options of [{ full: true }, { full: true, history }])
    expect((await refusal(remote.push(store, tip.id, options), "REMOTE_CONFLICT")).details.reason).toBe(
      "has-history",
    );
  await remote.gc({ ...NOW, thorough: true });
  const pulled = await remote.pull(await otherHost(), tip.id, { history, to: {} });
  expect(pulled).toMatchObject({ history: ids, workspace: { labels: { moved: "yes" }, config: null } });
});

test("verify finds a damaged ancestor or history, gc then deletes nothing, and a full push mends it", async () => {
  const { site, remote, store, ids, tip } = await chain(3);
  await remote.push(store, tip.id, { history });
  const [key] = await site.keys("packs/");
  const pack = await site.read(key);
  await site.flip(key, pack.indexOf(noise(2 * KiB, 0).subarray(0, 32)));
  expect((await remote.verify({ full: true })).problems).toMatchObject([{ snapshot: ids[0], path: "turn" }]);
  // The history is the last thing before the pack's index.
  await site.flip(key, Number(pack.readBigUInt64LE(pack.length - 48)) - 20);
  expect((await remote.verify()).problems).toMatchObject([
    { snapshot: tip.id, message: expect.stringContaining("history") },
  ]);
  await refusal(remote.gc(NOW), "CORRUPT_DATA");
  await refusal(remote.pull(await otherHost(), tip.id, { history }), "CORRUPT_DATA");
  await remote.push(store, tip.id, { history, full: true });
  await remote.gc({ ...NOW, thorough: true });
  expect((await remote.verify({ full: true })).problems).toEqual([]);
});

test("a history that replaces another too late for a gc, from a host that dies, leaves the earlier one whole", async () => {
  const { site, remote, store, ws, ids, tip } = await chain(2, { labels: { n: "1" } });
  await remote.push(store, tip.id, { history });
  await ws.update({ labels: { n: "2" } });
  const [pusher, collector] = [await site.proxied({ attempts: 1 }), await site.proxied()];
  const [record, swap] = [
    pusher.proxy.hold(/^PUT snapshots/),
    collector.proxy.hold(/^PUT varve-remote/, { skip: 1 }),
  ];
  const pushing = refusal(pusher.remote.push(store, tip.id, { history }), "IO");
  const writeRecord = await record;
  const collecting = collector.remote.gc(NOW);
  const endEpoch = await swap;
  pusher.proxy.inject(/./, FAULTS.reset);
  await writeRecord();
  await pushing;
  await endEpoch();
  await collecting;

  const moved = async () => remote.pull(await otherHost(), tip.id, { history, to: {} });
  expect(await moved()).toMatchObject({ history: ids, workspace: { labels: { n: "1" } } });
  await remote.push(store, tip.id, { history });
  expect(await moved()).toMatchObject({ history: ids, workspace: { labels: { n: "2" } } });
});

describe("a pull into a workspace", () => {
  test("writes files before the download ends, and they are those of the snapshot", async () => {
    const site = await newSite();
    const { store, ws, save } = await author({
      ...manyFiles(1600),
      medium: noise(MiB, 1),
      large: noise(18 * MiB, 2),
    });
    linkSync(join(ws.path, "medium"), join(ws.path, "d1/twin"));
    symlinkSync("medium", join(ws.path, "link"));
    write(ws.statePath, { memory: "state" });
    const tip = await save({ empty: "" });
    await (await site.open()).push(store, tip.id);

    const { remote, proxy } = await site.proxied();
    const [host, parent] = [await otherHost(), scratch()];
    let goOn;
    const held = new Promise((resolve) => (goOn = resolve));
    let largeRanges = 0;
    const holdLargeRanges = async ({ forward }) => {
      const answer = await forward();
      if (answer.body.length > 1.9 * MiB && ++largeRanges > 1) await held;
      return answer;
    };
    proxy.inject(/^GET packs/, holdLargeRanges, { times: Number.POSITIVE_INFINITY });
    const pulling = remote.pull(host, tip.id, { to: join(parent, "box") });
    const written = () => readdirSync(parent, { recursive: true }).filter((path) => path.endsWith(".txt")).length;
    await expect.poll(written, { timeout: 60_000 }).toBe(1600);
    expect([await host.snapshots.list(), existsSync(join(parent, "box"))]).toEqual([[], false]);
    goOn();

    const { workspace } = await pulling;
    const moved = await host.workspaces.get(workspace.id);
    expect(workspace.origin).toBe(tip.id);
    expect(statSync(join(moved.path, "d1/twin")).nlink).toBe(2);
    expect(await collect(moved.changes())).toEqual([]);
    expect((await moved.snapshot({ rescan: true })).digest).toBe(tip.digest);
    expect((await host.verify({ full: true })).problems).toEqual([]);
  });

  test("that fails leaves no snapshot, workspace or directory, and a bad destination costs no download", async () => {
    const site = await newSite();
    const { store, ws, save } = await author({ a: noise(300 * KiB) }, { compat: { cpu: "a" } });
    write(ws.statePath, { memory: "state" });
    const { id } = await save({});
    const { remote, proxy } = await site.proxied();
    await remote.push(store, id);
    const [host, parent] = [await otherHost(), scratch()];
    const to = { path: join(parent, "new/box"), compat: { cpu: "a" } };
    const full = scratch();
    mkdirSync(join(full, "mine"));
    proxy.take();
    await refusal(remote.pull(host, id, { to: { ...to, path: full } }), "INVALID_ARGUMENT");
    await refusal(remote.pull(host, id, { to: to.path }), "SNAPSHOT_NOT_RESTORABLE");
    for (const wrong of ["", 7, { from: id }])
      await refusal(remote.pull(host, id, { to: wrong }), "INVALID_ARGUMENT");
    expect(proxy.take().lines.filter((line) => line.includes("packs"))).toEqual([]);

    await host.setQuota(100 * KiB);
    await refusal(remote.pull(host, id, { to }), "QUOTA_EXCEEDED");
    expect((await host.usage()).packBytes).toBe(0);
    await host.setQuota(null);
    const [key] = await site.keys("packs/");
    await site.flip(key);
    await refusal(remote.pull(host, id, { to }), "CORRUPT_DATA");
    expect([await host.snapshots.list(), await host.workspaces.list(), readdirSync(parent)]).toEqual([[], [], []]);
    await site.flip(key);
    expect((await remote.pull(host, id, { to })).workspace.active).toBe(id);
  });
});
