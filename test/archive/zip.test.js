import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { crc32, inflateRawSync } from "node:zlib";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import * as records from "../../src/transfer/archive/zip/records.js";
import { imageOf } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { bytesOf, readDisk, texts, without } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { refusal, sandbox, scratch } from "../support/sandbox.js";
import { imported, MIB, member, newStore, run, streamOf } from "./support.js";

test.for(["unzip", "bsdtar"])(
  "%s unpacks files, directories, symlinks, modes and times",
  async (program, context) => {
    needsPrograms(context, program);
    const big = Buffer.concat([noise(300_000, 1), Buffer.alloc(2 * MIB), Buffer.from("text ".repeat(99_999))]);
    const { root, store, ws } = await sandbox({ "d/naïve ☃": "text", "empty/": "", nothing: "", big, old: "old" });
    const at = (path) => join(ws.path, path);
    fs.chmodSync(at("big"), 0o750);
    fs.symlinkSync("d/naïve ☃", at("link"));
    fs.utimesSync(at("old"), 1, 86_401);
    fs.utimesSync(at("big"), 1, 1_500_000_001);
    run("mkfifo", at("fifo"));
    const [file, out] = [join(root, "out.zip"), scratch()];
    expect((await exportImage(store, (await ws.snapshot()).id, file, { format: "zip" })).omitted).toEqual(["fifo"]);
    run(program, ...(program === "unzip" ? [file, "-d", out] : ["-xpf", file, "-C", out]));
    const [{ fifo, ...saved }, got] = [readDisk(ws.path), readDisk(out)];
    expect(without(got, "mtimeNs")).toEqual(without(saved, "mtimeNs"));
    expect([got.old.mtimeNs, got.big.mtimeNs]).toEqual([saved.old.mtimeNs, saved.big.mtimeNs]);
  },
);

test("unzip reads more than 65,535 entries", async (context) => {
  needsPrograms(context, "unzip");
  const store = await newStore();
  const members = Array.from({ length: 4112 }, (_, i) =>
    member("d", "", { flag: "5", pax: { path: `${i}/${"d/".repeat(15)}` } }),
  );
  const { added } = await importImage(store, streamOf(Buffer.concat([...members, Buffer.alloc(1024)])));
  const file = join(scratch(), "out.zip");
  await exportImage(store, added[0], file, { format: "zip" });
  expect(run("unzip", "-tq", file).toString()).toMatch(/^No errors/);
  expect(run("unzip", "-Zt", file).toString()).toMatch(/^65792 files/);
});

test.for([
  ["z-\udce9", 0, "UNSUPPORTED"],
  ["z-huge", 2 ** 32, "LIMIT_EXCEEDED"],
])("%j is refused by name, before any byte is written", async ([name, size, code]) => {
  const { store, ws } = await sandbox({ first: "text" });
  fs.writeFileSync(bytesOf(join(ws.path, name)), "");
  if (size > 0) fs.truncateSync(join(ws.path, name), size);
  const out = new PassThrough();
  const error = await refusal(exportImage(store, (await ws.snapshot()).id, out, { format: "zip" }), code);
  expect([error.details.path, out.readableLength]).toEqual([name, 0]);
});

test("a reader of a stream finds the end of each member, as Java's must", async () => {
  const big = Buffer.concat([noise(MIB + 5, 1), Buffer.alloc(MIB)]);
  const { store, ws } = await sandbox({ "d/text": "text ".repeat(99), big, noise: noise(99, 2), nothing: "" });
  fs.symlinkSync("big", join(ws.path, "link"));
  const zip = await imageOf(store, (await ws.snapshot()).id, { format: "zip" });
  const found = {};
  for (let at = 0; zip.readUInt32LE(at) === 0x04034b50; ) {
    const [hasDescriptor, isStored] = [(zip[at + 6] & 8) !== 0, zip[at + 8] === 0];
    const name = zip.toString("utf8", at + 30, at + 30 + zip.readUInt16LE(at + 26));
    expect(isStored && hasDescriptor, name).toBe(false);
    const data = zip.subarray(at + 30 + name.length + zip.readUInt16LE(at + 28));
    const inflated = isStored ? undefined : inflateRawSync(data, { info: true });
    const length = inflated?.engine.bytesWritten ?? zip.readUInt32LE(at + 18);
    const bytes = inflated?.buffer ?? data.subarray(0, length);
    const sums = hasDescriptor ? data.subarray(length + 4) : zip.subarray(at + 14);
    expect([0, 4, 8].map((field) => sums.readUInt32LE(field))).toEqual([crc32(bytes), length, bytes.length]);
    found[name] = bytes.length;
    at = zip.length - data.length + length + (hasDescriptor ? 16 : 0);
  }
  expect(found).toEqual({ big: big.length, "d/": 0, "d/text": 495, link: 3, noise: 99, nothing: 0 });
});

test("a member that lies beyond 4 GiB is found, by unzip and by an import", async (context) => {
  needsPrograms(context, "unzip");
  // Deflating that much would take minutes, so a hole stands for the members before it.
  const [data, offset, file] = [Buffer.from("far"), 5 * 2 ** 30, join(scratch(), "far.zip")];
  const sizes = { crc: crc32(data), size: data.length, storedSize: data.length };
  const far = { name: "f", attributes: 0o100644 * 0x10000, mtime: 0, method: 0, offset, ...sizes };
  const [local, central] = [Buffer.concat([records.localHeader(far), data]), records.centralHeader(far)];
  fs.writeFileSync(file, "PK\x03\x04");
  fs.truncateSync(file, offset);
  fs.appendFileSync(
    file,
    Buffer.concat([local, central, records.ending(1, offset + local.length, central.length)]),
  );
  expect(run("unzip", "-p", file, "f").toString()).toBe("far");
  expect(texts((await imported(await newStore(), file)).files)).toEqual({ f: "far" });
});
