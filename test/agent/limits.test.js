/** What a model cannot do: name what is not its own, pass a cap, or learn about the host. */
import { rmSync } from "node:fs";
import { createSnapshotTools } from "varve/agent";
import { describe, expect, it, vi } from "vitest";
import { host } from "../support/processes.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { thread, threadNames, toolsFor } from "./support.js";

/** Every way to name a checkpoint. */
const usesOf = (tools, ref) => [
  () => tools.fork({ checkpointId: ref }),
  () => tools.read({ checkpointId: ref, path: "a.txt" }),
  () => tools.list({ before: ref }),
  () => tools.diff({ from: ref }),
  () => tools.diff({ to: ref }),
  () => tools.revert({ checkpointId: ref }),
];

/**
 *   elder ── origin ─┬─ later, twin, twin   (taken by "main")
 *                    └─ mine                (taken by "child")
 */
async function family() {
  const { store, ws } = await sandbox({ "a.txt": "one" });
  const taken = {};
  for (const name of ["elder", "origin", "later", "twin", "twin"])
    taken[name] = await ws.snapshot({ name, labels: { threadId: "child" } });
  const child = await store.workspaces.create({ name: "child", from: taken.origin.id });
  const mine = await child.snapshot({ name: "mine" });
  return { store, ws, child, ...taken, mine, tools: toolsFor(store, "child") };
}

describe("a thread", () => {
  it("gets one and the same error for what is another's and for what does not exist", async () => {
    const { store, child, elder, origin, later, tools } = await family();
    await store.templates.set("golden", later.id);
    await store.templates.set("base", origin.id);
    await child.setDefault(later.id);
    await child.revert(later.id);
    const shape = (error) => ({ ...error.toJSON(), cause: error.cause });
    const expected = shape(await refusal(tools.fork({ checkpointId: "0".repeat(32) }), "SNAPSHOT_NOT_FOUND"));
    const refs = [
      later.id,
      later.id.slice(0, 8),
      "later",
      elder.id,
      "elder",
      "twin",
      "golden",
      "base",
      "@",
      "@-",
      "@default",
      "main",
      "__proto__",
    ];
    for (const use of refs.flatMap((ref) => usesOf(tools, ref)))
      expect(shape(await refusal(use(), "SNAPSHOT_NOT_FOUND"))).toEqual(expected);
    expect((await tools.list({})).checkpoints).toMatchObject([
      { label: "mine", active: false, origin: false },
      { label: "origin", active: false, origin: true },
    ]);
    expect(await threadNames(store)).toEqual(["child", "main"]);
  });

  it("reaches its own and its origin by id, label or prefix, whatever others are called", async () => {
    const { store, ws, origin, mine, later, tools } = await family();
    for (const name of ["mine", mine.id.slice(0, 8)]) await ws.snapshot({ name });
    await store.templates.set("origin", later.id);
    for (const { id, name } of [origin, mine]) {
      for (const checkpointId of [id, name, id.slice(0, 8)])
        expect((await tools.read({ checkpointId, path: "a.txt" })).checkpointId).toBe(id);
    }
    await refusal(tools.fork({ checkpointId: mine.id.slice(0, 3) }), "SNAPSHOT_NOT_FOUND");
  });

  it("is told of its own matches alone when a label is ambiguous", async () => {
    const { tools } = await family();
    const ids = [];
    for (let i = 0; i < 12; i++) ids.unshift((await tools.save({ label: "twin" })).checkpointId);
    const error = await refusal(tools.fork({ checkpointId: "twin" }), "AMBIGUOUS_REF");
    expect(error.message).toBe(
      `AMBIGUOUS_REF: 12 checkpoints match. Use an id; newest first: ${ids.slice(0, 10).join(", ")}.`,
    );
  });

  it("does not get another's snapshot that is named like a checkpoint which has just been removed", async () => {
    const { store, ws, mine } = await family();
    await ws.snapshot({ name: mine.id });
    const snapshots = {
      get: (ref) => store.snapshots.get(ref),
      view: (ref) => store.snapshots.view(ref),
      list: (filter) => store.snapshots.list(filter).then((all) => store.snapshots.remove(mine.id).then(() => all)),
    };
    const tools = toolsFor({ workspaces: store.workspaces, snapshots }, "child");
    await refusal(tools.fork({ checkpointId: mine.id }), "SNAPSHOT_NOT_FOUND");
  });

  it("inherits nothing from a destroyed namesake, and is not bound by another's id", async () => {
    const { store, ws, mine, tools } = await family();
    await store.workspaces.destroy("child");
    await refusal(tools.list({}), "WORKSPACE_NOT_FOUND");
    await store.workspaces.create({ name: "child" });
    await refusal(tools.fork({ checkpointId: mine.id }), "SNAPSHOT_NOT_FOUND");
    await refusal(toolsFor(store, ws.id).list({}), "WORKSPACE_NOT_FOUND");
  });

  it("learns no path, process or other thread from an error, which the host has as its cause", async () => {
    const { root, store, ws, tools } = await thread(undefined, { createThreadId: () => "taken" });
    await tools.save({ label: "x" });
    await store.workspaces.create({ name: "taken" });
    const writer = await ws.acquireWriter();
    const errors = [
      await refusal(tools.fork({}), "WORKSPACE_EXISTS"),
      await refusal(tools.save({ label: "x" }), "WRITER_CONFLICT"),
    ];
    await writer.release();
    rmSync(ws.path, { recursive: true });
    errors.push(await refusal(tools.save({ label: "x" }), "IO"));
    const secrets = new RegExp(`${root}|${process.pid}|taken`);
    for (const error of errors) {
      expect(JSON.stringify(error)).not.toMatch(secrets);
      expect(error.cause.message).toMatch(secrets);
    }
  });
});

describe("input", () => {
  it("is refused unless it is just what the schema says", async () => {
    const { store, tools } = await thread();
    const labels = [undefined, null, 7, ["x"], "", " ", "a\nb", "@x", "\ud800", "x".repeat(256)];
    const inputs = [
      undefined,
      null,
      "x",
      [],
      { label: "x", threadId: "other" },
      JSON.parse('{"label":"x","__proto__":{}}'),
    ];
    for (const input of [...inputs, ...labels.map((label) => ({ label }))]) {
      expect((await refusal(tools.save(input), "INVALID_ARGUMENT")).cause).toBeUndefined();
    }
    expect(await store.snapshots.list()).toEqual([]);
    await tools.save({ label: "x".repeat(255) });
    for (const tool of Object.values(tools)) {
      expect((await refusal(tool({ destinationThreadId: "b" }), "INVALID_ARGUMENT")).message).toContain(
        "only these fields",
      );
    }
    await refusal(tools.fork({ checkpointId: "" }), "INVALID_ARGUMENT");
    expect(await tools.fork({ checkpointId: null })).toHaveProperty("destinationThreadId");
  });

  it.each([
    [undefined, "threadId is missing"],
    [{ threadId: "" }, "threadId must be"],
    [{ threadId: "a", maxSave: 1 }, 'no option "maxSave"'],
    [{ threadId: "a", maxForks: "1" }, "maxForks must be"],
    [{ threadId: "a", include: ["remove"] }, "include must be"],
    [{ threadId: "a", writer: Promise.resolve() }, "writer must be"],
  ])("from the host is checked too: %j", async (options, message) => {
    const { store } = await sandbox();
    expect(() => createSnapshotTools(store, options)).toThrow(
      expect.objectContaining({ code: "INVALID_ARGUMENT", message: expect.stringContaining(message) }),
    );
  });
});

describe("caps", () => {
  const tally = (codes) =>
    Object.fromEntries(codes.map((code) => [code, codes.filter((each) => each === code).length]));
  const outcome = (call) =>
    call.then(
      () => "done",
      ({ code }) => code,
    );

  it("hold when several runs call at once, and after a restart", async () => {
    const { store, ws } = await sandbox({ "a.txt": "one" });
    await ws.snapshot({ name: "the host's own" });
    const options = { maxSaves: 3, maxForks: 2, onForked: vi.fn(), freeze: vi.fn(), thaw: vi.fn() };
    const runs = Array.from({ length: 6 }, () => toolsFor(store, "main", options));
    expect(tally(await Promise.all(runs.map(({ save }) => outcome(save({ label: "x" })))))).toEqual({
      done: 3,
      LIMIT_EXCEEDED: 3,
    });
    expect(tally(await Promise.all(runs.map(({ fork }) => outcome(fork({})))))).toEqual({
      done: 2,
      LIMIT_EXCEEDED: 4,
    });
    expect([options.freeze, options.thaw, options.onForked].map(({ mock }) => mock.calls.length)).toEqual([
      3, 3, 2,
    ]);
    const forks = options.onForked.mock.calls.map(([{ destinationThreadId }]) => destinationThreadId);
    expect(await threadNames(store)).toEqual([...forks, "main"].sort());

    await store.close();
    const tools = toolsFor(await open(store.path), "main", options);
    expect((await refusal(tools.save({ label: "x" }), "LIMIT_EXCEEDED")).details).toEqual({
      limit: "saves",
      max: 3,
    });
    expect((await refusal(tools.fork({}), "LIMIT_EXCEEDED")).details).toEqual({ limit: "forks", max: 2 });
  });

  it("hold when another process takes the last place meanwhile", async () => {
    const { store, ws } = await sandbox({ "a.txt": "one" });
    await ws.snapshot();
    const other = await host(store.path);
    const createThreadId = async () => {
      await other.run(
        ({ store }, forkedFrom) =>
          store.workspaces.create({ name: "theirs", labels: { forkedFrom } }).then(() => {}),
        ws.id,
      );
      return "ours";
    };
    const onForked = vi.fn();
    await refusal(toolsFor(store, "main", { maxForks: 1, createThreadId, onForked }).fork({}), "LIMIT_EXCEEDED");
    expect(await threadNames(store)).toEqual(["main", "theirs"]);
    expect(onForked).not.toHaveBeenCalled();
  });

  it("count neither failures, nor what the host has removed, nor other threads", async () => {
    const caps = { maxSaves: 1, maxForks: 1 };
    const { store, ws, tools } = await thread({}, caps);
    await refusal(tools.save({ label: "x" }), "EMPTY_WORKSPACE");
    await refusal(tools.fork({}), "SNAPSHOT_NOT_FOUND");
    write(ws.path, { "a.txt": "one" });
    const { checkpointId } = await tools.save({ label: "x" });
    await store.snapshots.remove(checkpointId);
    await tools.save({ label: "x" });
    await store.workspaces.destroy((await tools.fork({})).destinationThreadId);
    const child = toolsFor(store, (await tools.fork({})).destinationThreadId, caps);
    await child.save({ label: "y" });
    await child.fork({});
    await refusal(tools.fork({}), "LIMIT_EXCEEDED");
    await refusal(toolsFor(store, "main", { maxSaves: 0 }).save({ label: "x" }), "LIMIT_EXCEEDED");
  });
});
