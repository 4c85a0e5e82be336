import { describe, expect, test } from "vitest";
import { readInodes, readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { lose, open, refusal, summary, write } from "../support/sandbox.js";
import { draw, grow, readEverything } from "./drawing.js";

describe("outcomes", () => {
  // `on` gives the active snapshot of each of some stopped workspaces, and `onAfter` what it is afterwards.
  test.for([
    { tree: "a(b)", outcome: "deleted", after: "a" },
    { tree: "b", outcome: "deleted", after: "" },
    { tree: "a(b(c))", outcome: "merged-into-child", after: "a(c)" },
    { tree: "b(c(d))", on: ["d"], outcome: "merged-into-child", after: "c(d)", onAfter: ["d"] },
    { tree: "a(b)", on: ["b"], outcome: "merged-into-live", after: "a", onAfter: ["a"] },
    { tree: "b", on: ["b"], outcome: "merged-into-live", after: "", onAfter: [null] },
    { tree: "a(b(c))", options: { reparent: true }, outcome: "merged-into-child", after: "a(c)" },
    { tree: "a(b(c d))", options: { reparent: true }, outcome: "reparented", after: "a(c d)" },
    { tree: "b(c d)", options: { reparent: true }, outcome: "reparented", after: "c d" },
    {
      tree: "a(b(c))",
      on: ["b", "b"],
      options: { reparent: true },
      outcome: "reparented",
      after: "a(c)",
      onAfter: ["a", "a"],
    },
    { tree: "a(b(c(d) e) f)", options: { recursive: true }, outcome: "deleted", after: "a(f)" },
  ])(
    "removing b from $tree is $outcome, leaves $after, and changes nothing else",
    async ({ tree, on = [], options, outcome, after, onAfter = [] }) => {
      const { store, ids } = await grow(tree);
      const workspaces = [];
      for (const from of on) workspaces.push(await store.workspaces.create({ from }));
      for (const { path } of workspaces) write(path, { unsaved: "work" });
      const inodes = workspaces.map(({ path }) => readInodes(path));
      const expected = await readEverything(store);

      const planned = await store.snapshots.remove("b", { ...options, dryRun: true });
      expect(await draw(store)).toBe(tree);
      const result = await store.snapshots.remove("b", options);
      await store.gc({ thorough: true });

      expect(result).toMatchObject({ id: ids.b, outcome, dryRun: false });
      expect(planned).toEqual({ ...result, dryRun: true });
      expect(await draw(store)).toBe(after);
      for (const id of result.removed) delete expected[id];
      expect(await readEverything(store)).toEqual(expected);
      expect(workspaces.map(({ path }) => readInodes(path))).toEqual(inodes);
      for (const [index, ws] of workspaces.entries())
        expect((await ws.info()).active).toBe(ids[onAfter[index]] ?? null);
    },
  );

  test.for([
    { tree: "b(c d)", children: ["c", "d"], workspaces: [] },
    { tree: "b(c)", children: ["c"], workspaces: ["one"] },
    { tree: "b", children: [], workspaces: ["one", "two"] },
  ])("b in $tree, active in $workspaces, is shared, and the refusal names each dependant", async (row) => {
    const { store, ids } = await grow(row.tree);
    for (const name of row.workspaces) await store.workspaces.create({ name, from: "b" });
    const { details, message } = await refusal(store.snapshots.remove("b"), "SNAPSHOT_SHARED");
    expect(details.children).toEqual(row.children.map((name) => ids[name]));
    expect(details.workspaces.map(({ name }) => name)).toEqual(row.workspaces);
    for (const name of [...row.children, ...row.workspaces]) expect(message).toContain(`"${name}"`);
    expect(message).toMatch(/reparent.*recursive/);
    expect(await draw(store)).toBe(row.tree);
  });

  test("a stopped workspace loses its origin, and an undo point comes to rest on the parent", async () => {
    const { store, ids } = await grow("a(b)");
    const fork = await store.workspaces.create({ from: "b" });
    await fork.revert(null);
    await store.snapshots.remove("b");
    await store.gc({ thorough: true });
    await fork.undo();
    expect(await fork.info()).toMatchObject({ origin: null, active: ids.a });
    expect(await summary(fork.changes())).toEqual(["added b"]);
  });

  test("nothing is merged into a workspace whose directory is missing", async () => {
    const { store, ws } = await grow("a");
    await ws.revert("a");
    lose(ws);
    expect((await refusal(store.snapshots.remove("a"), "IO")).details.path).toBe(ws.path);
    expect(await draw(store)).toBe("a");
  });

  test("nothing is merged into a workspace that someone has leased", async () => {
    const { store, ws } = await grow("a");
    await ws.revert("a");
    await ws.acquireWriter();
    await refusal(store.snapshots.remove("a"), "WRITER_CONFLICT");
  });

  test("reparent and recursive together, and a cancelled call, remove nothing", async () => {
    const { store } = await grow("a");
    await refusal(store.snapshots.remove("a", { reparent: true, recursive: true }), "INVALID_ARGUMENT");
    await refusal(store.snapshots.remove("a", { signal: AbortSignal.abort() }), "ABORTED");
    expect(await draw(store)).toBe("a");
  });

  test("a read-only store answers a dry run, and refuses the removal", async () => {
    const { store } = await grow("a(b)");
    const reader = await open(store.path, { readOnly: true });
    expect((await reader.snapshots.remove("a", { dryRun: true })).outcome).toBe("merged-into-child");
    await refusal(reader.snapshots.remove("a"), "UNSUPPORTED");
  });
});

describe("guards", () => {
  const running = async (ws) => {
    const run = await ws.start();
    return () => run.stop();
  };
  const paused = async (ws) => {
    await ws.pause();
    return () => ws.resume();
  };
  const asActive = (enter) => async (_store, ws) => {
    await ws.revert("b");
    const leave = await enter(ws);
    return () => leave().then(() => ws.revert(null));
  };
  const asOrigin = (enter) => async (store) => {
    const fork = await store.workspaces.create({ name: "fork", from: "b" });
    await fork.revert(null);
    return enter(fork);
  };

  // Each takes hold of `b`, and returns a function that lets go.
  test.for([
    ["active in a running workspace", { kind: "active", name: "main" }, asActive(running)],
    ["active in a paused workspace", { kind: "active", name: "main" }, asActive(paused)],
    ["the origin of a running workspace", { kind: "origin", name: "fork" }, asOrigin(running)],
    ["the origin of a paused workspace", { kind: "origin", name: "fork" }, asOrigin(paused)],
    [
      "a default",
      { kind: "default", name: "main" },
      (_store, ws) => ws.setDefault("b").then(() => () => ws.setDefault(null)),
    ],
    [
      "behind a template",
      { kind: "template", name: "base" },
      ({ templates }) => templates.set("base", "b").then(() => () => templates.remove("base")),
    ],
    ["being viewed", { kind: "view", pid: process.pid }, async (store) => (await store.snapshots.view("b")).close],
  ])("a snapshot that is %s stays, by every route, until that ends", async ([, holder, take]) => {
    const { store, ws, ids } = await grow("a(b(c))");
    const letGo = await take(store, ws);
    for (const [ref, options] of [
      ["b", {}],
      ["b", { dryRun: true }],
      ["b", { reparent: true }],
      ["b", { recursive: true }],
      ["a", { recursive: true }],
    ]) {
      const error = await refusal(store.snapshots.remove(ref, options), "SNAPSHOT_IN_USE");
      expect(error.details.holders).toEqual([{ ...holder, snapshot: ids.b }]);
      expect(error.message).toContain(String(holder.name ?? holder.pid));
      expect(error.retryable).toBe(holder.kind === "view");
    }
    expect(await draw(store)).toBe("a(b(c))");
    await letGo();
    await store.snapshots.remove("b");
    expect(await draw(store)).toBe("a(c)");
  });

  test("a refusal names every holder, before it counts dependants", async () => {
    const { store, ws } = await grow("a(b c)");
    await ws.setDefault("a");
    await store.templates.set("base", "a");
    await (await store.workspaces.create({ from: "a" })).start();
    const { details } = await refusal(store.snapshots.remove("a"), "SNAPSHOT_IN_USE");
    expect(details.holders.map(({ kind }) => kind).sort()).toEqual(["active", "default", "origin", "template"]);
  });

  test("a recursive removal never takes an active snapshot, even of a stopped workspace", async () => {
    const { store, ws } = await grow("a(b c)");
    await ws.revert("c");
    await refusal(store.snapshots.remove("a", { recursive: true }), "SNAPSHOT_IN_USE");
    expect(await draw(store)).toBe("a(b c)");
  });

  test("a running workspace guards its whole chain only if it has requireStopped", async () => {
    const { store, ws } = await grow("a(b(c(d)) e)", { requireStopped: true });
    await ws.revert("c");
    await ws.start();
    for (const ref of ["a", "b"]) await refusal(store.snapshots.remove(ref), "WORKSPACE_BUSY");
    for (const ref of ["d", "e"]) await store.snapshots.remove(ref);
    await ws.update({ requireStopped: false });
    await store.snapshots.remove("b");
    expect(await draw(store)).toBe("a(c)");
  });
});

describe("between processes", () => {
  test.for([
    ["run", async ({ store }) => void (await (await store.workspaces.create({ from: "a" })).start())],
    ["view", async ({ store }) => void (await store.snapshots.view("a"))],
  ])("the hold of a %s ends when its process dies", async ([, take]) => {
    const { store } = await grow("a");
    const other = await host(store.path);
    await other.run(take);
    await refusal(store.snapshots.remove("a"), "SNAPSHOT_IN_USE");
    await other.kill();
    expect((await store.snapshots.remove("a")).removed).toHaveLength(1);
  });

  test.for([
    ["fork", "create:register", ({ store }) => store.workspaces.create({ from: "a" }).then(() => {})],
    ["revert", "restore:journal", async ({ store }) => (await store.workspaces.get("main")).revert("a")],
  ])("a %s holds its snapshot before the catalog knows of it", async ([kind, failpoint, call]) => {
    const { store, ids } = await grow("a");
    const other = await host(store.path);
    await other.run(({ at, halt }, name) => at(name, halt), failpoint);
    other.run(call);
    await other.halted();
    const { details } = await refusal(store.snapshots.remove("a"), "SNAPSHOT_IN_USE");
    expect(details.holders).toEqual([{ kind, snapshot: ids.a, pid: other.pid }]);
  });

  async function haltedRemoval(store, ref) {
    const other = await host(store.path);
    const removal = other.run(({ store, at, halt }, ref) => {
      at("remove:commit", halt);
      return store.snapshots.remove(ref);
    }, ref);
    await other.halted();
    return () => {
      other.proceed();
      return removal;
    };
  }

  test("a holder that comes after the removal was planned still stops it", async () => {
    const { store } = await grow("a");
    const finish = await haltedRemoval(store, "a");
    await store.templates.set("base", "a");
    await refusal(finish(), "SNAPSHOT_IN_USE");
  });

  test("a child that comes after the removal was planned is merged into", async () => {
    const { store, ws } = await grow("a");
    const finish = await haltedRemoval(store, "a");
    await ws.revert("a");
    await ws.snapshot({ name: "b" });
    expect((await finish()).outcome).toBe("merged-into-child");
    expect(texts(await readSnapshot(store, "b"))).toEqual({ a: "from a" });
  });

  test("a snapshot and its parent, removed at once, leave the composed layer of all three", async () => {
    const { store } = await grow("a(b(c(d)))");
    const finish = await haltedRemoval(store, "c");
    await store.snapshots.remove("b");
    await finish();
    expect(await draw(store)).toBe("a(d)");
    expect((await store.snapshots.get("d")).stats.added).toBe(3);
  });
});
