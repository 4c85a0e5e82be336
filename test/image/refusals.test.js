import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough, Writable } from "node:stream";
import { exportImage, importImage, openImage } from "varve";
import { describe, expect, test } from "vitest";
import { EMPTY, Forge, sha256 } from "../format/second-implementation.js";
import { noise } from "../support/bytes.js";
import { mountTmpfs } from "../support/mounts.js";
import { collect, refusal, sandbox, scratch, write } from "../support/sandbox.js";
import { contentsOf, imageOf, importBytes, otherHost } from "./hosts.js";

async function expectRefused(image, code, options) {
  const host = await otherHost();
  const before = await contentsOf(host);
  const error = await refusal(importBytes(host, image, options), code);
  expect(await contentsOf(host)).toEqual(before);
  return error;
}

test("an image that is cut at any offset, or has any byte flipped or added, is refused", async () => {
  const { store, ws } = await sandbox({ "d/text": "some text ".repeat(30), raw: noise(40) });
  write(ws.statePath, { memory: "state" });
  const image = await imageOf(store, (await ws.snapshot()).id);
  const host = await otherHost({ threads: 0 });
  const before = await contentsOf(host);
  const damaged = [...image.keys()].flatMap((at) => [
    image.subarray(0, at),
    image.with(at, image[at] ^ (1 << (at % 8))),
  ]);
  for (const bytes of [...damaged, Buffer.concat([image, Buffer.alloc(1)])]) {
    const error = await importBytes(host, bytes).catch((thrown) => thrown);
    expect(["INVALID_IMAGE", "UNSUPPORTED"], error.message).toContain(error.code);
  }
  expect(await contentsOf(host)).toEqual(before);
  expect((await importBytes(host, image)).added).toHaveLength(1);
});

test("a large image that is damaged near its end leaves nothing behind", async () => {
  const { store, ws } = await sandbox({ big: noise(40_000_000) });
  const image = await imageOf(store, (await ws.snapshot()).id);
  image[39_000_000] ^= 1;
  await expectRefused(image, "INVALID_IMAGE");
});

test.for([
  ["an empty file", Buffer.alloc(0)],
  ["text", Buffer.from("hello, this is no image\n".repeat(100))],
  ["noise", noise(5000)],
])("%s is refused as foreign", async ([, bytes]) => {
  await expectRefused(bytes, "INVALID_IMAGE");
  const file = join(scratch(), "file");
  fs.writeFileSync(file, bytes);
  expect((await refusal(openImage(file), "INVALID_IMAGE")).details.reason).toBe("foreign");
});

test.for([{ version: 3 }, { packVersion: 2 }, { cipher: 1 }])(
  "a newer image is refused by name: %o",
  async (newer) => {
    const forge = new Forge();
    const error = await expectRefused(forge.image([forge.snapshot(EMPTY)], newer), "UNSUPPORTED");
    expect(error.message).toMatch(/(version [23]|encrypted).*Upgrade varve/);
  },
);

test("the same id with another digest is refused", async () => {
  const host = await otherHost();
  const forge = new Forge();
  await importBytes(host, forge.image([forge.snapshot(EMPTY)]));
  const before = await contentsOf(host);
  const other = forge.snapshot(forge.directory([{ name: "f", ...forge.content("other") }]));
  expect((await refusal(importBytes(host, forge.image([other])), "INVALID_IMAGE")).details.reason).toBe(
    "id-conflict",
  );
  expect(await contentsOf(host)).toEqual(before);
});

describe("a forged image with valid checksums", () => {
  const file = (forge, name, more) => ({ name, ...forge.content("data"), ...more });
  const inDirectory = (name, tree) => ({ name, type: "directory", mode: 0o755, tree });
  const numbered = (forge, from, to) =>
    Array.from({ length: to - from }, (_, i) => file(forge, `f${1000 + from + i}`));

  test.for([
    ["a name that climbs out", (f) => [inDirectory("..", f.directory([file(f, "x")]))], /name that no directory/],
    ["a name with a slash", (f) => [file(f, "link/x")], /name that no directory/],
    ["a name over the limit", (f) => [file(f, "n".repeat(1025))], /out of range/],
    [
      "a symlink and a directory of one name",
      () => [{ name: "d", type: "symlink", mode: 0o777, target: "/" }, inDirectory("d", EMPTY)],
      /out of order/,
    ],
    [
      "a name that comes again pages later",
      (f) => [...numbered(f, 0, 256), ...numbered(f, 0, 300)],
      /out of order/,
    ],
    ["a hard link that climbs out", (f) => [file(f, "x", { link: "../outside" })], /hard link is malformed/],
    ["a symlink with a mode", () => [{ name: "l", type: "symlink", mode: 0o644, target: "x" }], /symlink's mode/],
    ["an empty object", (f) => [file(f, "x", { unused: f.put(Buffer.alloc(0)) })], /object is empty/],
    [
      "more objects than its totals explain",
      (f) => [file(f, "x", { unused: Array.from({ length: 2000 }, (_, i) => f.put(Buffer.from(`${i}`))) })],
      /more than its snapshots/,
    ],
    [
      "more bytes than its totals explain",
      (f) => [file(f, "x", { unused: f.put(Buffer.alloc(10_000_000)) })],
      /more than its snapshots/,
    ],
    ["a short run of zeros", (f) => [{ name: "x", ...f.content("", [{ length: 4095 }]) }], /zeros is too short/],
    [
      "a file of tiny chunks",
      (f) => [{ name: "x", ...f.content("", Array(600).fill({ length: 1, bytes: Buffer.from("x") })) }],
      /too many extents/,
    ],
    ["a missing chunk", (f) => [file(f, "x", { hash: sha256("else") })], /object is missing/],
    ["a wrong size", (f) => [file(f, "x", { size: 5 })], /not as long/],
    ["a chunk in place of a list", (f) => [file(f, "x", { listed: true })], /page is malformed|out of range/],
    [
      "a list of another length",
      (f) => [{ name: "x", ...f.content(noise(500_000)), size: 499_999 }],
      /do not add up/,
    ],
    [
      "totals that understate",
      (f) => [inDirectory("d", { ...f.directory(numbered(f, 0, 3)), entries: 1, files: 1 })],
      /totals are wrong/,
    ],
  ])("is refused for %s", async ([, entries, cause]) => {
    const forge = new Forge();
    const snapshot = forge.snapshot(forge.directory(entries(forge)));
    expect((await expectRefused(forge.image([snapshot]), "INVALID_IMAGE")).message).toMatch(cause);
  });

  test.for([
    ["a wrong digest", [{ digest: `sha256:${"0".repeat(64)}` }]],
    ["an id that is a path", [{ id: "../../x" }]],
    ["a field of the wrong type", [{ labels: { a: 1 } }]],
    ["a missing field", [{ exclude: undefined }]],
    ["trust of its own", [{ trusted: true }]],
    ["a time that no date holds", [{ createdAt: 9e15 }]],
    ["no snapshot", []],
    ["one snapshot twice", [{}, {}]],
    ["its own ancestor", [{ ancestors: ["f".repeat(32)] }]],
    ["a cycle", [{ ancestors: ["e".repeat(32)] }, { id: "e".repeat(32), ancestors: ["f".repeat(32)] }]],
  ])("is refused for a manifest with %s", async ([, snapshots]) => {
    const forge = new Forge();
    await expectRefused(forge.image(snapshots.map((fields) => forge.snapshot(EMPTY, fields))), "INVALID_IMAGE");
  });

  test("cannot claim the store's own data without bringing it", async () => {
    const { store, ws } = await sandbox({ secret: "data" });
    await ws.snapshot();
    const forge = new Forge();
    const snapshot = forge.snapshot(forge.directory([{ name: "x", size: 4, hash: sha256("data") }]));
    await refusal(importBytes(store, forge.image([snapshot])), "INVALID_IMAGE");
  });

  /** Ten names at each level for one directory. */
  function bomb(forge, levels, totals = {}) {
    let tree = forge.directory([file(forge, "x")]);
    for (let i = 0; i < levels; i++) {
      tree = { ...forge.directory([..."0123456789"].map((name) => inDirectory(name, tree))), ...totals };
    }
    return forge.image([forge.snapshot(tree)]);
  }

  test("whose shared pages expand enormously is refused, whether it admits that or not", async () => {
    const honest = bomb(new Forge(), 12);
    expect(honest.length).toBeLessThan(16 * 1024);
    expect((await expectRefused(honest, "LIMIT_EXCEEDED")).details.limit).toBe("entries");

    const lying = bomb(new Forge(), 12, { entries: 10, files: 1, bytes: 4 });
    await expectRefused(lying, "INVALID_IMAGE");
    const path = join(scratch(), "bomb");
    fs.writeFileSync(path, lying);
    const image = await openImage(path);
    await refusal(collect((await image.snapshots.view("forged")).walk()), "INVALID_IMAGE");
    await image.close();
  });

  test("meets the caller's limits, which can be lowered and raised", async () => {
    expect((await expectRefused(bomb(new Forge(), 2), "LIMIT_EXCEEDED", { maxBytes: 399 })).details.limit).toBe(
      "bytes",
    );
    await expectRefused(bomb(new Forge(), 2), "LIMIT_EXCEEDED", { maxEntries: 209 });
    const { snapshots } = await importBytes(await otherHost(), bomb(new Forge(), 9), { maxEntries: 3e9 });
    expect(snapshots[0].stats.files).toBe(1e9);
  });

  test("is refused past the limit on depth, and not before", async () => {
    const nested = (depth) => {
      const forge = new Forge();
      let tree = forge.directory([file(forge, "x")]);
      for (let i = 0; i < depth; i++) tree = forge.directory([inDirectory("d", tree)]);
      return forge.image([forge.snapshot(tree)]);
    };
    expect((await expectRefused(nested(2048), "LIMIT_EXCEEDED")).details.limit).toBe("depth");
    expect((await importBytes(await otherHost(), nested(2047))).added).toHaveLength(1);
  });
});

describe("an export that does not finish", () => {
  async function prepared() {
    const { store, ws } = await sandbox({ big: noise(30_000_000) });
    await ws.snapshot({ name: "a" });
    return { store, out: scratch() };
  }

  test("leaves no file when it is cancelled, and keeps the one that was there", async () => {
    const { store, out } = await prepared();
    write(out, { image: "earlier" });
    const controller = new AbortController();
    const options = { force: true, signal: controller.signal, onProgress: () => controller.abort() };
    await refusal(exportImage(store, "a", join(out, "image"), options), "ABORTED");
    expect([fs.readdirSync(out), fs.readFileSync(join(out, "image"), "utf8")]).toEqual([["image"], "earlier"]);
    expect(fs.readdirSync(join(store.path, "leases"))).toEqual([]);
  });

  test("leaves no file when stored data is damaged, and names the path", async () => {
    const { store, out } = await prepared();
    const [pack] = fs.readdirSync(join(store.path, "packs")).sort();
    const descriptor = fs.openSync(join(store.path, "packs", pack), "r+");
    fs.writeSync(descriptor, "damage", 1_000_000);
    fs.closeSync(descriptor);
    expect((await refusal(exportImage(store, "a", join(out, "image")), "CORRUPT_DATA")).details.path).toBe("big");
    expect(fs.readdirSync(out)).toEqual([]);
    expect((await store.verify()).ok).toBe(true);
    expect((await store.verify({ full: true })).problems).toMatchObject([{ area: "files", path: "big" }]);
  });

  test("leaves no file on a full disk", async (context) => {
    const { store } = await prepared();
    const out = mountTmpfs(context, { size: "4m" });
    expect((await refusal(exportImage(store, "a", join(out, "image")), "IO")).details.errno).toBe("ENOSPC");
    expect(fs.readdirSync(out)).toEqual([]);
  });

  test("reports a stream that fails, and destroys one that it cannot serve", async () => {
    const { store } = await prepared();
    const broken = new Writable({ write: (_chunk, _encoding, done) => done(new Error("the line dropped")) });
    expect((await refusal(exportImage(store, "a", broken), "IO")).message).toContain("the line dropped");
    const waiting = new PassThrough();
    await refusal(exportImage(store, "unknown", waiting), "SNAPSHOT_NOT_FOUND");
    expect(waiting.destroyed).toBe(true);
  });
});

test("an import whose sender stalls can be cancelled, and one whose sender fails says so", async () => {
  const { store, ws } = await sandbox({ big: noise(30_000_000) });
  const image = await imageOf(store, (await ws.snapshot()).id);
  const host = await otherHost();
  const before = await contentsOf(host);
  const controller = new AbortController();
  async function* sender(then) {
    yield image.subarray(0, 25_000_000);
    await then();
  }
  const stall = () => new Promise(() => setImmediate(() => controller.abort()));
  await refusal(importImage(host, sender(stall), { signal: controller.signal }), "ABORTED");
  await refusal(
    importImage(
      host,
      sender(() => Promise.reject(new Error("reset"))),
    ),
    "IO",
  );
  expect(await contentsOf(host)).toEqual(before);
});

test("bad arguments are refused before anything is written", async () => {
  const { root, store, ws } = await sandbox({ a: "a" });
  await ws.snapshot({ name: "a" });
  const to = join(root, "image");
  await refusal(exportImage(store, [], to), "INVALID_ARGUMENT");
  await refusal(exportImage({}, "a", to), "INVALID_ARGUMENT");
  await refusal(exportImage(store, "a", root), "INVALID_ARGUMENT");
  await refusal(exportImage(store, "a", to, { format: "rar" }), "INVALID_ARGUMENT");
  await refusal(exportImage(store, "a", to, { squash: true }), "INVALID_ARGUMENT");
  await refusal(exportImage(store, "a", to, { since: "unknown" }), "SNAPSHOT_NOT_FOUND");
  const homeless = await refusal(exportImage(store, "a", join(root, "missing/image")), "IO");
  expect(homeless.details.path).toBe(join(root, "missing"));
  await refusal(importImage(store, to), "IO");
  await refusal(importBytes(store, await imageOf(store, "a"), { name: "renamed" }), "INVALID_ARGUMENT");
  await refusal(importBytes(store, "text"), "INVALID_ARGUMENT");
  expect(fs.readdirSync(root).sort()).toEqual(["main", "store"]);
});
