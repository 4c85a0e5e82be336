import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { noise } from "../support/bytes.js";
import { needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";
import {
  directory,
  hardLink,
  imported,
  MIB,
  member,
  newStore,
  paxHeader,
  refused,
  run,
  symlink,
  tarOf,
} from "./support.js";

const SOUND = tarOf(member("a", noise(700, 1)), member("b", "b", { pax: { mtime: "1.5" } }), directory("c"));

function packedBy(program, bytes, ...flags) {
  const root = scratch();
  write(root, { bytes });
  return run("sh", "-c", '"$@" -c < "$0"', join(root, "bytes"), program, ...flags);
}

function flipped(bytes, offset) {
  const copy = Buffer.from(bytes);
  copy[offset] ^= 4;
  return copy;
}

test("a tar that is cut short is refused, unless it ends after a whole member", async () => {
  const store = await newStore();
  const ends = [1536, 3584, 4096, 4608];
  for (let length = 0; length < SOUND.length; length += 64)
    if (!ends.includes(length)) await refused(store, SOUND.subarray(0, length), "INVALID_IMAGE");
  await refused(store, SOUND.subarray(0, -1), "INVALID_IMAGE");
  await refused(store, tarOf(member("a"), paxHeader({ path: "lost" })), "INVALID_IMAGE");
});

test.for(["gzip", "zstd", "xz"])(
  "%s data that is cut, altered or followed by rubbish is refused",
  async (format, context) => {
    needsPrograms(context, format);
    const store = await newStore();
    const packed = packedBy(format, SOUND);
    for (const back of [1, 2, 4, 5, 8, 400]) {
      await refused(store, packed.subarray(0, -back), "INVALID_IMAGE");
      await refused(store, flipped(packed, packed.length - back), "INVALID_IMAGE");
    }
    await refused(store, Buffer.concat([packed, Buffer.from("rubbish")]), "INVALID_IMAGE");
    expect(Object.keys((await imported(store, packed)).files)).toEqual(["a", "b", "c"]);
  },
);

test("an altered or blanked header is refused, and so is a second archive after the first", async () => {
  const store = await newStore();
  for (const offset of [0, 130, 1536, 1536 + 150]) {
    expect((await refused(store, flipped(SOUND, offset), "INVALID_IMAGE")).message).toMatch(/checksum/);
  }
  await refused(store, Buffer.from(SOUND).fill(0, 1536, 2048), "INVALID_IMAGE");
  await refused(store, Buffer.concat([SOUND, SOUND]), "INVALID_IMAGE");
});

test("a failure after much was stored leaves no pack", async () => {
  const tar = tarOf(member("big", noise(24 * MIB, 1)));
  await refused(await newStore(), tar.subarray(0, 23 * MIB), "INVALID_IMAGE");
  await refused(await newStore({ quotaBytes: 5 * MIB }), tar, "QUOTA_EXCEEDED");
});

test.for([
  ["climbs out", "../evil", [member("../evil")]],
  ["climbs out from inside", "a/../../evil", [member("x", "", { pax: { path: "a/../../evil" } })]],
  ["lies below a symlink", "link/evil", [directory("real"), symlink("link", "real"), member("link/evil")]],
  ["lies below a file", "file/a/evil", [member("file"), member("file/a/evil")]],
  ["links out", "evil", [hardLink("evil", "../secret")]],
  ["links through a symlink", "evil", [member("d/f"), symlink("s", "d"), hardLink("evil", "s/f")]],
  ["links to nothing", "evil", [hardLink("evil", "later"), member("later")]],
  ["links to a directory", "evil", [directory("d"), hardLink("evil", "d")]],
  ["replaces the root", ".", [symlink(".", "elsewhere")]],
  ["has a NUL in its name", "a\0b", [member("x", "", { pax: { path: "a\0b" } })]],
  ["has no target", "evil", [symlink("evil", "")]],
  ["has too large an owner", "evil", [member("evil", "", { pax: { uid: "4294967296" } })]],
  ["has too late a time", "evil", [member("evil", "", { pax: { mtime: "9007199254740992" } })]],
  ["has a negative size", "evil", [member("evil", "", { pax: { size: "-1" } })]],
  ["has a size that is no number", "evil", [member("evil", "", { size: "12x" })]],
  ["has an xattr without a name", "evil", [member("evil", "", { pax: { "SCHILY.xattr.": "x" } })]],
])("a member that %s is refused by name", async ([, path, members]) => {
  expect((await refused(await newStore(), tarOf(...members), "INVALID_IMAGE")).details.path).toBe(path);
});

test.for(["5 a=b\n", "7 a=b\n", "6 ab\n\n", "x a=b\n", "0 a=b\n"])(
  "the pax record %j is refused",
  async (record) => {
    await refused(await newStore(), tarOf(member("pax", record, { flag: "x" }), member("a")), "INVALID_IMAGE");
  },
);

test.for([
  ["overlaps itself", "0,4,2,4", 9],
  ["goes past the end", "0,4,8,4", 9],
  ["has more than the member", "0,4,5,5", 20],
  ["has an offset without a length", "0,8,9", 20],
  ["is not numbers", "0,x", 20],
])("a map of holes that %s is refused by name", async ([, map, size]) => {
  const pax = { "GNU.sparse.name": "holey", "GNU.sparse.size": String(size), "GNU.sparse.map": map };
  const error = await refused(await newStore(), tarOf(member("made-up", "12345678", { pax })), "INVALID_IMAGE");
  expect(error.details.path).toBe("holey");
});

test("without the program that unpacks it, a tar is refused with that program's name", async (context) => {
  needsPrograms(context, "xz");
  const [store, packed] = [await newStore(), packedBy("xz", SOUND)];
  vi.stubEnv("PATH", scratch());
  const error = await refused(store, packed, "UNSUPPORTED").finally(() => vi.unstubAllEnvs());
  expect(error.details.format).toBe("xz");
});

test.for([
  ["continues another volume", { flag: "M" }],
  ["is of an unknown type", { flag: "Q" }],
  ["is a link with data", { flag: "1", link: "a", size: 512 }],
  [
    "has an ACL by name",
    { pax: { "SCHILY.acl.access": "user::rw-,user:joe:r--,group::r--,mask::r--,other::---" } },
  ],
])("a member that %s is unsupported", async ([, fields]) => {
  const tar = tarOf(member("a"), member("odd", "", fields));
  expect((await refused(await newStore(), tar, "UNSUPPORTED")).details.path).toBe("odd");
});

test("foreign bytes are refused as such", async () => {
  const store = await newStore();
  for (const input of [Buffer.from("hello"), noise(5000, 1), gzipSync(noise(5000, 1)), scratch()]) {
    expect((await refused(store, input, "INVALID_IMAGE")).details.reason).toBe("foreign");
  }
});

test.for([
  ["depth", member("x", "", { pax: { path: "d/".repeat(2049) } })],
  ["name", member("x", "", { pax: { path: "n".repeat(1025) } })],
  ["target", member("x", "", { flag: "2", pax: { linkpath: "t".repeat(4096) } })],
  ["xattr", member("x", "", { pax: { "SCHILY.xattr.user.big": "v".repeat(65537) } })],
  ["header", member("x", "", { flag: "x", size: 2 ** 32 })],
  ["bytes", member("x", "", { pax: { size: String(2 ** 50) } })],
])("the limit on %s refuses at the header", async ([limit, bytes]) => {
  expect((await refused(await newStore(), tarOf(bytes), "LIMIT_EXCEEDED")).details.limit).toBe(limit);
});

test("what is just inside the limits is stored, and passes verify", async () => {
  const store = await newStore();
  const pax = { path: `${"d/".repeat(2047)}${"n".repeat(1024)}`, "SCHILY.xattr.user.big": "v".repeat(65536) };
  const tar = tarOf(directory("./"), member("x", "12345", { pax }));
  expect((await imported(store, tar, { maxEntries: 2048, maxBytes: 5 })).top.stats.entries).toBe(2048);
  expect(await store.verify()).toMatchObject({ ok: true });
  await refused(store, tar, "LIMIT_EXCEEDED", { maxEntries: 2047 });
  await refused(store, tarOf(member("a", "12345"), hardLink("b", "a")), "LIMIT_EXCEEDED", { maxBytes: 9 });
});

test("an archive that never ends is stopped by a limit", async () => {
  const store = await newStore();
  async function* endless(bytes, first = bytes) {
    yield first;
    for (;;) yield bytes;
  }
  const limitOf = async (input, options) => (await refused(store, input, "LIMIT_EXCEEDED", options)).details.limit;
  expect(await limitOf(endless(member("same")), { maxEntries: 100 })).toBe("entries");
  expect(await limitOf(endless(gzipSync(member("same", "x".repeat(MIB)))), { maxBytes: 5 * MIB })).toBe("bytes");
  expect(await limitOf(endless(paxHeader({ comment: "x".repeat(9000) })))).toBe("header");
  const heavy = member("a", "", { pax: { "SCHILY.xattr.user.big": "v".repeat(65536) } });
  expect(await limitOf(endless(hardLink("b", "a"), heavy))).toBe("metadata");
  await refused(store, endless(Buffer.alloc(MIB), SOUND), "INVALID_IMAGE");
});

test("directories that are only implied count toward the limit on metadata", async () => {
  const names = `${"n".repeat(1000)}/`.repeat(500);
  const tar = tarOf(
    ...[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map((i) => member("x", "", { pax: { path: `${i}/${names}` } })),
  );
  expect((await refused(await newStore(), tar, "LIMIT_EXCEEDED")).details.limit).toBe("metadata");
});

test("a zstd window that would take too much memory is refused", async (context) => {
  needsPrograms(context, "zstd");
  expect(
    (await refused(await newStore(), packedBy("zstd", SOUND, "--long=28"), "LIMIT_EXCEEDED")).details.limit,
  ).toBe("window");
});

test("a cancelled import does not wait for a sender that has stalled", async () => {
  const control = new AbortController();
  async function* stalling() {
    yield gzipSync(member("big", noise(MIB, 1)));
    setImmediate(() => control.abort());
    await new Promise(() => {});
  }
  await refused(await newStore(), stalling(), "ABORTED", { signal: control.signal });
});

test("options for another format, and a missing parent, are refused", async () => {
  const store = await newStore();
  await refused(store, SOUND, "INVALID_ARGUMENT", { tag: "latest" });
  await refused(store, SOUND, "SNAPSHOT_NOT_FOUND", { parent: "nobody" });
});
