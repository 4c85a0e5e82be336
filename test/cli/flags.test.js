/** Flags that only pass an option on. Each must reach the library under its name there. */
import { join } from "node:path";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

test("of a workspace's settings", async () => {
  const { varve } = await project(undefined, { compat: { kept: "1", dropped: "2" } });
  const flags = "--workspace main --drop-compat dropped --ignore-file rules --require-stopped --undo-limit 3";
  const { compat, ignoreFile, requireStopped, undoLimit } = varve.json("workspace", "edit", ...flags.split(" "));
  expect([compat, ignoreFile, requireStopped, undoLimit]).toEqual([{ kept: "1" }, "rules", true, 3]);
});

test("of a snapshot", async () => {
  const { ws, varve } = await project();
  await ws.revert(null);
  expect(varve.fails(1, "snapshot")).toContain("EMPTY_WORKSPACE");
  const saved = varve.json("snapshot", "--allow-empty", "--rescan", "--description", "none", "--label", "a=b");
  expect(saved).toMatchObject({ description: "none", labels: { a: "b" }, stats: { entries: 0 } });

  write(ws.path, { paused: "" });
  await ws.pause();
  expect(varve.fails(1, "snapshot")).toContain("NOT_RUNNING");
  expect(varve.json("snapshot", "--from-pause").stats.files).toBe(1);
});

test("of a prune", async () => {
  const { varve } = await project();
  const { kept } = varve.json(..."prune --dry-run --keep-within 1d --keep-hourly 1 --keep-daily 1".split(" "));
  expect(kept[0].reasons).toEqual(expect.arrayContaining(["within", "hourly", "daily"]));
});

test("of gc and du", async () => {
  const { store, ws, varve } = await project({ live: noise(900_000), secret: noise(64, "secret") });
  write(ws.path, { secret: "" });
  await ws.snapshot({ name: "kept" });
  await store.snapshots.remove("base");
  expect(varve.json("gc").packsRewritten).toBe(0);
  expect(varve.json("gc", "--thorough").packsRewritten).toBeGreaterThan(0);
  expect(varve.ok("du")).toMatch(/^kept .*^Total/ms);
  expect(varve.ok("du", "--summary")).toMatch(/^Store.*\nTotal/);
});

test("of an import", async () => {
  const { root, varve } = await project({ a: "", b: "" });
  const file = join(root, "layout.tar");
  varve.ok("export", "base", "--format", "oci", "--output", file);
  expect(varve.fails(1, "import", file, "--max-entries", "1")).toContain("LIMIT_EXCEEDED");
  expect(varve.fails(1, "import", file, "--platform", "plan9/mips")).toContain("platform");
});

test("of a repair", async () => {
  const { store, base, varve } = await project();
  await store.close();
  expect(varve.json("repair").rebuilt).toBeNull();
  expect(varve.json("repair", "--rebuild").rebuilt).not.toBeNull();
  expect(varve.json("tree").map(({ id }) => id)).toEqual([base.id]);
});
