import { rmSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { atTime } from "../support/clock.js";
import { open, sandbox, write } from "../support/sandbox.js";

const HOUR = 3_600_000;
const names = (snapshots) => snapshots.map(({ name }) => name).join("");

/** The snapshots 1 to 6, the first three and the last three with the clock off by so much. */
async function chain(early, late) {
  const made = await sandbox();
  for (const name of "123456") {
    const time = Date.now() + (name < "4" ? early : late);
    write(made.ws.path, { file: noise(100_000, name) });
    await atTime(time, () => made.ws.snapshot({ name }));
  }
  return made;
}

test.for([
  [{ keepLast: 3 }, HOUR, 0, "456"],
  [{ keepLast: 3 }, 0, -HOUR, "456"],
  [{ maxBytes: "350kB" }, HOUR, 0, "456"],
  [{ keepDaily: 1 }, 48 * HOUR, 0, "6"],
  [{ keepWithin: "1h" }, 0, -48 * HOUR, "123456"],
  [{ keepWithin: "1h" }, 48 * HOUR, -48 * HOUR, "1236"],
])("%j with the clock off by %i and then %i ms keeps %s", async ([policy, early, late, kept]) => {
  const { store } = await chain(early, late);
  expect(names((await store.prune({ ...policy, includeNamed: true })).kept)).toBe(kept);
  expect(names(await store.snapshots.list())).toBe(kept);
});

test("of two branches, the one that came last is the newer", async () => {
  const { store, ws } = await chain(0, HOUR);
  await ws.revert("3");
  await ws.snapshot({ name: "7" });
  await ws.revert(null);
  expect(names((await store.prune({ keepLast: 1, includeNamed: true })).kept)).toBe("7");
});

test("an ancestor that arrives late is still the older", async () => {
  const { root, store } = await chain(HOUR, 0);
  const other = await open(join(root, "other"));
  for (const name of "6421") {
    await exportImage(store, name, join(root, name));
    await importImage(other, join(root, name));
  }
  expect(names((await other.prune({ keepLast: 2, includeNamed: true })).kept)).toBe("46");
});

test("a rebuilt catalog gives a workspace the settings of its last snapshot", async () => {
  const { store, ws } = await chain(HOUR, 0);
  await ws.update({ exclude: ["precious"] });
  await ws.snapshot();
  await store.close();
  rmSync(join(store.path, "catalog.db"));
  const again = await open(store.path);
  await again.repair();
  expect((await again.workspaces.list())[0].exclude).toEqual(["precious"]);
});
