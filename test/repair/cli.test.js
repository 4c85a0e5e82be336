import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, short } from "../cli/run.js";
import { A, catalogOf, spoil } from "./damage.js";

test("a lost catalog: every command says to repair, and then works again", async () => {
  const { store, varve } = await project();
  await store.close();
  fs.rmSync(catalogOf(store));
  expect(varve.fails(1, "status")).toMatch(/lost its catalog.*repair/);
  expect(varve.run("verify")).toMatchObject({ status: 1, stdout: expect.stringContaining("varve repair") });
  expect(varve.ok("repair")).toMatch(/Rebuilt the catalog.*1 snapshot and 1 workspace.*The store is sound/s);
  expect(varve.ok("cat", "@", "a.txt")).toBe("one\n");
});

test("what is lost is named, with exit status 1, until an image heals it", async () => {
  const { root, store, ws, base, varve } = await project({ a: A });
  varve.ok("export", "base", "-o", join(root, "image"));
  fs.rmSync(join(ws.path, "a"));
  spoil(store, A);
  const { status, stdout } = varve.run("repair");
  expect([status, stdout]).toEqual([1, expect.stringMatching(`Set aside .*\n${short(base)} a: .*\n.*--from`)]);
  expect(varve.json("repair", "--from", "../image")).toMatchObject({ ok: true, healed: [base.id] });
  expect(varve.bytes("cat", "base", "a").equals(A)).toBe(true);
});
