/** What tar programs write beyond plain members, held against what they extract. */
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { importImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, texts, without } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { sandbox, scratch, write } from "../support/sandbox.js";
import { imported, MIB, member, newStore, paxHeader, refused, run, streamOf, tarOf } from "./support.js";

function extracted(program, tar) {
  const root = scratch();
  write(root, { tar, "out/": "" });
  run(program, "-xpf", join(root, "tar"), "-C", join(root, "out"));
  return readDisk(join(root, "out"));
}

function writeSparse(path, size, pieces) {
  const descriptor = fs.openSync(path, "w");
  for (const [offset, length] of pieces) fs.writeSync(descriptor, noise(length, offset), 0, length, offset);
  fs.ftruncateSync(descriptor, size);
  fs.closeSync(descriptor);
  fs.utimesSync(path, 1000, 1000);
}

const SPARSE_WRITERS = [
  "tar -S --format=gnu",
  "tar -S --format=oldgnu",
  ...["0.0", "0.1", "1.0"].map((version) => `tar -S --format=pax --sparse-version=${version}`),
  "bsdtar",
];

test("sparse files in every format have the digest of their snapshot, and are refused if cut short", async (context) => {
  needsPrograms(context, "tar", "bsdtar");
  const { ws } = await sandbox();
  const scattered = Array.from({ length: 60 }, (_, i) => [i * 20_000 + (i >> 4) * MIB, 100 + i]);
  writeSparse(join(ws.path, "scattered"), 6 * MIB + 1, [...scattered, [6 * MIB - 300_000, 300_001]]);
  writeSparse(join(ws.path, "all-hole"), 5 * MIB, []);
  writeSparse(join(ws.path, "long-".repeat(30)), 100_000, [[50_000, 7]]);
  writeSparse(join(ws.path, "plain"), 5, [[0, 5]]);
  fs.linkSync(join(ws.path, "scattered"), join(ws.path, "twin"));
  const [{ digest }, store] = [await ws.snapshot(), await newStore()];
  for (const command of SPARSE_WRITERS) {
    const [program, ...flags] = command.split(" ");
    const tar = run(program, "-cf", "-", ...flags, "-C", ws.path, ".");
    expect(tar.length, command).toBeLessThan(MIB);
    await refused(store, tar.subarray(0, 200 * 1024), "INVALID_IMAGE");
    await refused(store, tar, "LIMIT_EXCEEDED", { maxBytes: 2 * MIB });
    expect((await importImage(store, streamOf(tar))).snapshots[0].digest, command).toBe(digest);
  }
});

test("a sparse file of terabytes is imported without its holes being read", async (context) => {
  needsPrograms(context, "tar");
  const { ws } = await sandbox();
  writeSparse(join(ws.path, "disk"), 2 ** 42, [[2 ** 41, 5]]);
  const { snapshots } = await importImage(await newStore(), streamOf(run("tar", "-cSf", "-", "-C", ws.path, ".")));
  expect(snapshots[0].digest).toBe((await ws.snapshot()).digest);
});

test.for([
  ["tar", "--label=nightly"],
  ["tar", "--label=nightly", "--format=pax"],
  ["tar", "--incremental"],
  ["tar", "--incremental", "--format=pax"],
  ["tar", "--xz"],
  ["tar", "--bzip2"],
  ["bsdtar", "--xz"],
  ["bsdtar", "--bzip2"],
])("what %s writes with %s is imported as it extracts it", async ([program, ...flags], context) => {
  needsPrograms(context, program, "xz", "bzip2");
  const root = scratch();
  write(root, { "d/e/f": "deep", big: noise(100_000, 1), "empty/": "" });
  const tar = run(program, "-cf", "-", ...flags, "-C", root, ".");
  const store = await newStore();
  const { files, missingEnd } = await imported(store, tar);
  // In an incremental dump the directories come first, so tar changes their times as it fills them.
  const fields = flags.includes("--incremental") ? ["mtimeNs"] : [];
  expect([without(files, ...fields), missingEnd]).toEqual([without(extracted(program, tar), ...fields), undefined]);
  await refused(store, tar.subarray(0, 50_000), "INVALID_IMAGE");
});

test("a tar with one end block or none is taken, and the result says when there is none", async (context) => {
  needsPrograms(context, "tar");
  const root = scratch();
  write(root, { a: "one", b: "two" });
  const [store, tar] = [await newStore(), run("tar", "-cf", "-", "-b1", "-C", root, "a", "b")];
  for (const cut of [512, 1024]) {
    const { files, missingEnd } = await imported(store, tar.subarray(0, -cut));
    expect([files, missingEnd]).toEqual([extracted("tar", tar.subarray(0, -cut)), cut === 1024 || undefined]);
  }
});

test.for([1, 512, 300_000])("%i zeros may follow a gzip, but nothing after them", async (count) => {
  const [first, second] = ["a", "b"].map((name) => gzipSync(tarOf(member(name, "text"))));
  const [store, padded] = [await newStore(), Buffer.concat([first, Buffer.alloc(count)])];
  expect(texts((await imported(store, padded)).files)).toEqual({ a: "text" });
  await refused(store, Buffer.concat([padded, second]), "INVALID_IMAGE");
});

test("the extended header of Solaris is read as pax", async (context) => {
  needsPrograms(context, "tar");
  const tar = tarOf(paxHeader({ path: "long-".repeat(30), mtime: "7.5" }, "X"), member("short", "text"));
  const { files } = await imported(await newStore(), tar);
  expect(texts(files)).toEqual({ ["long-".repeat(30)]: "text" });
  expect(without(files, "uid", "gid")).toEqual(without(extracted("tar", tar), "uid", "gid"));
});

test("an ACL that its mask narrows is kept as tar --acls writes it", async (context) => {
  needsPrograms(context, "tar", "setfacl");
  const root = scratch();
  write(root, { file: "text" });
  run("setfacl", "-m", "u:4242:rwx,m::r", join(root, "file"));
  expect((await imported(await newStore(), run("tar", "-cf", "-", "--acls", "-C", root, "."))).files).toEqual(
    readDisk(root),
  );
});

test("repeating the import of a named tar adds nothing, while any difference adds a snapshot", async () => {
  const [store, tar] = [await newStore(), tarOf(member("a", "one"))];
  const added = async (bytes, options) => (await imported(store, bytes, options)).added.length;
  expect([await added(tar, { name: "base" }), await added(tar, { name: "base" })]).toEqual([1, 0]);
  expect((await store.snapshots.get("base")).name).toBe("base");
  expect([await added(tar), await added(tar), await added(tar, { name: "base", labels: { a: "b" } })]).toEqual([
    1, 1, 1,
  ]);
  expect(await added(tarOf(member("a", "two")), { name: "base" })).toBe(1);
});
