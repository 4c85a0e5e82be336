/** The cache of checked-out layers. */
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { killedAt } from "../store/child.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { mountsIn, refusal } from "../support/sandbox.js";
import { cachedLayers, faithfulSnapshot, forked, realRootOnly, sh, unmount } from "./support.js";

const TREE = "mkdir a b; for f in $(seq 20); do echo $f > a/$f; echo $f > b/$f; done";

test("forks that ask at once, in several processes, share one layer, which is built once", async (context) => {
  const { store, plain, fork } = await forked(context, "");
  sh(plain.path, TREE);
  const { id } = await plain.snapshot();
  const others = await Promise.all([host(store.path), host(store.path)]);
  const forkThree = ({ store }, from) =>
    Promise.all(
      [1, 2, 3].map(async () => {
        let wrote = false;
        const { path } = await store.workspaces.create({
          from,
          driver: "overlay",
          onProgress: () => (wrote = true),
        });
        return { path, wrote };
      }),
    );
  const forks = (
    await Promise.all([forkThree({ store }, id), ...others.map(({ run }) => run(forkThree, id))])
  ).flat();
  expect(forks.filter(({ wrote }) => wrote)).toHaveLength(1);
  expect(new Set(forks.map(({ path }) => statSync(join(path, "a/1")).ino)).size).toBe(1);
  sh(forks[0].path, "echo mine > a/1; rm -r b");
  for (const { path } of [forks[1], await fork(id)]) expect(readDisk(path)).toEqual(readDisk(plain.path));
});

test("a new snapshot's layer holds only its changes", async (context) => {
  const { store, ws, fork } = await forked(context, `${TREE}; ln a/1 b/link; ln a/2 b/other-link`);
  sh(ws.path, "echo edited > a/5; rm b/7 b/link");
  const next = await fork((await ws.snapshot()).id);
  expect(cachedLayers(store).find(({ below }) => below.length === 1).paths).toEqual([
    "a",
    "a/1",
    "a/5",
    "b",
    "b/7",
    "b/link",
  ]);
  expect(statSync(join(next.path, "a/1")).nlink).toBe(1);
  // The groups that it did not touch are still known.
  sh(next.path, "rm a/2");
  await faithfulSnapshot(store, next);
});

test("a chain far deeper than a mount allows is flattened, and shows the right files at every depth", async (context) => {
  const { store, ws, fork } = await forked(context, TREE);
  let previous = ws;
  for (let depth = 1; depth <= 40; depth++) {
    const turn = ["rm -rf turn; mkdir turn; : > turn/$1", "rm -r turn; : > turn", "rm turn"][(depth - 1) % 3];
    sh(previous.path, `echo $1 > a/at-$1; rm -f a/at-$(($1 - 2)) b/$1; ${turn}`, String(depth));
    const next = await fork((await previous.snapshot()).id);
    expect(readDisk(next.path)).toEqual(readDisk(previous.path));
    await store.workspaces.destroy(previous.id);
    previous = next;
  }
  const layers = cachedLayers(store);
  expect(Math.max(...layers.map(({ below }) => below.length))).toBe(15);
  expect(layers.filter(({ paths }) => paths.includes("a/1"))).toHaveLength(1);
});

test("gc evicts the least recently used down to the budget, and never what is mounted", async (context) => {
  const { store, plain, ws, fork } = await forked(context, "seq 20000 > base");
  const ids = [];
  for (const name of ["first", "second", "third"]) {
    sh(plain.path, `rm *; seq 20000 > ${name}`);
    ids.push((await plain.snapshot()).id);
  }
  for (const id of [...ids, ids[0]]) await store.workspaces.destroy((await fork(id)).id);
  const cached = () =>
    cachedLayers(store)
      .flatMap(({ paths }) => paths)
      .sort();
  const { cacheBytes } = await store.usage();
  expect(cacheBytes).toBe(4 * Math.ceil(statSync(join(ws.path, "base")).size / 4096) * 4096);
  expect(await store.gc()).toMatchObject({ layersEvicted: 0, cacheFreedBytes: 0 });

  const budget = { cacheBytes: (3 * cacheBytes) / 4 };
  const evicted = { layersEvicted: 1, cacheFreedBytes: cacheBytes / 4 };
  expect(await store.gc({ ...budget, dryRun: true })).toMatchObject(evicted);
  expect(cached()).toHaveLength(4);
  expect(await store.gc(budget)).toMatchObject(evicted);
  expect(cached()).toEqual(["base", "first", "third"]);

  unmount(ws);
  await store.gc({ cacheBytes: 0 });
  expect(cached()).toEqual(["base"]);
  expect(mountsIn(ws.path)).toEqual([]);
  expect(readDisk((await fork(ids[1])).path)).toEqual(await readSnapshot(store, ids[1]));
});

test("gc keeps the layers below a mounted one, and drops those of removed snapshots whatever the budget", async (context) => {
  const { store, ws, fork } = await forked(context, TREE);
  sh(ws.path, "echo kept > a/1");
  const top = await fork((await ws.snapshot()).id);
  sh(ws.path, "echo secret > a/secret");
  const secret = await ws.snapshot();
  await store.workspaces.destroy((await fork(secret.id)).id);
  await store.workspaces.destroy(ws.id, { deleteFiles: true });
  await store.snapshots.remove(secret.id);
  const shown = readDisk(top.path);
  expect((await store.gc()).layersEvicted).toBe(1);
  expect(cachedLayers(store).flatMap(({ paths }) => paths)).not.toContain("a/secret");
  expect((await store.gc({ cacheBytes: 0 })).layersEvicted).toBe(0);
  unmount(top);
  expect(readDisk((await store.workspaces.get(top.id)).path)).toEqual(shown);
});

test("forks beside a gc that evicts all it can are whole", async (context) => {
  const { store, plain, base, ws, fork } = await forked(context, TREE);
  await store.workspaces.destroy(ws.id, { deleteFiles: true });
  sh(plain.path, "echo edited > a/1");
  const child = await plain.snapshot();
  const collector = await host(store.path);
  let isDone = false;
  const collecting = (async () => {
    let evicted = 0;
    while (!isDone) evicted += (await collector.run(({ store }) => store.gc({ cacheBytes: 0 }))).layersEvicted;
    return evicted;
  })();
  for (let round = 0; round < 24; round++) {
    const { id } = round % 2 ? child : base;
    const made = await fork(id);
    expect(readDisk(made.path)).toEqual(await readSnapshot(store, id));
    await store.workspaces.destroy(made.id);
  }
  isDone = true;
  await collecting;
});

test.for([
  ["mkdirat", 4],
  ["utimensat", 10],
  ["mount", 1],
])("a fork that is killed at %s number %i leaves no half-built layer in use", async (moment, context) => {
  const { store, plain, fork } = await forked(context, "");
  sh(plain.path, TREE);
  const { id } = await plain.snapshot();
  const body = `await store.workspaces.create({ name: "victim", from: "${id}", driver: "overlay" })`;
  expect(await killedAt(context, moment, store, body)).toBe("killed");
  await store.gc();
  expect(cachedLayers(store).filter(({ key }) => key.endsWith(".tmp"))).toEqual([]);
  expect(readDisk((await fork(id)).path)).toEqual(readDisk(plain.path));
  const mounted = (await store.workspaces.list()).filter(({ mounted }) => mounted).map(({ path }) => path);
  expect(mountsIn(store.path).sort()).toEqual(mounted.filter((path) => path.startsWith(store.path)).sort());
});

test("a cache that has been deleted is built again under the live layer", async (context) => {
  const { store, ws } = await forked(context, TREE);
  sh(ws.path, "echo edited > a/1; rm a/2; mv b c");
  const shown = readDisk(ws.path);
  unmount(ws);
  rmSync(join(store.path, "layers"), { recursive: true });
  await faithfulSnapshot(store, ws);
  expect(readDisk(ws.path)).toEqual(shown);
});

test("but not where that would undo a write to a hard-linked file", async (context) => {
  realRootOnly(context);
  const { store, ws } = await forked(context, "echo old > one; ln one two");
  sh(ws.path, "echo new > one");
  unmount(ws);
  rmSync(join(store.path, "layers"), { recursive: true });
  const { details } = await refusal(ws.snapshot(), "IO");
  expect(details.reason).toBe("stale-layers");
  expect(texts(readDisk(details.path))).toEqual({ one: "new\n" });
  await store.workspaces.destroy(ws.id, { deleteFiles: true, discard: true });
});
