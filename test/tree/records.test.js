import { expect, test } from "vitest";
import { atTime } from "../support/clock.js";
import { readDisk, texts } from "../support/disk.js";
import { refusal, sandbox } from "../support/sandbox.js";
import { grow } from "./drawing.js";

test("active and default move independently, and either may be empty", async () => {
  const { ws, ids } = await grow("a(b)");
  expect(await ws.setDefault("a")).toMatchObject({ active: null, default: ids.a });
  expect(readDisk(ws.path)).toEqual({});
  await ws.revert("b");
  const c = await ws.snapshot();
  expect(c.parent).toBe(ids.b);
  expect(await ws.info()).toMatchObject({ active: c.id, default: ids.a });
  expect(await ws.setDefault(null)).toMatchObject({ active: c.id, default: null });
});

test("an edit changes the fields it names, and neither the id nor the digest", async () => {
  const { store, ids } = await grow("a");
  const original = await store.snapshots.get("a");
  const edit = { name: "z", description: "text", labels: { one: "1" } };
  expect(await store.snapshots.update("a", edit)).toEqual({ ...original, ...edit });
  await refusal(store.snapshots.get("a"), "SNAPSHOT_NOT_FOUND");
  await store.snapshots.update("z", { labels: { two: "2" } });
  expect(await store.snapshots.get("z")).toEqual({ ...original, ...edit, labels: { two: "2" } });
  await store.snapshots.update("z", { name: null, description: null, labels: {} });
  expect(await store.snapshots.get(ids.a)).toEqual({ ...original, name: null });
});

test.for([{ name: "" }, { name: "@x" }, { labels: { n: 1 } }, { parent: null }])(
  "the edit %j is refused",
  async (edit) => {
    const { store } = await grow("a");
    await refusal(store.snapshots.update("a", edit), "INVALID_ARGUMENT");
  },
);

test("snapshots are listed oldest first, by workspace, name, labels and time", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  const other = await ws.fork({ name: "other" });
  await atTime("2020-01-02", () => ws.snapshot({ name: "b", labels: { kind: "auto" } }));
  await atTime("2020-01-01", () => other.snapshot({ name: "a", labels: { kind: "auto", os: "linux" } }));
  await atTime("2020-01-03", () => ws.snapshot({ name: "c" }));
  const names = async (filter) => (await store.snapshots.list(filter)).map(({ name }) => name).join("");

  expect(await names()).toBe("abc");
  expect(await names({ workspace: "main" })).toBe("bc");
  expect(await names({ name: "b" })).toBe("b");
  expect(await names({ labels: { kind: "auto" } })).toBe("ab");
  expect(await names({ labels: { kind: "auto", os: "linux" } })).toBe("a");
  expect(await names({ since: "2020-01-02" })).toBe("bc");
  expect(await names({ until: new Date("2020-01-02") })).toBe("a");
  expect(await names({ workspace: "main", labels: { os: "linux" } })).toBe("");
  await store.workspaces.destroy("other");
  expect(await names({ workspace: other.id })).toBe("a");
  expect(await names({ workspace: "other" })).toBe("a");
  await refusal(names({ workspace: "never" }), "WORKSPACE_NOT_FOUND");
  await refusal(names({ since: "some day" }), "INVALID_ARGUMENT");
});

test("the tree comes depth first, with its selections and templates", async () => {
  const { store, ws, ids } = await grow("a(b c) d");
  await ws.revert("b");
  const e = await ws.snapshot({ name: "e" });
  await ws.setDefault("c");
  await store.templates.set("base", "a");
  const unmarked = { activeIn: [], defaultIn: [], templates: [], children: [] };
  expect(await store.snapshots.tree()).toMatchObject([
    { ...unmarked, name: "a", depth: 0, children: [ids.b, ids.c], templates: ["base"] },
    { ...unmarked, name: "b", depth: 1, children: [e.id] },
    { ...unmarked, name: "e", depth: 2, activeIn: ["main"] },
    { ...unmarked, name: "c", depth: 1, defaultIn: ["main"] },
    { ...unmarked, name: "d", depth: 0 },
  ]);
});

test("a template is a unique name to launch from, which can be moved and removed", async () => {
  const { store, ids } = await grow("a b");
  const { templates, workspaces } = store;
  await templates.set("base", "a");
  const early = await workspaces.create({ from: "base" });
  await templates.set("base", "b");
  expect(await templates.list()).toEqual([{ name: "base", snapshot: ids.b }]);
  expect(texts(readDisk((await workspaces.create({ from: "base" })).path))).toEqual({ b: "from b" });
  expect(await early.info()).toMatchObject({ origin: ids.a, active: ids.a, default: null });

  await refusal(templates.set("base", "missing"), "SNAPSHOT_NOT_FOUND");
  expect(await templates.remove("base")).toEqual({ name: "base", snapshot: ids.b });
  await refusal(templates.remove("base"), "SNAPSHOT_NOT_FOUND");
  expect(await store.snapshots.list()).toHaveLength(2);
});
