import { existsSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { createSnapshotTools } from "varve/agent";
import { describe, expect, it, vi } from "vitest";
import { noise } from "../support/bytes.js";
import { needsRoot } from "../support/needs.js";
import { refusal, sandbox, write } from "../support/sandbox.js";
import { sha256, textIn, thread, threadNames, toolsFor } from "./support.js";

describe("save", () => {
  it("saves the bound workspace, with thread and run as labels", async () => {
    const { store, ws, tools } = await thread(undefined, { runId: "run-1" });
    const saved = await tools.save({ label: "tests pass" });
    expect(saved).toEqual({ checkpointId: (await ws.info()).active, label: "tests pass", threadId: "main" });
    const { name, labels } = await store.snapshots.get(saved.checkpointId);
    expect({ name, labels }).toEqual({ name: "tests pass", labels: { threadId: "main", runId: "run-1" } });
  });

  it("fails while a run holds the lease, as revert does, unless the tools have it", async () => {
    const { store, ws, tools } = await thread(undefined, {}, { store: { lockTimeout: "1h" } });
    await tools.save({ label: "first" });
    const writer = await ws.acquireWriter();
    expect((await refusal(tools.save({ label: "x" }), "WRITER_CONFLICT")).retryable).toBe(true);
    await refusal(tools.revert({ checkpointId: "first" }), "WRITER_CONFLICT");
    const ofRun = toolsFor(store, "main", { writer });
    await ofRun.save({ label: "second" });
    await ofRun.revert({ checkpointId: "first" });
    await writer.release();
    await tools.save({ label: "third" });
    expect((await store.snapshots.list()).map(({ name }) => name)).toEqual(["first", "second", "third"]);
  });

  it("holds the sandbox still with the host's hooks", async () => {
    const calls = [];
    const { tools } = await thread(undefined, {
      freeze: () => calls.push("freeze"),
      thaw: () => calls.push("thaw"),
    });
    await tools.save({ label: "x" });
    await tools.revert({ checkpointId: "x" });
    expect(calls).toEqual(["freeze", "thaw", "freeze", "thaw"]);
  });
});

describe("fork", () => {
  it("copies the latest checkpoint during a run, and not the files that are being written", async () => {
    const onForked = vi.fn();
    const { store, ws, tools } = await thread(undefined, { createThreadId: async () => "other", onForked });
    await tools.save({ label: "first" });
    write(ws.path, { "a.txt": "two" });
    const { checkpointId } = await tools.save({ label: "second" });
    await ws.start({ writer: await ws.acquireWriter() });
    write(ws.path, { "a.txt": "half writ" });

    const result = await tools.fork({});
    expect(result).toEqual({ checkpointId, destinationThreadId: "other" });
    const other = await store.workspaces.get("other");
    expect([textIn(other, "a.txt"), textIn(ws, "a.txt")]).toEqual(["two", "half writ"]);
    const workspace = expect.objectContaining({ id: other.id });
    expect(onForked.mock.calls).toEqual([[{ ...result, sourceThreadId: "main", workspace }]]);
  });

  it("copies a chosen checkpoint, and a fork's origin until it has saved", async () => {
    const { store, ws, tools } = await thread();
    await refusal(tools.fork({}), "SNAPSHOT_NOT_FOUND");
    const { checkpointId } = await tools.save({ label: "first" });
    write(ws.path, { "a.txt": "two" });
    await tools.save({ label: "second" });
    const child = await tools.fork({ checkpointId });
    const grandchild = await toolsFor(store, child.destinationThreadId).fork();
    expect(grandchild.checkpointId).toBe(checkpointId);
    expect(textIn(await store.workspaces.get(grandchild.destinationThreadId), "a.txt")).toBe("one");
  });

  it.each([false, true])(
    "refuses a destination that exists, and leaves it alone (own path: %s)",
    async (ownPath) => {
      const { root, store, ws } = await sandbox({ "a.txt": "one" });
      const onForked = vi.fn();
      const forkPath = ownPath ? (name) => join(root, "forks", name) : undefined;
      const tools = toolsFor(store, "main", { createThreadId: () => "other", forkPath, onForked });
      await ws.snapshot();
      await tools.fork({});
      const other = await store.workspaces.get("other");
      expect(other.path === join(root, "forks/other")).toBe(ownPath);
      write(other.path, { "a.txt": "its own" });
      await refusal(tools.fork({}), "WORKSPACE_EXISTS");
      expect(textIn(other, "a.txt")).toBe("its own");
      expect(onForked).toHaveBeenCalledTimes(1);
    },
  );

  it("gives the new thread the state, and every setting that its source has now", async () => {
    const { store, ws, tools } = await thread(undefined, {}, { compat: { golden: "g1" } });
    write(ws.statePath, { memory: "ram" });
    await tools.save({ label: "x" });
    const source = await ws.update({
      exclude: [".env"],
      ignoreFile: ".ignore",
      maxFileSize: 1000,
      labels: { team: "a" },
      config: { network: false },
      requireStopped: true,
      autoDelete: "active",
      undoLimit: 3,
      undoMaxAge: 5000,
    });
    const copy = await (await store.workspaces.get((await tools.fork({})).destinationThreadId)).info();
    const { id, name, path, statePath, createdAt } = copy;
    const labels = { team: "a", forkedFrom: ws.id };
    expect(copy).toEqual({ ...source, id, name, path, statePath, createdAt, labels, origin: source.active });
    expect(textIn({ path: statePath }, "memory")).toBe("ram");

    await ws.update({ compat: { golden: "g2" } });
    await refusal(tools.fork({}), "SNAPSHOT_NOT_RESTORABLE");
    const bare = await toolsFor(store, "main", { state: false }).fork({});
    expect(existsSync(join((await store.workspaces.get(bare.destinationThreadId)).statePath, "memory"))).toBe(
      false,
    );
  });

  it("gives the new thread its source's driver, also while the source runs", async (context) => {
    needsRoot(context);
    const { store, ws, tools } = await thread(undefined, {}, { driver: "overlay" });
    await ws.start();
    await tools.save({ label: "x" });
    write(ws.path, { "a.txt": "unsaved" });
    const copy = await store.workspaces.get((await tools.fork({})).destinationThreadId);
    expect([(await copy.info()).driver, textIn(copy, "a.txt")]).toEqual(["overlay", "one"]);
  });

  it("says which hook of the host failed, and whether the thread was made", async () => {
    const { store, ws } = await sandbox({ "a.txt": "one" });
    await ws.snapshot();
    const fail = () => Promise.reject(new Error("the database is down"));
    for (const createThreadId of [fail, () => undefined]) {
      const error = await refusal(toolsFor(store, "main", { createThreadId }).fork({}), "ABORTED");
      expect(error.details).toEqual({ hook: "createThreadId" });
    }
    const error = await refusal(
      toolsFor(store, "main", { createThreadId: () => "b", onForked: fail }).fork({}),
      "ABORTED",
    );
    expect(error.message).toBe('ABORTED: The host\'s onForked failed. The thread "b" was still created.');
    expect(error.cause.message).toBe("the database is down");
    expect(await threadNames(store)).toEqual(["b", "main"]);
  });

  it("lets onForked call the same tools", async () => {
    const { ws, tools } = await thread(undefined, { onForked: () => tools.save({ label: "after" }) });
    await ws.snapshot();
    await tools.fork({});
    expect((await ws.lookup("@")).name).toBe("after");
  });
});

describe("read", () => {
  it("describes a file as it was saved, with the SHA-256 of what a view serves", async () => {
    const bytes = noise(2 << 20);
    const { ws, tools } = await thread({ "out/Report.PDF": bytes });
    const { checkpointId } = await tools.save({ label: "done" });
    write(ws.path, { "out/Report.PDF": "changed" });
    expect(await tools.read({ checkpointId, path: "/out/./Report.PDF" })).toEqual({
      checkpointId,
      path: "out/Report.PDF",
      name: "Report.PDF",
      size: bytes.length,
      mediaType: "application/pdf",
      hash: sha256(bytes),
    });
  });

  it("tells source code from video, and text from other bytes", async () => {
    const cases = [
      ["main.ts", "let a = 1;", "text/plain"],
      ["clip.ts", noise(9000), "video/mp2t"],
      ["zip", `a${"é".repeat(3000)}`, "text/plain"],
      ["x.constructor", "\0", "application/octet-stream"],
      ["empty.json", "", "application/json"],
    ];
    const { tools } = await thread(Object.fromEntries(cases));
    await tools.save({ label: "x" });
    for (const [path, content, mediaType] of cases)
      expect(await tools.read({ checkpointId: "x", path })).toMatchObject({ mediaType, hash: sha256(content) });
  });

  it("does not hash a terabyte of holes", async () => {
    const { ws, tools } = await thread({ huge: "x" });
    truncateSync(join(ws.path, "huge"), 2 ** 40);
    await tools.save({ label: "x" });
    expect(await tools.read({ checkpointId: "x", path: "huge" })).toMatchObject({
      size: 2 ** 40,
      hash: expect.stringMatching(/^extents:/),
    });
  });

  it("refuses what is no file, follows no symlink, and leaves no hold behind", async () => {
    const { root, store, ws, tools } = await thread({ "d/f": "in" });
    write(root, { outside: "out" });
    write(ws.statePath, { memory: "ram" });
    symlinkSync(root, join(ws.path, "link"));
    const { checkpointId } = await tools.save({ label: "x" });
    for (const path of ["d", "/", "link", "../outside", "d/.."])
      await refusal(tools.read({ checkpointId, path }), "INVALID_ARGUMENT");
    for (const path of ["none", "link/outside", "memory", "..x"])
      await refusal(tools.read({ checkpointId, path }), "PATH_NOT_FOUND");
    expect((await store.snapshots.remove(checkpointId)).removed).toEqual([checkpointId]);
  });
});

describe("the optional tools", () => {
  it("are there only when asked for", async () => {
    const { store } = await sandbox();
    const names = (options) => createSnapshotTools(store, { threadId: "main", ...options }).map(({ name }) => name);
    const always = ["save_sandbox_snapshot", "fork_sandbox_snapshot", "read_sandbox_snapshot_artifact"];
    expect(names()).toEqual(always);
    expect(names({ include: ["diff", "diff"] })).toEqual([...always, "diff_sandbox_snapshots"]);
  });

  it("list goes through any number of checkpoints in pages", async () => {
    const { ws, tools } = await thread();
    const ids = [];
    for (let i = 0; i < 105; i++) ids.unshift((await ws.snapshot()).id);
    const first = await tools.list({});
    const second = await tools.list({ before: first.checkpoints.at(-1).checkpointId });
    expect([first.truncated, second.truncated]).toEqual([true, false]);
    const all = [...first.checkpoints, ...second.checkpoints];
    expect(all.map(({ checkpointId }) => checkpointId)).toEqual(ids);
    expect(all.filter(({ active }) => active)).toEqual([
      { checkpointId: ids[0], label: null, createdAt: expect.any(String), active: true, origin: false },
    ]);
  });

  it("diff compares with the live files or another checkpoint, and lists a new directory once", async () => {
    const { ws, tools } = await thread({ a: "1", "old/x": "1" });
    const first = await tools.save({ label: "first" });
    write(ws.path, { a: "2", "new/deep/x": "1", "new/y": "1", newer: "1" });
    rmSync(join(ws.path, "old"), { recursive: true });
    const lines = ({ changes }) => changes.map(({ kind, path }) => `${kind} ${path}`);
    const live = await tools.diff({});
    expect(live).toMatchObject({ from: first.checkpointId, to: null, truncated: false });
    expect(lines(live)).toEqual(["modified a", "added new", "added newer", "deleted old"]);
    expect(live.totals).toEqual({ added: 5, modified: 1, deleted: 2 });
    const second = await tools.save({ label: "second" });
    expect(await tools.diff({ from: "first", to: "second" })).toEqual({ ...live, to: second.checkpointId });
    expect(lines(await tools.diff({ from: "first", path: "./new/" }))).toEqual([
      "added new",
      "added new/deep",
      "added new/y",
    ]);
    expect((await tools.diff({})).changes).toEqual([]);
  });

  it("diff gives a patch on request, which names binary files and is bounded", async () => {
    const { ws, tools } = await thread({ a: "1\n", picture: "\0a" });
    await tools.save({ label: "first" });
    write(ws.path, { a: "2\n", picture: "\0b" });
    expect(await tools.diff({})).not.toHaveProperty("patch");
    const small = await tools.diff({ format: "patch" });
    expect(small).toMatchObject({
      patch: expect.stringMatching(/-1\n\+2\n.*Binary files/s),
      patchTruncated: false,
    });
    write(ws.path, { a: "\u0001 line\n".repeat(20_000) });
    await tools.save({ label: "second" });
    const { patch, patchTruncated } = await tools.diff({ from: "first", to: "second", format: "patch" });
    expect([patchTruncated, patch.endsWith(" line\n")]).toEqual([true, true]);
    expect(JSON.stringify(patch).length).toBeLessThanOrEqual(16 * 1024);
  });

  it.each([1, 240])("diff and revert bound their answers, with names of %i characters more", async (length) => {
    const { ws, tools } = await thread();
    await tools.save({ label: "x" });
    write(
      ws.path,
      Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`${i}${"\u0001".repeat(length)}`, ""])),
    );
    for (const result of [await tools.diff({}), await tools.revert({ checkpointId: "x" })]) {
      expect(result.truncated).toBe(true);
      expect(result.totals.added + result.totals.deleted).toBe(300);
      expect(result.changes.length).toBeGreaterThan(5);
      expect(result.changes.length).toBeLessThanOrEqual(100);
      expect(JSON.stringify(result).length).toBeLessThan(17_000);
    }
    expect((await tools.diff({})).changes).toEqual([]);
  });

  it("revert restores all or one path, and the host can undo it", async () => {
    const { ws, tools } = await thread({ a: "1", b: "1" });
    const { checkpointId } = await tools.save({ label: "x" });
    write(ws.path, { a: "2", b: "2" });
    write(ws.statePath, { conversation: "hello" });
    await tools.revert({ checkpointId, path: "a" });
    expect([textIn(ws, "a"), textIn(ws, "b")]).toEqual(["1", "2"]);
    expect(await tools.revert({ checkpointId })).toEqual({
      checkpointId,
      changes: [{ path: "b", kind: "modified" }],
      totals: { added: 0, modified: 1, deleted: 0 },
      truncated: false,
      keptPaths: 0,
    });
    await ws.undo();
    expect(textIn(ws, "b")).toBe("2");
  });
});

describe("calls", () => {
  it("that start together run in the order made, whatever fails between them", async () => {
    const { ws, tools } = await thread();
    await ws.snapshot();
    const [saved, failed, forked] = await Promise.allSettled([
      tools.save({ label: "x" }),
      tools.fork({ checkpointId: "none" }),
      tools.fork({}),
    ]);
    expect(failed.status).toBe("rejected");
    expect(forked.value.checkpointId).toBe(saved.value.checkpointId);
  });

  it("can be cancelled before and while they run", async () => {
    const controller = new AbortController();
    const { store, tools } = await thread(undefined, { freeze: () => controller.abort() });
    await refusal(tools.save({ label: "x" }, { abortSignal: controller.signal }), "ABORTED");
    await refusal(tools.list({}, { abortSignal: controller.signal }), "ABORTED");
    expect(await store.snapshots.list()).toEqual([]);
  });
});

it("the schemas let a model send null for every optional field, and for no other", async () => {
  const { store } = await sandbox();
  const tools = createSnapshotTools(store, { threadId: "main", include: ["list", "diff", "revert", "apply"] });
  for (const { inputSchema } of tools) {
    const { properties, required } = inputSchema;
    for (const [name, { type }] of Object.entries(properties))
      expect(type).toEqual(required.includes(name) ? "string" : ["string", "null"]);
    const input = Object.keys(properties).map((name) => [name, required.includes(name) ? "x" : null]);
    expect(Object.keys(inputSchema["~standard"].validate(Object.fromEntries(input)).value)).toEqual(required);
  }
});
