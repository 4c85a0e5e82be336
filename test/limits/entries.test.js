import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, openImage, VarveError } from "varve";
import { expect, test } from "vitest";
import { applyLayer } from "../../src/layers/apply.js";
import { EMPTY_TREE, PLAIN_DIRECTORY } from "../../src/layers/entry.js";
import { Layer } from "../../src/layers/layer.js";
import { member, tarOf } from "../archive/support.js";
import { Forge, frameOf, imageOf as imageWith, packOf } from "../format/second-implementation.js";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { collect, refusal, scratch } from "../support/sandbox.js";
import { forged, MiB, nested, overLimit } from "./support.js";

const xattrsOf = (count, nameBytes, valueBytes) =>
  Array.from({ length: count }, (_, i) => [`user.${100 + i}`.padEnd(nameBytes, "n"), "v".repeat(valueBytes)]);
const secondsOf = (seconds) => BigInt(seconds) * 10n ** 9n;

test.for(["varve", "tar", "oci"])("entries at all their limits go through a %s export and back", async (format) => {
  const extreme = { name: "n".repeat(1024), uid: 2 ** 32 - 1, mtimeNs: secondsOf(1 - 2 ** 52) };
  const image = forged((forge) => [
    [
      { ...extreme, name: "a", size: 0, xattrs: xattrsOf(256, 255, 4096 - 255) },
      { ...extreme, name: "b", size: 0, xattrs: xattrsOf(1, 8, 65536), mtimeNs: secondsOf(2 ** 52) - 1n },
      { ...extreme, type: "symlink", mode: 0o777, target: "t".repeat(4095) },
      ...nested(forge, 20, "z".repeat(1024), []),
    ],
  ]);
  const store = await otherHost();
  const [{ id, digest }] = (await importBytes(store, image)).snapshots;
  const { snapshots } = await importBytes(await otherHost(), await imageOf(store, id, { format }));
  expect(snapshots[0].digest).toBe(digest);
});

test("a tar may have the longest path that an image may", async () => {
  const path = `${"d".repeat(1024)}/`.repeat(2047) + "f".repeat(1024);
  const tar = tarOf(member("f", "", { pax: { path } }));
  // It is stopped by the caller's own limit, and so has passed those on paths.
  await overLimit(importBytes(await otherHost(), tar, { maxEntries: 5 }), "entries", 5);
});

test.for([
  ["a name", 255, xattrsOf(1, 256, 0)],
  ["a value", 65536, xattrsOf(1, 8, 65537)],
  ["all names", 65536, xattrsOf(257, 255, 0)],
  ["all names and values", MiB, xattrsOf(16, 8, 65536)],
])("xattrs past the limit on %s are neither read nor written", async ([, max, xattrs]) => {
  const store = await otherHost();
  await refusal(
    importBytes(
      store,
      forged(() => [[{ name: "f", size: 0, xattrs }]]),
    ),
    "INVALID_IMAGE",
  );
  const pax = Object.fromEntries(xattrs.map(([name, value]) => [`SCHILY.xattr.${name}`, value]));
  expect((await overLimit(importBytes(store, tarOf(member("f", "", { pax }))), "xattr", max)).path).toBe("f");
  expect((await overLimit(written("d/f", { xattrs }), "xattr", max)).path).toBe("d/f");
});

/** Saves an entry as a capture would, from a filesystem that allows more than any at hand. */
async function written(path, fields) {
  const layer = new Layer();
  layer.set(path, { ...PLAIN_DIRECTORY, type: "fifo", name: path.split("/").at(-1), link: "", ...fields });
  // This copy of the code has an error class of its own.
  return applyLayer({ put: async () => "h".repeat(32) }, EMPTY_TREE, layer).catch(({ code, message, details }) => {
    throw new VarveError(code, message, details);
  });
}

test("a name, a target or a time that would not be read is not written", async () => {
  await overLimit(written(`d/${"n".repeat(1025)}`), "name", 1024);
  await overLimit(written("l", { type: "symlink", target: "t".repeat(4096) }), "target", 4095);
  await overLimit(written("f", { mtime: -(2 ** 52) }), "number", Number.MAX_SAFE_INTEGER);
});

test("a time that no tar could bring back is refused in an image", async () => {
  const image = forged(() => [[{ name: "f", size: 0, mtimeNs: secondsOf(-(2 ** 52)) }]]);
  await refusal(importBytes(await otherHost(), image), "INVALID_IMAGE");
});

test("a name that this filesystem cannot hold fails a fork by name, and leaves no workspace", async () => {
  const [store, name, root] = [await otherHost(), "n".repeat(256), scratch()];
  await importBytes(
    store,
    forged(() => [[{ name, size: 0 }]]),
  );
  const { details } = await refusal(store.workspaces.create({ from: "s0", path: join(root, "fork") }), "IO");
  expect(details).toEqual({ errno: "ENAMETOOLONG", path: name });
  expect([await store.workspaces.list(), fs.readdirSync(root)]).toEqual([[], []]);
});

test("a walk of an image that is only opened stops at the limit on depth", async () => {
  const path = join(scratch(), "image");
  fs.writeFileSync(
    path,
    forged((forge) => [nested(forge, 2049, "d", [])]),
  );
  const image = await openImage(path);
  const view = await image.snapshots.view("s0");
  await overLimit(collect(view.walk()), "depth", 2048);
  await overLimit(view.stat("d/".repeat(2049)), "depth", 2048);
  await overLimit(image.verify(), "depth", 2048);
  await image.close();
});

test("a frame that would make each of its pages cost many MiB is refused", async () => {
  const imageWithChunkOf = (length) => {
    const forge = new Forge();
    const content = forge.content("", [{ length, bytes: Buffer.alloc(length, 1) }]);
    const snapshots = [forge.snapshot(forge.directory([{ name: "f", ...content }]))];
    const frame = frameOf([...forge.objects.values()], { compress: true });
    return imageWith(Buffer.from(JSON.stringify({ snapshots, base: null })), packOf([frame]));
  };
  const store = await otherHost();
  await refusal(importBytes(store, imageWithChunkOf(2 * MiB)), "INVALID_IMAGE");
  expect((await importBytes(store, imageWithChunkOf(2 * MiB - 100))).added).toHaveLength(1);
});

test("an OCI export refuses a deletion whose whiteout would have too long a name", async () => {
  const store = await otherHost();
  await importBytes(
    store,
    forged(() => [[{ name: "n".repeat(1021), size: 0 }], []]),
  );
  await overLimit(exportImage(store, "s1", join(scratch(), "oci"), { format: "oci" }), "name", 1020);
});

test("a file that no buffer holds is refused whole, and read in part", async () => {
  const store = await otherHost();
  await importBytes(
    store,
    forged((forge) => [[{ name: "f", ...forge.content("", [{ length: 2 ** 31 + 1 }]) }]]),
  );
  const view = await store.snapshots.view("s0");
  await overLimit(view.readFile("f"), "read-file", 2 ** 31);
  expect(await view.readFile("f", { start: 2 ** 31 })).toEqual(Buffer.alloc(1));
  await view.close();
});
