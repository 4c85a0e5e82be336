import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, openImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { TreeReader } from "../../src/layers/view.ts";
import { NodeCodec } from "../../src/platform/codec.ts";
import { ImageReader } from "../../src/transfer/image/reader.ts";
import { noise } from "../support/bytes.js";
import { readDisk, readView } from "../support/disk.js";
import { mountTmpfs, remount } from "../support/mounts.js";
import { collect, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { imageOf } from "./hosts.js";

async function opened(file) {
  const image = await openImage(file);
  onTestFinished(() => image.close());
  return image;
}

/** An image of `one` and its child `two`, whose store is gone. */
async function prepared(options, directory) {
  const { root, store, ws } = await sandbox({
    "src/a": "a",
    "src/b": "b",
    first: noise(700_000, 1),
    second: noise(700_000, 2),
  });
  const one = await ws.snapshot({ name: "one", labels: { kind: "base" } });
  write(ws.path, { "src/a": "edited", "src/c": "c" });
  const two = await ws.snapshot({ name: "two" });
  const file = join(directory ?? root, "image");
  await exportImage(store, options?.since ? "two" : ["one", "two"], file, options);
  await store.close();
  fs.rmSync(store.path, { recursive: true });
  return { file, one, two, ws };
}

test("an image reads like a store", async () => {
  const { file, one, two, ws } = await prepared();
  const { snapshots, base, verify } = await opened(file);
  expect(base).toBe(null);
  expect((await snapshots.tree()).map(({ name, depth, children }) => [name, depth, children])).toEqual([
    ["one", 0, [two.id]],
    ["two", 1, []],
  ]);
  expect(await snapshots.get(two.id.slice(0, 6))).toMatchObject({
    parent: one.id,
    digest: two.digest,
    stats: two.stats,
  });
  expect((await snapshots.list({ labels: { kind: "base" } })).map(({ id }) => id)).toEqual([one.id]);
  expect(await summary(snapshots.layer("two"))).toEqual(["modified src/a", "added src/c"]);
  expect(await summary(snapshots.diff("two", "one"))).toEqual(["modified src/a", "deleted src/c"]);
  expect((await snapshots.resolve("two", "src/b")).from).toBe(one.id);
  expect(await readView(await snapshots.view("two"))).toEqual(readDisk(ws.path));
  expect(await verify()).toEqual({ ok: true, problems: [] });
  await refusal(snapshots.get("three"), "SNAPSHOT_NOT_FOUND");
});

test("an image is read on read-only media, and not after it is closed", async (context) => {
  const media = mountTmpfs(context);
  const { file } = await prepared({}, media);
  remount(media, "ro");
  const image = await openImage(file);
  const view = await image.snapshots.view("two");
  expect(String(await view.readFile("src/a"))).toBe("edited");
  await image.close();
  await refusal(view.readFile("src/a"), "INVALID_ARGUMENT");
});

test("reading one file touches a small part of a large image", async () => {
  const files = Array.from({ length: 20_000 }, (_, i) => [`d${i % 100}/f${i}`, noise(1000, i)]);
  const { store, ws } = await sandbox(Object.fromEntries(files));
  const bytes = await imageOf(store, (await ws.snapshot({ name: "a" })).id);
  let fetched = 0;
  const read = async (offset, length) => {
    fetched += length;
    return bytes.subarray(offset, offset + length);
  };
  const reader = await ImageReader.open({ size: bytes.length, read }, new NodeCodec());
  const tree = new TreeReader(reader.objects, reader.hold("read", () => reader.find("a")).roots.files);
  expect(Buffer.concat(await collect((await tree.open("d45/f12345")).blocks))).toEqual(noise(1000, 12345));
  expect(bytes.length).toBeGreaterThan(20_000_000);
  expect(fetched).toBeLessThan(1.5 * 2 ** 20);
  expect(await reader.audit(() => {})).toEqual([]);
});

test("damage is named by snapshot and path, and the rest stays readable", async () => {
  const { file, one, two } = await prepared();
  const bytes = fs.readFileSync(file);
  bytes[bytes.indexOf(noise(700_000, 1).subarray(1000, 1032))] ^= 1;
  fs.writeFileSync(file, bytes);

  const image = await opened(file);
  const view = await image.snapshots.view("two");
  expect((await refusal(view.readFile("first"), "INVALID_IMAGE")).details.path).toBe("first");
  expect((await view.readFile("second")).equals(noise(700_000, 2))).toBe(true);
  const { ok, problems } = await image.verify();
  expect([ok, problems.map(({ snapshot, path }) => [snapshot, path])]).toEqual([
    false,
    [
      [one.id, "first"],
      [two.id, "first"],
      [null, null],
    ],
  ]);
});

test("a cut image is refused when it is opened", async () => {
  const { file } = await prepared();
  for (const length of [fs.statSync(file).size - 1, 700_000, 100, 20]) {
    fs.truncateSync(file, length);
    expect((await refusal(openImage(file), "INVALID_IMAGE")).message).toContain("cut short");
  }
});

test("a thin image shows what it holds, and names its base for the rest", async () => {
  const { file, one } = await prepared({ since: "one" });
  const image = await opened(file);
  const view = await image.snapshots.view("two");
  expect(image.base).toEqual({ id: one.id, digest: one.digest });
  expect(String(await view.readFile("src/a"))).toBe("edited");
  expect((await refusal(view.readFile("first"), "UNSUPPORTED")).message).toContain(one.id);
  expect((await image.verify()).ok).toBe(true);
});
