/** Records of format 1 have no version vectors, and a removal has left no trace in their rows. */
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { refusal } from "../support/sandbox.js";
import { forked, save } from "./support.js";

function withoutVectors(store) {
  const db = new Database(join(store.path, "catalog.db"));
  for (const table of ["snapshots", "workspaces"])
    db.exec(`UPDATE ${table} SET body = json_remove(body, '$.vector', '$.lastTaken')`);
  db.close();
}

test("the ancestor is found by parents, and later applies bring only the new work", async () => {
  const { store, ws, base, fork } = await forked();
  await save(ws, { ours: "" });
  const [one, two] = [await save(fork, { one: "" }), await save(fork, { two: "" })];
  withoutVectors(store);
  expect((await ws.apply(one.id)).base).toBe(base.id);
  await ws.snapshot();
  expect((await ws.apply(two.id)).base).toBe(one.id);
  expect((await ws.apply((await save(fork, { three: "" })).id)).base).toBe(two.id);
});

test.for([
  ["both sides had saved", ["ws", "fork"], []],
  ["only the fork had saved", ["fork"], []],
  ["neither had saved", [], ["ws", "fork"]],
])("a removed ancestor is asked for where %s", async ([, before, after]) => {
  const { store, ws, forkOf } = await forked();
  const point = await save(ws, { shared: "" });
  const sides = { ws, fork: await forkOf(point, "other") };
  for (const name of before) await save(sides[name], { [name]: "" }, name);
  await store.snapshots.remove(point.id, { reparent: true });
  await store.gc();
  withoutVectors(store);
  for (const name of after) await save(sides[name], { [name]: "" }, name);
  expect((await refusal(ws.apply("fork"), "INVALID_ARGUMENT")).details.reason).toBe("needs-base");
});
