import { expect, test } from "vitest";
import { atTime } from "../support/clock.js";
import { host } from "../support/processes.js";
import { refusal, sandbox } from "../support/sandbox.js";
import { draw, grow, readEverything } from "../tree/drawing.js";
import { saveNoise } from "./packs.js";

/** Prunes, named snapshots too, after a dry run that must say the same. Returns the reasons for each that stays. */
async function prune(store, rules) {
  const policy = { includeNamed: true, ...rules };
  const expected = await readEverything(store);
  const planned = await store.prune({ ...policy, dryRun: true });
  expect(await readEverything(store)).toEqual(expected);
  const result = await store.prune(policy);
  expect(planned).toEqual({ ...result, dryRun: true });
  for (const { id } of result.removed) delete expected[id];
  expect(await readEverything(store)).toEqual(expected);
  return Object.fromEntries(result.kept.map(({ name, reasons }) => [name, reasons.join(" ")]));
}

// One chain, named for day and time. It is pruned on day 5 at 12:00.
const TIMES = ["1T09:00", "1T23:59", "2T00:00", "5T10:10", "5T10:50", "5T11:00", "5T11:30"];

test.for([
  [{ keepLast: 2 }, { "5T11:00": "last", "5T11:30": "last" }],
  [{ keepWithin: "70min" }, { "5T10:50": "within", "5T11:00": "within", "5T11:30": "within" }],
  [{ keepHourly: 3 }, { "2T00:00": "hourly", "5T10:50": "hourly", "5T11:30": "hourly" }],
  [{ keepDaily: 9 }, { "1T23:59": "daily", "2T00:00": "daily", "5T11:30": "daily" }],
  [
    { keepLast: 1, keepHourly: 2, keepDaily: 2 },
    { "2T00:00": "daily", "5T10:50": "hourly", "5T11:30": "last hourly daily" },
  ],
  [{ keepNone: true }, {}],
])("%j keeps %j", async ([policy, kept]) => {
  const { store, ws } = await sandbox({ f: "1" });
  for (const name of TIMES) await atTime(`2020-01-0${name}Z`, () => ws.snapshot({ name }));
  await ws.revert(null);
  expect(await atTime("2020-01-05T12:00Z", () => prune(store, policy))).toEqual(kept);
  expect((await store.snapshots.list()).map(({ name }) => name)).toEqual(Object.keys(kept));
});

test.for([
  [{ maxBytes: "250kB" }, { c: "budget", d: "budget" }],
  [{ maxBytes: "1MB", keepLast: 1 }, { d: "last" }],
  [{ maxBytes: "150kB", keepWithin: "1d" }, { d: "within" }],
  [
    { maxBytes: 1, keepLast: 2 },
    { c: "last", d: "last" },
  ],
])("of four snapshots of 100 kB each, %j keeps %j", async ([policy, kept]) => {
  const { store, ws } = await sandbox();
  for (const name of "abcd") await saveNoise(ws, { [name]: 100_000 }, { name });
  await ws.revert(null, { undo: false });
  expect(await prune(store, policy)).toEqual(kept);
});

test("a budget counts shared bytes once, and first what has to stay", async () => {
  const { store, ws } = await sandbox();
  for (const name of "abcd") await saveNoise(ws, { shared: 500_000, [name]: 100_000 }, { name });
  await ws.revert("a", { undo: false });
  expect(await prune(store, { maxBytes: "750kB" })).toEqual({ a: "active", d: "budget" });
  await store.gc();
  expect((await store.usage()).packBytes).toBeLessThan(750_000);
});

test("rules count each workspace apart, and a scope leaves the rest alone", async () => {
  const { store } = await grow("a(b(c(d)))");
  const fork = await store.workspaces.create({ name: "fork", from: "d" });
  for (const name of "xyz") await fork.snapshot({ name });
  await fork.revert(null);
  for (const ref of "ab") await store.snapshots.update(ref, { labels: { kind: "auto" } });
  expect(await prune(store, { keepLast: 1, labels: { kind: "auto" } })).toEqual({ b: "last" });
  expect(await prune(store, { keepLast: 2, workspace: "fork" })).toEqual({ y: "last", z: "last" });
  expect(await draw(store)).toBe("b(c(d(y(z))))");
  expect(await prune(store, { keepLast: 1 })).toEqual({ d: "last", z: "last" });
  await refusal(store.prune({ keepLast: 1, workspace: "missing" }), "WORKSPACE_NOT_FOUND");
});

test("the guards hold against any policy, and each gives its reason", async () => {
  const { store, ws } = await grow("a(b(c(d) e(f)) g) h i(j)");
  await ws.revert("d");
  await ws.setDefault("f");
  await store.templates.set("base", "g");
  await store.snapshots.view("h");
  await (await store.workspaces.create({ from: "j", requireStopped: true })).start();
  const inUse = { f: "in-use", g: "in-use", h: "in-use", i: "in-use", j: "active in-use" };
  expect(await prune(store, { keepNone: true })).toEqual({ a: "shared", b: "shared", d: "active", ...inUse });
  expect(await draw(store)).toBe("a(b(d f) g) h i(j)");
});

test("a named snapshot stays unless includeNamed", async () => {
  const { store } = await grow("a(b)");
  await store.snapshots.update("a", { name: null });
  expect(await prune(store, { keepNone: true, includeNamed: false })).toEqual({ b: "named" });
  expect(await draw(store)).toBe("b");
});

test.for([
  ["named", (store, id) => store.snapshots.update(id, { name: "keep" })],
  ["in-use", (store, id) => store.templates.set("base", id)],
])("a snapshot that comes to be %s while prune is at work stays", async ([reason, claim]) => {
  const { store, ids } = await grow("a");
  await store.snapshots.update("a", { name: null });
  const other = await host(store.path);
  await other.run(({ at, halt }) => at("remove:commit", halt));
  const pruning = other.run(({ store }) => store.prune({ keepNone: true }));
  await other.halted();
  await claim(store, ids.a);
  other.proceed();
  expect(await pruning).toMatchObject({ removed: [], kept: [{ id: ids.a, reasons: [reason] }] });
});

test("a policy that would keep nothing must say so, and one that says so must mean it", async () => {
  const { store } = await grow("a");
  const reasonFor = async (policy) =>
    (await refusal(store.prune({ includeNamed: true, ...policy }), "INVALID_ARGUMENT")).details.reason;
  for (const policy of [{}, { keepLast: 0 }, { keepWithin: 0 }, { maxBytes: 0 }, { keepDaily: 1, maxBytes: 0 }])
    expect(await reasonFor(policy)).toBe("keeps-nothing");
  expect(await reasonFor({ keepNone: true, keepLast: 1 })).toBe("contradiction");
  expect(await reasonFor({ keepWithin: "5m" })).toBe("ambiguous");
  for (const policy of [{ keepLast: -1 }, { keepLast: 1.5 }, { keeplast: 1 }]) await reasonFor(policy);
  expect(await draw(store)).toBe("a");
});
