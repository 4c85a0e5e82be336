import { expect, test } from "vitest";
import { readDisk, readSnapshot, readView } from "../support/disk.js";
import { host } from "../support/processes.js";
import { collect, open, refusal, sandbox, write } from "../support/sandbox.js";
import { leaveSparsePack, packsOf, saveNoise } from "./packs.js";

const CONTENT = { reused: 300_000 };

/** A store whose only pack is dead, and holds CONTENT. */
async function withDeadObjects(options) {
  const made = await sandbox({}, { store: options });
  await made.store.snapshots.remove((await saveNoise(made.ws, CONTENT)).id);
  return made;
}

async function gcHalted(store, moment) {
  const other = await host(store.path);
  await other.run(({ at, halt }, moment) => at(moment, halt), moment);
  const result = other.run(({ store }) => store.gc());
  await other.halted();
  return () => {
    other.proceed();
    return result;
  };
}

/** Through a store that has nothing in its caches. */
async function expectWhole(store, ws, id) {
  expect(await readSnapshot(await open(store.path), id)).toEqual(readDisk(ws.path));
}

test.for([
  ["gc:mark-obsolete", "relies on"],
  ["gc:wait-for-writers", "copies"],
  ["gc:replace-packs", "copies"],
  ["gc:delete-packs", "copies"],
])("a snapshot taken while gc stands at %s is whole, and %s the dead objects", async ([moment, what]) => {
  const { store, ws } = await withDeadObjects();
  const finish = await gcHalted(store, moment);
  const { id, storedBytes } = await ws.snapshot();
  expect(storedBytes > CONTENT.reused).toBe(what === "copies");
  await finish();
  await expectWhole(store, ws, id);
});

async function snapshotHalted(store) {
  const other = await host(store.path);
  const snapshot = other.run(async ({ store, at, halt }) => {
    at("snapshot:commit", halt);
    return (await store.workspaces.get("main")).snapshot();
  });
  await other.halted();
  return async () => {
    other.proceed();
    expect((await snapshot).storedBytes).toBeLessThan(CONTENT.reused);
    return (await snapshot).id;
  };
}

test("gc leaves the garbage for later while a writer that relies on it outlasts lockTimeout", async () => {
  const { store, ws } = await withDeadObjects({ lockTimeout: 50 });
  const commit = await snapshotHalted(store);
  const packs = packsOf(store);
  const result = await store.gc();
  expect(result.deferredBytes).toBeGreaterThan(CONTENT.reused);
  expect([result.freedBytes, packsOf(store)]).toEqual([0, packs]);
  await expectWhole(store, ws, await commit());
});

test("a writer that relied on dead objects before gc began, and commits after they are condemned, is whole", async () => {
  const { store, ws } = await withDeadObjects();
  const commit = await snapshotHalted(store);
  const finish = await gcHalted(store, "gc:wait-for-writers");
  const [id] = await Promise.all([commit(), finish()]);
  await expectWhole(store, ws, id);
});

/** Runs `revive` after gc's first marking, and `handOn` in its second, just before it reads a table. */
async function betweenReads(store, query, revive, handOn) {
  const other = await host(store.path);
  const collecting = other.run(({ store, at, halt, beforeQuery }, query) => {
    at("gc:mark-obsolete", halt);
    at("gc:wait-for-writers", () => beforeQuery(query, halt));
    return store.gc();
  }, query);
  for (const step of [revive, handOn]) {
    await other.halted();
    await step();
    other.proceed();
  }
  await collecting;
}

const ROOT_QUERIES = [/FROM snapshots WHERE seq >/, /FROM workspaces WHERE 1/];

test.for(ROOT_QUERIES)(
  "data that passes from a snapshot to an undo point as gc reads %s is kept",
  async (query) => {
    const { store, ws } = await withDeadObjects();
    let files;
    await betweenReads(
      store,
      query,
      () => ws.snapshot({ name: "passing" }),
      async () => {
        write(ws.path, { unsaved: "work" });
        files = readDisk(ws.path);
        await ws.revert(null);
        await store.snapshots.remove("passing");
      },
    );
    await (await (await open(store.path)).workspaces.get("main")).undo();
    expect(readDisk(ws.path)).toEqual(files);
  },
);

test.for(ROOT_QUERIES)("data that passes from a pause to a snapshot as gc reads %s is kept", async (query) => {
  const { store, ws } = await withDeadObjects();
  await betweenReads(
    store,
    query,
    () => ws.pause(),
    () => ws.snapshot({ name: "moved", fromPause: true }).then(() => ws.resume()),
  );
  await expectWhole(store, ws, "moved");
});

test("a view and a stream that are open in another process read on through a repack", async () => {
  const { store, ws } = await sandbox();
  const { id } = await leaveSparsePack(store, ws);
  const reader = await open(store.path);
  const view = await reader.snapshots.view(id);
  const blocks = view.createReadStream("live")[Symbol.asyncIterator]();
  const first = (await blocks.next()).value;
  const other = await host(store.path);
  expect((await other.run(({ store }) => store.gc())).packsRewritten).toBe(1);
  expect(Buffer.concat([first, ...(await collect(blocks))]).equals(await view.readFile("live"))).toBe(true);
  expect(await readView(view)).toEqual(readDisk(ws.path));
});

test("a diff that has begun is finished, though its snapshot is removed and gc runs", async () => {
  const { store, ws } = await sandbox({ "a/1": "1", "b/2": "2" });
  const { id } = await ws.snapshot();
  const changes = store.snapshots.layer(id)[Symbol.asyncIterator]();
  await changes.next();
  await store.snapshots.remove(id);
  await store.gc();
  expect((await collect(changes)).map(({ path }) => path)).toEqual(["a/1", "b", "b/2"]);
  await store.gc();
  expect(packsOf(store)).toEqual([]);
});

test("one gc runs at a time", async () => {
  const { store } = await withDeadObjects({ lockTimeout: 20 });
  const finish = await gcHalted(store, "gc:wait-for-writers");
  expect((await refusal(store.gc(), "STORE_BUSY")).retryable).toBe(true);
  expect((await finish()).packsDeleted).toBe(1);
});

test("writers that keep reusing what they removed stay whole beside a gc that never rests", async () => {
  const { store } = await sandbox();
  const [collector, ...writers] = await Promise.all([0, 1, 2].map(() => host(store.path, { threads: 0 })));
  async function churn({ store, fs }) {
    const ws = await store.workspaces.create();
    const misread = [];
    for (let round = 0; round < 25; round++) {
      const text = `content ${round % 3}`.repeat(1000);
      fs.writeFileSync(`${ws.path}/f`, text);
      const { id } = await ws.snapshot();
      await ws.revert(null, { undo: false });
      await ws.revert(id, { undo: false });
      if (fs.readFileSync(`${ws.path}/f`, "utf8") !== text) misread.push(round);
      await store.snapshots.remove(id);
    }
    return misread;
  }
  let isOver = false;
  const writing = Promise.all(writers.map((writer) => writer.run(churn))).finally(() => (isOver = true));
  const collecting = (async () => {
    while (!isOver) await collector.run(({ store }) => store.gc({ thorough: true }));
  })();
  expect((await Promise.all([writing, collecting]))[0]).toEqual([[], []]);
});

test("a read-only store that a repack has overtaken says so, and does not cry damage", async () => {
  const { store, ws } = await sandbox();
  const { id } = await leaveSparsePack(store, ws);
  const reader = await open(store.path, { readOnly: true });
  await store.gc();
  expect((await refusal(readSnapshot(reader, id), "STORE_BUSY")).details.reason).toBe("stale");
  await refusal(reader.verify(), "STORE_BUSY");
  expect(await readSnapshot(await open(store.path, { readOnly: true }), id)).toEqual(readDisk(ws.path));
});
