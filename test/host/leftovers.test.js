/** Nothing that varve sets aside or stages stays for ever. */
import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { expect, onTestFinished, test, vi } from "vitest";
import { inChild } from "../store/child.js";
import { atTime } from "../support/clock.js";
import { open, sandbox, scratch, write } from "../support/sandbox.js";

const afterDays = (days, work) => atTime(Date.now() + days * 24 * 60 * 60 * 1000, work);

test("gc deletes a rebuild's leftovers at once, a staging directory after a week, and damaged files after 30 days", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  await ws.snapshot();
  write(store.path, {
    "rebuild/new.db": "x",
    "catalog.db.draft": "x",
    "damaged/old.pack": "x",
    "damaged/layer-1/f": "x",
  });
  const staging = `.varve-staging-${ws.id}-12345678`;
  write(ws.path, { [`${staging}/f`]: "x", ".varve-staging-of-the-user/f": "x" });
  const inStore = ["rebuild", "catalog.db.draft", "damaged/old.pack", "damaged/layer-1"];
  const paths = [...inStore.map((name) => join(store.path, name)), join(ws.path, staging)];
  const collect = async (days, options) => {
    const { leftoversCleared } = await afterDays(days, () => store.gc(options));
    return [leftoversCleared, paths.filter((path) => fs.existsSync(path)).length];
  };
  expect(await collect(31, { dryRun: true })).toEqual([5, 5]);
  expect([await collect(0), await collect(8), await collect(31)]).toEqual([
    [2, 3],
    [1, 2],
    [2, 0],
  ]);
  expect(fs.readdirSync(ws.path).sort()).toEqual([".varve-staging-of-the-user", "f"]);
});

test("an export deletes what a killed export left beside it a day before", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  const { id } = await ws.snapshot();
  const out = scratch();
  write(out, { ".old.0123456789ab.partial": "x", "mine.partial": "x" });
  await exportImage(store, id, join(out, "image"));
  expect(fs.readdirSync(out)).toHaveLength(3);
  await afterDays(2, () => exportImage(store, id, join(out, "image")));
  expect(fs.readdirSync(out).sort()).toEqual(["image", "mine.partial"]);
});

test("a read-only store deletes the catalog copies of killed processes, and not those in use", async () => {
  const { store } = await sandbox();
  const temporary = scratch();
  vi.stubEnv("TMPDIR", temporary);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await inChild(store, "die();", { readOnly: true })).toBe("killed");
  const [abandoned] = fs.readdirSync(temporary);
  await open(store.path, { readOnly: true });
  const [inUse] = fs.readdirSync(temporary).filter((name) => name !== abandoned);
  await afterDays(2, () => open(store.path, { readOnly: true }));
  expect([abandoned, inUse].map((name) => fs.existsSync(join(temporary, name)))).toEqual([false, true]);
});
