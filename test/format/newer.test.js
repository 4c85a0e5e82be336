/** Every format carries a version, or lies within one that does. A newer one is refused by name, and left as it is. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { importImage, openImage, openStore } from "varve";
import { describe, expect, test } from "vitest";
import { useMinio } from "../remote/support.js";
import { readDisk } from "../support/disk.js";
import { open, refusal, scratch } from "../support/sandbox.js";
import { fixturesOf } from "./fixtures.js";
import { join as concat, imageOf, sha256 } from "./second-implementation.js";

const { fixture, ID, unpack, uploadedRemote } = fixturesOf("1");

const NEWER = 99;

async function expectNewer(promise) {
  const { message, details } = await refusal(promise, "UNSUPPORTED");
  expect(details).toMatchObject({ reason: "newer-format", found: NEWER });
  expect(message).toContain(`format version ${NEWER}`);
}

/** With the version that follows its magic raised. */
const raised = (bytes) => Buffer.from(bytes).fill(NEWER, 8, 9);

test.each([
  ["marker", (path) => writeFileSync(join(path, "varve.json"), `{"format":"varve-store","version":${NEWER}}`)],
  ["catalog", (path) => new Database(join(path, "catalog.db")).exec(`PRAGMA user_version = ${NEWER}`).close()],
])("a store with a newer %s", async (_part, raise) => {
  const path = unpack("store");
  raise(path);
  const before = [readDisk(join(path, "packs")), readFileSync(join(path, "catalog.db"))];
  for (const readOnly of [false, true]) await expectNewer(openStore(path, { readOnly }));
  expect([readDisk(join(path, "packs")), readFileSync(join(path, "catalog.db"))]).toEqual(before);
});

function withNewerRoots(manifest) {
  const parsed = JSON.parse(manifest);
  const roots = Buffer.from(parsed.snapshots[0].roots, "hex").fill(NEWER, 1, 2);
  Object.assign(parsed.snapshots[0], {
    roots: roots.toString("hex"),
    digest: `sha256:${sha256(roots).toString("hex")}`,
  });
  return Buffer.from(JSON.stringify(parsed));
}

test.each([
  ["header", (manifest, pack) => imageOf(manifest, pack, NEWER)],
  ["pack", (manifest, pack) => imageOf(manifest, raised(pack))],
  ["tree", (manifest, pack) => imageOf(withNewerRoots(manifest), pack)],
])("an image with a newer %s", async (_part, rebuild) => {
  const [image, root] = [readFileSync(fixture("whole.varve")), scratch()];
  const packAt = 48 + image.readUInt32LE(12);
  writeFileSync(join(root, "image"), rebuild(image.subarray(48, packAt), image.subarray(packAt, -32)));
  const store = await open(join(root, "store"));
  await expectNewer(openImage(join(root, "image")));
  await expectNewer(importImage(store, join(root, "image")));
  expect(await store.snapshots.list()).toEqual([]);
});

describe("a remote", () => {
  useMinio();

  async function withNewer(key) {
    const site = await uploadedRemote();
    const content = raised((await site.read(key)).subarray(0, -32));
    await site.write(key, concat(content, sha256(content)));
    const contents = async () =>
      Promise.all(
        (await site.keys())
          .filter((each) => each !== "varve-probe")
          .map(async (each) => [each, sha256(await site.read(each))]),
      );
    return { remote: await site.open(), store: await open(unpack("store")), before: await contents(), contents };
  }

  test("with a newer state is neither read nor changed", async () => {
    const { remote, store, before, contents } = await withNewer("varve-remote");
    await expectNewer(remote.list());
    await expectNewer(remote.view("latest"));
    await expectNewer(remote.pull(store, "latest"));
    await expectNewer(remote.verify());
    await expectNewer(remote.push(store, "imported"));
    await expectNewer(remote.tags.list());
    await expectNewer(remote.tags.get("latest"));
    await expectNewer(remote.tags.set("new", ID.base));
    await expectNewer(remote.tags.remove("latest"));
    await expectNewer(remote.remove(ID.branch));
    await expectNewer(remote.gc({ thorough: true, grace: 0 }));
    expect(await contents()).toEqual(before);
  });

  test("with a newer record does not read it, replace it, or collect what it needs", async () => {
    const { remote, store, before, contents } = await withNewer(`snapshots/${ID.branch}`);
    await expectNewer(remote.pull(store, ID.branch));
    await expectNewer(remote.push(store, ID.branch));
    await expectNewer(remote.gc({ thorough: true, grace: 0 }));
    expect(await contents()).toEqual(before);
  });

  test("with a newer tag does not follow it, or move it", async () => {
    const { remote, store, before, contents } = await withNewer("tags/latest");
    await expectNewer(remote.pull(store, "latest"));
    await expectNewer(remote.tags.set("latest", ID.base));
    await expectNewer(remote.tags.remove("latest"));
    expect(await contents()).toEqual(before);
  });
});
