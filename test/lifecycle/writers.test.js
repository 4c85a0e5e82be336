import { expect, test } from "vitest";
import { readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { open, refusal, sandbox } from "../support/sandbox.js";

test("calls in one process queue, and one that is cancelled gives up its place", async () => {
  const { ws } = await sandbox({ f: "1" });
  const controller = new AbortController();
  const first = ws.snapshot({ freeze: () => controller.abort() });
  const cancelled = refusal(ws.snapshot({ signal: controller.signal }), "ABORTED");
  const last = ws.snapshot();
  await cancelled;
  expect((await last).parent).toBe((await first).id);
});

test("a hook that would wait for its own caller is refused, while other calls queue", async () => {
  const { ws } = await sandbox({ f: "1" });
  let entered;
  const queued = new Promise((resolve) => (entered = resolve)).then(() => ws.snapshot());
  const first = await ws.snapshot({
    async freeze() {
      entered();
      await refusal(ws.snapshot(), "INVALID_ARGUMENT");
    },
    thaw: () => refusal(ws.start(), "INVALID_ARGUMENT"),
  });
  expect((await queued).parent).toBe(first.id);
});

test("while the lease is held, every write needs it", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  const writer = await ws.acquireWriter();
  await refusal(ws.acquireWriter(), "WRITER_CONFLICT");
  for (const call of [
    (options) => ws.snapshot(options),
    (options) => ws.revert(null, options),
    (options) => ws.undo(options),
    (options) => ws.fork(options),
    (options) => ws.setDefault("@", options),
    (options) => ws.update({ labels: { k: "v" } }, options),
    (options) => ws.cleanup(options),
    (options) => ws.pause(options),
    (options) => ws.resume(options),
    (options) => store.workspaces.destroy(ws.id, options),
  ]) {
    expect((await refusal(call({}), "WRITER_CONFLICT")).retryable).toBe(true);
    await call({ writer });
  }
});

test("a lease that was released, or is another workspace's, is refused", async () => {
  const { ws } = await sandbox({ f: "1" });
  const other = await ws.fork();
  const writer = await ws.acquireWriter();
  await refusal(other.snapshot({ writer }), "INVALID_ARGUMENT");
  await writer.release();
  await refusal(ws.snapshot({ writer }), "INVALID_ARGUMENT");
  expect((await ws.snapshot()).parent).toBeNull();
});

test("another process's lease fails a write at once, and ends when that process dies", async () => {
  const { store, ws } = await sandbox({ f: "1" }, { store: { lockTimeout: "1h" } });
  const other = await host(store.path);
  await other.run(async ({ store }) => void (await (await store.workspaces.get("main")).acquireWriter()));
  expect((await refusal(ws.snapshot(), "WRITER_CONFLICT")).details.pid).toBe(other.pid);
  await other.kill();
  expect((await ws.snapshot()).stats.files).toBe(1);
});

test("another process's call is waited for, but only for lockTimeout", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  const other = await host(store.path);
  const theirs = other.run(async ({ store, halt }) =>
    (await store.workspaces.get("main")).snapshot({ freeze: halt }),
  );
  await other.halted();
  const patient = ws.snapshot();
  const hasty = await (await open(store.path, { lockTimeout: 20 })).workspaces.get("main");
  await refusal(hasty.snapshot(), "WRITER_CONFLICT");
  other.proceed();
  expect((await patient).parent).toBe((await theirs).id);
});

test("eight processes take eight snapshots each, one is killed and one suspended, and none acknowledged is lost", async () => {
  const { store } = await sandbox();
  const others = await Promise.all(
    Array.from({ length: 8 }, () => host(store.path, { threads: 0, lockTimeout: "1h" })),
  );
  const [killed, suspended] = others;
  // They are in pairs on four workspaces, so these two each keep a partner waiting.
  for (const name of ["w0", "w1", "w2", "w3"]) await store.workspaces.create({ name });
  const acknowledged = new Map();
  const work = others.map(async (other, index) => {
    for (let round = 0; round < 8; round++) {
      const mark = `${index}.${round}`;
      if (index < 2 && round === 3) await other.run(({ at, halt }) => at("snapshot:commit", halt));
      const { id } = await other.run(
        async ({ store, fs }, name, mark) => {
          const ws = await store.workspaces.get(name);
          return ws.snapshot({ freeze: () => fs.writeFileSync(`${ws.path}/mark`, mark) });
        },
        `w${index % 4}`,
        mark,
      );
      acknowledged.set(id, mark);
    }
  });
  const death = expect(work[0]).rejects.toThrow("died");
  await Promise.all([killed.halted().then(killed.kill), suspended.halted(), death]);
  await Promise.all(work.filter((_, index) => index > 0 && index % 4 !== 1));
  suspended.proceed();
  await Promise.all(work.slice(1));

  await store.gc();
  expect(acknowledged.size).toBe(7 * 8 + 3);
  expect(await store.snapshots.list()).toHaveLength(acknowledged.size);
  for (const [id, mark] of acknowledged) expect(texts(await readSnapshot(store, id))).toEqual({ mark });
});
