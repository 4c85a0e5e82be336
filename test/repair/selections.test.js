import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { lose, sandbox, write } from "../support/sandbox.js";
import { afterDamage, catalogOf } from "./damage.js";

async function selected() {
  const { store, ws } = await sandbox({ f: "saved" });
  const { id } = await ws.snapshot();
  await store.templates.set("base", id);
  await ws.setDefault(id);
  write(ws.path, { f: "only in the pause" });
  await ws.pause();
  return {
    store,
    ws,
    id,
    copies: [join(store.path, "templates.json"), join(dirname(ws.statePath), "selections.json")],
  };
}

async function withoutCatalog(old) {
  const store = await afterDamage(old, () => fs.rmSync(catalogOf(old)));
  const { ok, notes } = await store.repair();
  expect(ok).toBe(true);
  return { store, ws: await store.workspaces.get("main"), notes: notes.join("\n") };
}

test.for(["were written by the calls", "are written by gc"])(
  "a lost catalog keeps templates, defaults and pauses, whose copies %s",
  async (how) => {
    const made = await selected();
    if (how.endsWith("gc")) {
      for (const copy of made.copies) fs.rmSync(copy);
      await made.store.gc();
    }
    const { store, ws } = await withoutCatalog(made.store);
    expect(await store.templates.list()).toEqual([{ name: "base", snapshot: made.id }]);
    expect(await ws.info()).toMatchObject({ default: made.id, status: "paused" });
    await store.gc({ thorough: true });
    lose(ws);
    await ws.resume();
    expect(texts(readDisk(ws.path))).toEqual({ f: "only in the pause" });
  },
);

test("those that were cleared do not come back", async () => {
  const made = await selected();
  await made.ws.resume();
  await made.ws.setDefault(null);
  await made.store.templates.remove("base");
  const { store, ws } = await withoutCatalog(made.store);
  expect(await store.templates.list()).toEqual([]);
  expect(await ws.info()).toMatchObject({ default: null, status: "stopped" });
});

test("an outdated copy of a pause whose content is gone is left out", async () => {
  const made = await selected();
  const outdated = fs.readFileSync(made.copies[1]);
  await made.ws.resume();
  await made.store.gc({ thorough: true });
  fs.writeFileSync(made.copies[1], outdated);
  const { ws, notes } = await withoutCatalog(made.store);
  expect(await ws.info()).toMatchObject({ default: made.id, status: "stopped" });
  expect(notes).toContain("The pause of");
});

test("damaged copies are reported", async () => {
  const made = await selected();
  for (const copy of made.copies) fs.truncateSync(copy, 20);
  const { notes } = await withoutCatalog(made.store);
  expect(notes).toMatch(/default of.*pause of.*templates cannot be read/s);
});
