import { expect, test } from "vitest";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { refusal, sandbox } from "../support/sandbox.js";
import { forged, MiB, overLimit } from "./support.js";

/** Pairs that come to exactly this length as JSON. */
function pairsOf(length) {
  const pairs = Object.fromEntries([..."abcdefghijklmno"].map((key) => [key, "€".repeat(65536)]));
  return { ...pairs, z: "x".repeat(length - JSON.stringify({ ...pairs, z: "" }).length) };
}

const levels = (count) => JSON.parse(`${"[".repeat(count)}${"]".repeat(count)}`);

test("metadata at all its limits at once is saved, and travels", async () => {
  const settings = { config: pairsOf(MiB), compat: pairsOf(MiB), exclude: ["x".repeat(4096), "**/a/**/b/**/c"] };
  const { store, ws } = await sandbox({ a: "a" }, settings);
  const given = { name: "n".repeat(255), description: "\0".repeat(65536), labels: pairsOf(MiB) };
  const { id } = await ws.snapshot(given);
  await ws.update({ config: levels(64) });
  const image = await imageOf(store, [id, (await ws.snapshot()).id]);
  const { snapshots } = await importBytes(await otherHost(), image);
  expect(snapshots).toMatchObject([{ ...settings, ...given }, { config: levels(64) }]);
});

test.for([
  ["name", "text", 255, "n".repeat(256)],
  ["description", "text", 65536, "d".repeat(65537)],
  ["labels", "text", 65536, { a: "v".repeat(65537) }],
  ["labels", "json", MiB, pairsOf(MiB + 1)],
])("a snapshot's %s is refused past the limit on %s, by every way in", async ([field, limit, max, value]) => {
  const { store, ws } = await sandbox({ a: "a" });
  const saved = await ws.snapshot();
  const [tar, given] = [await imageOf(store, saved.id, { format: "tar" }), { [field]: value }];
  await overLimit(ws.snapshot(given), limit, max);
  await overLimit(store.snapshots.update(saved.id, given), limit, max);
  await overLimit(importBytes(store, tar, given), limit, max);
  await refusal(
    importBytes(
      store,
      forged(() => [[]], given),
    ),
    "INVALID_IMAGE",
  );
  expect(await store.snapshots.list()).toMatchObject([{ id: saved.id, [field]: saved[field] }]);
});

test.for([
  ["config", "json", MiB, "c".repeat(MiB - 1)],
  ["config", "json-depth", 64, levels(65)],
  ["compat", "json", MiB, pairsOf(MiB + 1)],
  ["name", "text", 255, "n".repeat(256)],
])("a workspace's %s is refused past the limit on %s", async ([field, limit, max, value]) => {
  const { store, ws } = await sandbox();
  await overLimit(store.workspaces.create({ [field]: value }), limit, max);
  await overLimit(ws.update({ [field]: value }), limit, max);
});

test("a config that holds itself is refused", async () => {
  const config = {};
  Object.assign(config, { a: config, b: config });
  await overLimit((await sandbox()).ws.update({ config }), "json-depth", 64);
});

test("a record that no frame could hold is refused, and leaves nothing", async () => {
  const skipped = Array(17).fill({ path: "p".repeat(MiB), area: "files", reason: "socket" });
  const host = await otherHost();
  await overLimit(
    importBytes(
      host,
      forged(() => [[]], { skipped }),
    ),
    "record",
    16 * MiB,
  );
  expect(await host.snapshots.list()).toEqual([]);
});
