import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { noise } from "../support/bytes.js";
import { atTime } from "../support/clock.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";

const AUTOMATIC = { automatic: "true" };
const descriptions = async (store, filter) => (await store.snapshots.list(filter)).map((each) => each.description);

async function take(ws, description, options = {}) {
  write(ws.path, { file: noise(50_000, description) });
  return ws.snapshot({ description, labels: AUTOMATIC, ...options });
}

async function destroyedFork(store, from, name) {
  const fork = await store.workspaces.create({ name, from });
  await take(fork, name);
  await store.workspaces.destroy(name);
}

test("a stored policy is applied with gc, unasked, and spares named and hand-taken snapshots", async () => {
  const { store, ws } = await sandbox({}, { retention: { keepLast: 2, labels: AUTOMATIC } });
  await take(ws, "by hand", { labels: {} });
  await take(ws, "named", { name: "keep" });
  for (const step of ["1", "2", "3", "4", "5"]) await take(ws, step);
  await expect.poll(() => descriptions(store), { timeout: 60_000 }).toEqual(["by hand", "named", "4", "5"]);
  await expect.poll(async () => (await store.usage()).packBytes, { timeout: 60_000 }).toBeLessThan(250_000);
  expect((await store.verify({ full: true })).ok).toBe(true);
});

test("a store that closes applies what is due, unless autoPrune is off", async () => {
  const { store, ws } = await sandbox({}, { retention: { keepLast: 1 }, store: { autoPrune: false } });
  for (const step of ["1", "2"]) await take(ws, step);
  await store.close();
  const again = await open(store.path);
  expect(await descriptions(again)).toEqual(["1", "2"]);
  await take(await again.workspaces.get("main"), "3");
  await again.close();
  expect(await descriptions(await open(store.path))).toEqual(["3"]);
});

test("a policy that keeps nothing or has an unknown rule is refused", async () => {
  const { ws } = await sandbox();
  for (const retention of [{}, { keepLast: 0 }, { keepLast: 1, includeNamed: true }, "7d"])
    await refusal(ws.update({ retention }), "INVALID_ARGUMENT");
  expect((await ws.info()).retention).toBe(null);
});

test("destroyed forks can be selected, and make way for newer snapshots without displacing any", async () => {
  const { root, store, ws } = await sandbox();
  const other = await sandbox();
  await exportImage(other.store, (await take(other.ws, "imported")).id, join(root, "image"));
  await importImage(store, join(root, "image"));
  const { id } = await take(ws, "own 1");
  for (const name of ["fork 1", "fork 2", "fork 3"]) await destroyedFork(store, id, name);
  await take(ws, "own 2");

  expect(await descriptions(store, { destroyed: true })).toEqual(["fork 1", "fork 2", "fork 3"]);
  expect(await descriptions(store, { workspace: "fork 2" })).toEqual(["fork 2"]);
  await store.prune({ keepLast: 2 });
  expect(await descriptions(store)).toEqual(["imported", "own 1", "fork 3", "own 2"]);
  commandLine(root, ws.path).ok("prune", "--destroyed", "--keep-none");
  expect(await descriptions(store)).toEqual(["imported", "own 1", "own 2"]);
});

test("a workspace's policy covers its destroyed forks, and not those of others", async () => {
  const { store, ws } = await sandbox({}, { store: { autoPrune: false } });
  const template = await take(ws, "template");
  const tenant = await store.workspaces.create({ from: template.id, retention: { keepLast: 1 } });
  await destroyedFork(store, template.id, "a sibling");
  await destroyedFork(store, (await take(tenant, "old")).id, "its fork");
  await take(tenant, "new");
  expect((await store.applyRetention()).removed).toHaveLength(2);
  expect(await descriptions(store)).toEqual(["template", "a sibling", "new"]);
});

test("a budget that cannot be met says so", async () => {
  const { root, store, ws } = await sandbox({}, { store: { autoPrune: false } });
  await take(ws, "named", { name: "keep" });
  await take(ws, "active");
  const { overBudget } = await store.prune({ maxBytes: 60_000 });
  expect(overBudget.keptBytes).toBeGreaterThan(100_000);
  expect((await store.prune({ maxBytes: "1MB" })).overBudget).toBe(null);

  const varve = commandLine(root, ws.path);
  expect(varve.run("prune", "--max-bytes", "60kB").stderr).toContain("cannot be met");
  expect(varve.run("prune", "--max-bytes", "60kB", "--save").stderr).toContain("over the budget");
  expect(varve.run("status").stderr).toContain("The retention policy is not met");
  varve.ok("workspace", "edit", "--drop-retention");
  expect(varve.run("status").stderr).toBe("");
});

test("a snapshot that the policy may remove does not stand in for one that it would spare", async () => {
  const settings = { retention: { keepLast: 1, labels: AUTOMATIC }, store: { autoPrune: false } };
  const { store, ws } = await sandbox({}, settings);
  for (const options of [{ description: "by hand" }, { description: "named", name: "keep", labels: AUTOMATIC }]) {
    await take(ws, "automatic");
    expect((await ws.snapshot({ ifChanged: true, labels: AUTOMATIC })).unchanged).toBe(true);
    await ws.snapshot({ ifChanged: true, ...options });
    expect((await ws.snapshot({ ifChanged: true })).unchanged).toBe(true);
    await take(ws, "between");
  }
  await take(ws, "last");
  await store.applyRetention();
  expect(await descriptions(store)).toEqual(["by hand", "named", "last"]);
});

test.for(["applyRetention", "prune"])(
  "old snapshots that come back do not displace newer ones in %s",
  async (call) => {
    const { root, store, ws } = await sandbox({}, { retention: { keepLast: 3 }, store: { autoPrune: false } });
    const prune = () => store[call](call === "prune" ? { keepLast: 3 } : {});
    const ids = [];
    for (const day of "12345") ids.push((await atTime(`2020-01-0${day}`, () => take(ws, day))).id);
    await exportImage(store, ids.slice(0, 2), join(root, "image"));
    await prune();
    await importImage(store, join(root, "image"));
    await prune();
    expect(await descriptions(store)).toEqual(["3", "4", "5"]);
  },
);

test("new rules for a policy of automatic snapshots still spare those taken by hand", async () => {
  const retention = { keepLast: 10, labels: AUTOMATIC };
  const { root, store, ws } = await sandbox({}, { retention, store: { autoPrune: false } });
  await take(ws, "by hand", { labels: {} });
  for (const description of ["old", "new"]) await take(ws, description);
  commandLine(root, ws.path).ok("prune", "--keep-last", "1", "--save", "--yes");
  expect(await descriptions(store)).toEqual(["by hand", "new"]);
});
