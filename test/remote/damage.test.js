import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { contentsOf, otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { refusal } from "../support/sandbox.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

useMinio();

/** A remote with an old snapshot, and an unrelated one, tagged, that has a pack and a run of its own. */
async function published() {
  const site = await newSite();
  const remote = await site.open();
  const old = await author({ old: "old" });
  await remote.push(old.store, old.first.id, { tag: "latest" });
  const earlier = await site.keys();
  const { store, first } = await author({ ...manyFiles(520), big: noise(400_000) });
  await remote.push(store, first.id, { tag: "latest" });
  const [pack, run, record] = (await site.keys()).filter((key) => !earlier.includes(key));
  return { site, remote, store, snapshot: first, old: old.first, keys: { pack, run, record } };
}

/** Changes a document, and gives it the checksum that goes with that. */
async function forge(site, key, change) {
  const bytes = (await site.read(key)).subarray(0, -32);
  const end = 16 + bytes.readUInt32LE(12);
  const value = JSON.parse(bytes.subarray(16, end));
  change(value, bytes);
  const json = Buffer.from(JSON.stringify(value));
  bytes.writeUInt32LE(json.length, 12);
  const content = Buffer.concat([bytes.subarray(0, 16), json, bytes.subarray(end)]);
  await site.write(key, Buffer.concat([content, createHash("sha256").update(content).digest()]));
}

test("damage to a tag's target is an error, never the older snapshot, and a full push mends it", async () => {
  const { site, remote, store, snapshot, keys } = await published();
  const other = await otherHost();
  const before = await contentsOf(other);
  const DAMAGE = {
    flipped: (key) => site.flip(key),
    "cut short": async (key) => site.write(key, (await site.read(key)).subarray(0, 100)),
    deleted: (key) => site.remove(key),
  };
  for (const key of [...Object.values(keys), "tags/latest"]) {
    const sound = await site.read(key);
    for (const [how, damage] of Object.entries(DAMAGE)) {
      if (key === "tags/latest" && how === "deleted") continue;
      await damage(key);
      const error = await refusal(remote.pull(other, "latest"), "CORRUPT_DATA");
      expect(error.message, `${key} ${how}`).toContain(`The remote ${site.url} is damaged`);
      const { problems } = await remote.verify({ full: how === "flipped" });
      expect(
        problems.map((problem) => problem.snapshot),
        `${key} ${how}`,
      ).toContain(key === "tags/latest" ? null : snapshot.id);
      await site.write(key, sound);
    }
  }
  expect(await contentsOf(other)).toEqual(before);
  for (const key of [...Object.values(keys), "tags/latest"]) await site.flip(key);
  await remote.push(store, snapshot.id, { tag: "latest", full: true });
  expect(await remote.verify({ full: true })).toEqual({ ok: true, problems: [] });
});

test("a damaged chunk is named by its path, and the other files stay readable", async () => {
  const { site, remote, snapshot, keys } = await published();
  const pack = await site.read(keys.pack);
  await site.flip(keys.pack, pack.indexOf(noise(400_000).subarray(300_000, 300_032)));
  const view = await remote.view("latest");
  expect((await refusal(view.readFile("big"), "CORRUPT_DATA")).details).toMatchObject({
    path: "big",
    remote: site.url,
  });
  expect(String(await view.readFile("d1/f1.txt"))).toBe("file 1\n");
  expect((await remote.verify()).ok).toBe(true);
  const { problems } = await remote.verify({ full: true, snapshots: ["latest"] });
  expect(problems).toMatchObject([{ snapshot: snapshot.id, area: "files", path: "big" }]);
});

test.for([0, 1])("of two copies, gc keeps the sound one when copy %i is damaged", async (which) => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first } = await author({ big: noise(400_000) });
  for (const full of [false, true]) await remote.push(store, first.id, { full });
  await site.flip((await site.keys("packs/"))[which]);
  await remote.gc({ grace: 0, thorough: true });
  expect(await site.size("packs/")).toBeLessThan(410_000);
  await site.expectWhole(first);
});

test("gc writes a lost index and roster anew", async () => {
  const { site, remote, snapshot } = await published();
  await remote.gc();
  for (const key of await site.keys("runs/")) await site.remove(key);
  await refusal(remote.view("latest"), "CORRUPT_DATA");
  await remote.gc({ grace: 0 });
  await site.expectWhole(snapshot);
});

test("gc deletes nothing while it cannot tell what a snapshot needs, and that one can be removed", async () => {
  const { site, remote, old } = await published();
  await site.flip(`snapshots/${old.id}`);
  const keys = await site.keys();
  expect((await refusal(remote.gc({ grace: 0 }), "CORRUPT_DATA")).details.snapshot).toBe(old.id);
  expect(await site.keys()).toEqual(keys);
  await remote.remove(old.id);
  expect((await remote.gc({ grace: 0 })).packsDeleted).toBe(1);
});

test("a forged record is refused, whatever its checksum says", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first, save } = await author({ a: "a" });
  const second = await save({ a: "b" });
  for (const { id } of [first, second]) await remote.push(store, id);
  const key = `snapshots/${first.id}`;
  const sound = await site.read(key);
  const other = await otherHost();
  const FORGERIES = [
    ["CORRUPT_DATA", (record) => Object.assign(record.snapshot, { trusted: true })],
    ["CORRUPT_DATA", (record) => Object.assign(record.snapshot, { id: second.id })],
    ["CORRUPT_DATA", (record) => Object.assign(record.snapshot, { digest: second.digest })],
    ["CORRUPT_DATA", (record) => record.runs.push({ name: "../../elsewhere", entries: 1 })],
    ["CORRUPT_DATA", (record) => record.runs.push({ name: first.id, entries: 2 ** 40 })],
    ["CORRUPT_DATA", (record) => record.snapshot.ancestors.push(first.id)],
    ["CORRUPT_DATA", (record) => Object.assign(record, { epoch: 5 })],
    ["UNSUPPORTED", (_, header) => header.writeUInt16LE(3, 8)],
  ];
  for (const [code, change] of FORGERIES) {
    await forge(site, key, change);
    await refusal(remote.pull(other, first.id), code);
    await site.write(key, sound);
  }
  await forge(site, key, (record) => record.snapshot.ancestors.push(second.id));
  await refusal(remote.snapshots.resolve(second.id, "a"), "CORRUPT_DATA");
  await site.write(key, Buffer.alloc(17 * 1024 * 1024));
  await refusal(remote.pull(other, first.id), "CORRUPT_DATA");
  await remote.push(store, first.id);
  await site.expectWhole(first);
});

test("a remote that has lost its state is damaged, not empty", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first } = await author({ a: "a" });
  await remote.push(store, first.id);
  await site.remove("varve-remote");
  await refusal(remote.list(), "CORRUPT_DATA");
  await refusal(remote.push(store, first.id), "CORRUPT_DATA");
});

test("verify passes neither an empty prefix nor a pack whose own index is damaged", async () => {
  const site = await newSite();
  const remote = await site.open();
  expect((await refusal(remote.verify(), "INVALID_ARGUMENT")).details.reason).toBe("empty");
  const { store, first } = await author({ a: "a" });
  await remote.push(store, first.id);
  const [{ key, size }] = await site.objects("packs/");
  await site.flip(key, size - 60);
  expect((await remote.verify({ full: true })).problems).toMatchObject([{ snapshot: first.id }]);
});
