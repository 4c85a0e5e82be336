import { expect, test } from "vitest";
import { readDisk } from "../support/disk.js";
import { refusal, write } from "../support/sandbox.js";
import { grow } from "./drawing.js";

async function otherProject(store, name) {
  const ws = await store.workspaces.create();
  write(ws.path, { theirs: "other" });
  return ws.snapshot({ name });
}

test("a ref is tried as an id, a template, a name and an id prefix, in that order", async () => {
  const { store, ids } = await grow("a b c d");
  const meaning = async (ref) => (await store.snapshots.get(ref)).id;
  const prefix = ids.a.slice(0, 12);
  expect(await meaning(prefix)).toBe(ids.a);
  await store.snapshots.update("b", { name: prefix });
  expect(await meaning(prefix)).toBe(ids.b);
  await store.templates.set(prefix, "c");
  expect(await meaning(prefix)).toBe(ids.c);
  await store.templates.set(ids.a, "d");
  expect(await meaning(ids.a)).toBe(ids.a);
});

test("a name that two snapshots have is ambiguous, and the error lists both", async () => {
  const { store, ws, ids } = await grow("a(b)");
  await store.snapshots.update("b", { name: "a" });
  for (const call of [() => store.snapshots.get("a"), () => ws.revert("a"), () => store.snapshots.remove("a")]) {
    const { details, message } = await refusal(call(), "AMBIGUOUS_REF");
    expect(details.matches.map(({ id }) => id)).toEqual([ids.a, ids.b]);
    for (const id of [ids.a, ids.b]) expect(message).toContain(id.slice(0, 12));
  }
});

test("an unknown ref, a very short prefix and a selection without a workspace are not found", async () => {
  const { store, ids } = await grow("a");
  for (const ref of ["missing", ids.a.slice(0, 3), "@", "%"])
    await refusal(store.snapshots.get(ref), "SNAPSHOT_NOT_FOUND");
  for (const ref of ["", undefined, 7]) await refusal(store.snapshots.get(ref), "INVALID_ARGUMENT");
});

test("a workspace seeks a name among its own snapshots, then templates, then its relatives", async () => {
  const { store, ids } = await grow("a(b c)");
  const fork = await store.workspaces.create({ from: "b" });
  const unrelated = await otherProject(store, "c");
  expect((await fork.lookup("c")).id).toBe(ids.c);
  await store.templates.set("c", unrelated.id);
  expect((await fork.lookup("c")).id).toBe(unrelated.id);
  const own = await fork.snapshot({ name: "c" });
  expect((await fork.lookup("c")).id).toBe(own.id);
});

test("a name from an unrelated project is not found, though its id is", async () => {
  const { store, ws, ids } = await grow("a");
  await ws.revert("a");
  const before = readDisk(ws.path);
  const theirs = await otherProject(store, "base");
  await refusal(ws.revert("base"), "SNAPSHOT_NOT_FOUND");
  await refusal(ws.setDefault("base"), "SNAPSHOT_NOT_FOUND");
  expect(readDisk(ws.path)).toEqual(before);
  expect(await ws.info()).toMatchObject({ active: ids.a, default: null });
  expect((await ws.lookup(theirs.id)).name).toBe("base");
});

test("a workspace still knows its relatives after its origin has been removed", async () => {
  const { store, ids } = await grow("a(b)");
  const fork = await store.workspaces.create({ from: "a" });
  await store.snapshots.remove("a", { reparent: true });
  expect((await fork.lookup("b")).id).toBe(ids.b);
});

test("@, @- and @default follow the selections, and are not found where those are empty", async () => {
  const { ws, ids } = await grow("a(b) c");
  for (const ref of ["@", "@-", "@default", "@other"]) await refusal(ws.lookup(ref), "SNAPSHOT_NOT_FOUND");
  await ws.revert("b");
  await ws.setDefault("c");
  for (const [ref, name] of Object.entries({ "@": "b", "@-": "a", "@default": "c" }))
    expect((await ws.lookup(ref)).id).toBe(ids[name]);
  await ws.revert("@-");
  await refusal(ws.revert("@-"), "SNAPSHOT_NOT_FOUND");
});

test("REF~N is an ancestor, of any kind of ref", async () => {
  const { store, ws, ids } = await grow("a(b(c))");
  await ws.revert("c");
  const meanings = {
    "c~0": "c",
    "c~": "b",
    "c~2": "a",
    "c~~": "a",
    "@~1": "b",
    "@-~1": "a",
    [`${ids.c.slice(0, 8)}~1`]: "b",
  };
  for (const [ref, name] of Object.entries(meanings)) expect((await ws.lookup(ref)).name, ref).toBe(name);
  expect((await refusal(store.snapshots.get("c~3"), "SNAPSHOT_NOT_FOUND")).message).toContain("only 2 ancestors");
  for (const ref of ["~1", "c~-1", "c~x", "missing~1", `c~${"9".repeat(400)}`, "~".repeat(60_000)])
    await refusal(ws.lookup(ref), "SNAPSHOT_NOT_FOUND");
});

test("WORKSPACE@ is its active snapshot, from anywhere", async () => {
  const { store, ws, ids } = await grow("a(b)");
  await store.workspaces.create({ name: "me@work", from: "b" });
  await store.workspaces.create({ name: "new" });
  expect((await store.snapshots.get("me@work@")).id).toBe(ids.b);
  for (const ref of ["me@work@-", "me@work@~1"]) expect((await ws.lookup(ref)).id).toBe(ids.a);
  expect((await refusal(ws.lookup("new@"), "SNAPSHOT_NOT_FOUND")).message).toContain("has no active snapshot");
  expect((await refusal(ws.lookup("gone@"), "SNAPSHOT_NOT_FOUND")).message).toContain('workspace "gone"');
});

test("a name that looks like REF~N or WORKSPACE@ keeps its meaning", async () => {
  const { store, ws, ids } = await grow("a(b) c(d(e))");
  await ws.revert("a");
  await store.snapshots.update("d", { name: "b~1" });
  await store.snapshots.update("e", { name: "main@" });
  for (const [ref, name] of Object.entries({ "b~1": "d", "b~1~1": "c", "main@": "e", "main@~1": "d" }))
    expect((await ws.lookup(ref)).id, ref).toBe(ids[name]);
});

test("an ambiguous name says whose each match is", async () => {
  const { store } = await grow("a");
  await (await store.workspaces.create({ name: "worker", from: "a" })).snapshot({ name: "a" });
  const { message, details } = await refusal(store.snapshots.get("a~1"), "AMBIGUOUS_REF");
  expect(message).toMatch(/taken by "main".*taken by "worker"/);
  expect(details.matches.map(({ workspaceName }) => workspaceName)).toEqual(["main", "worker"]);
});
