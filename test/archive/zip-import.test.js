import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { bytesOf, readDisk, texts, without } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { sandbox, scratch, write } from "../support/sandbox.js";
import { imported, MIB, newStore, refused, run } from "./support.js";

const BIG = Buffer.concat([noise(300_000, 1), Buffer.from("text ".repeat(250_000))]);

function fill(root) {
  write(root, { "d/naïve ☃": "text ".repeat(20), "empty/": "", nothing: "", big: BIG, "back\\slash": "kept" });
  fs.chmodSync(join(root, "big"), 0o750);
  fs.symlinkSync("d/naïve ☃", join(root, "link"));
  for (const path of fs.readdirSync(root, { recursive: true })) fs.lutimesSync(join(root, path), 1, 1_500_000_001);
  return root;
}

/** Runs a shell command in `root`, which writes the zip "$0". */
function zipOf(root, command, ...args) {
  const file = join(scratch(), "made.zip");
  run("sh", "-c", `cd "$1" && shift && ${command}`, file, root, ...args);
  return file;
}

/** `members` are Python's `(name, data, system, attributes)` and any extra fields, with the name as bytes. */
function pythonZip(members) {
  const script = `
import struct, sys, zipfile, zlib
def unicode_path(name, of): return struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(of)) + name
class Info(zipfile.ZipInfo):
    def _encodeFilenameFlags(self): return self.raw, self.flag_bits
with zipfile.ZipFile(sys.argv[1], "w") as z:
    for name, data, system, attributes, *extras in [${members}]:
        info = Info("x", (2001, 2, 3, 4, 5, 6))
        info.raw, info.create_system, info.extra = name, system, b"".join(extras)
        z.writestr(info, data, zipfile.ZIP_DEFLATED)
        info.external_attr = attributes`;
  return zipOf(scratch(), 'python3 -W ignore -c "$1" "$0"', script);
}

function unzipped(file) {
  const out = scratch();
  // Status 1 is a warning, such as that of backslashes.
  run("sh", "-c", 'unzip -qo "$0" -d "$1" || [ $? = 1 ]', file, out);
  return readDisk(out);
}

/** unzip gives a symlink the time at which it made it. */
function comparable({ link, ...files }) {
  return { ...without(files, "uid", "gid"), link: link?.target ?? link?.content };
}

test.for([
  'zip -qry "$0" .',
  'zip -qry0 "$0" .',
  'zip -qry -fz "$0" .',
  'zip -qry -X "$0" .',
  'zip -qry -Z bzip2 "$0" .',
  'zip -qry - . | cat > "$0"',
  'zip -qry "$0" . && echo a comment | zip -qz "$0"',
  'python3 -m zipfile -c "$0" *',
  'bsdtar -a -cf "$0" .',
  'bsdtar --format zip --options zip64 -cf - . | cat > "$0"',
])("what %s writes is imported as unzip extracts it, from a file and from a stream", async (command, context) => {
  needsPrograms(context, command.split(" ")[0], "unzip", "bzip2");
  const [store, file] = [await newStore(), zipOf(fill(scratch()), command)];
  const { format, top, files } = await imported(store, file);
  expect([format, Object.keys(files).length]).toEqual(["zip", 7]);
  expect(comparable(files)).toEqual(comparable(unzipped(file)));
  expect((await imported(store, fs.readFileSync(file))).top.digest).toBe(top.digest);
});

test("an export comes back with its types, modes and times, under the parent and name that are given", async () => {
  const { root, store, ws } = await sandbox();
  fill(ws.path);
  fs.utimesSync(join(ws.path, "nothing"), 1, 3_000_000_001);
  const { id } = await ws.snapshot();
  await exportImage(store, id, join(root, "out.zip"), { format: "zip" });
  const { top, files } = await imported(store, join(root, "out.zip"), { format: "zip", parent: id, name: "back" });
  expect(without(files, "uid", "gid")).toEqual(without(readDisk(ws.path), "uid", "gid"));
  expect(top).toMatchObject({ parent: id, name: "back" });
});

test("names and attributes from Windows, and names from Unix in no known encoding, are kept", async (context) => {
  needsPrograms(context, "python3", "zip", "unzip");
  const store = await newStore();
  const windows = pythonZip(String.raw`(b"a\\", "", 0, 16), (b"a\\b.txt", "b", 0, 32), (b"locked", "", 0, 33)`);
  expect(without((await imported(store, windows)).files, "uid", "gid")).toEqual(
    without(unzipped(windows), "uid", "gid"),
  );
  const legacy = pythonZip(String.raw`(b"caf\x82", "dos", 0, 32), ("日本".encode(), "unmarked", 0, 32)`);
  expect(texts((await imported(store, legacy)).files)).toEqual({ café: "dos", 日本: "unmarked" });
  const root = scratch();
  fs.writeFileSync(bytesOf(join(root, "caf\udce9")), "bytes");
  expect(texts((await imported(store, zipOf(root, 'zip -qr "$0" .'))).files)).toEqual({ "caf\udce9": "bytes" });
});

test("a Unicode path replaces only the name that it was made for, and no byte of a name is lost", async (context) => {
  needsPrograms(context, "python3");
  const zip = pythonZip(String.raw`
    (b"caf?", "fits", 3, 0, unicode_path("café".encode(), b"caf?")),
    (b"a\xe8", "stale", 3, 0, unicode_path(b"old", b"old")),
    (b"a\xe9", "stale too", 3, 0, unicode_path(b"old", b"old")),
    (b"b?", "not UTF-8", 3, 0, unicode_path(b"b\xe8", b"b?"))`);
  expect(texts((await imported(await newStore(), zip)).files)).toEqual({
    café: "fits",
    "a\udce8": "stale",
    "a\udce9": "stale too",
    "b\udce8": "not UTF-8",
  });
});

test("a zip64 whose count is too low is refused, also if only its zip64 record has the directory's length", async (context) => {
  needsPrograms(context, "zip");
  const [store, root] = [await newStore(), scratch()];
  write(root, { a: "a", b: "b" });
  const zip = fs.readFileSync(zipOf(root, 'zip -q -fz "$0" a b'));
  // As Go writes it: the counts, the length and the offset of the last record all refer to the zip64 record.
  zip.fill(0xff, zip.length - 14, zip.length - 2);
  expect(texts((await imported(store, zip)).files)).toEqual({ a: "a", b: "b" });
  zip.writeUInt32LE(1, zip.lastIndexOf("PK\x06\x06") + 32);
  expect((await refused(store, zip, "INVALID_IMAGE")).message).toMatch(/count of members/);
});

test("an empty zip is taken, and so is a zip of a pipe, and with its format named one after a script", async (context) => {
  needsPrograms(context, "python3", "zip");
  const [store, root] = [await newStore(), scratch()];
  expect((await imported(store, pythonZip(""))).files).toEqual({});
  expect(texts((await imported(store, zipOf(root, 'echo piped | zip -q "$0" -'))).files)).toEqual({
    "-": "piped\n",
  });
  write(root, { "__main__.py": "pass" });
  const app = zipOf(root, 'python3 -m zipapp . -p python3 -o "$0"');
  expect(texts((await imported(store, app, { format: "zip" })).files)).toEqual({ "__main__.py": "pass" });
  expect((await refused(store, noise(999, 1), "INVALID_IMAGE", { format: "zip" })).details.reason).toBe("foreign");
});

test("a zip that is cut short is refused, also just after a zip inside it", async (context) => {
  needsPrograms(context, "python3", "zip");
  const [store, root] = [await newStore(), scratch()];
  const inner = fs.readFileSync(pythonZip(""));
  write(root, { a: noise(500, 1), "inner.zip": inner });
  const zip = fs.readFileSync(zipOf(root, 'zip -q0 "$0" a inner.zip'));
  for (const length of [4, 300, zip.indexOf(inner) + inner.length, zip.length - 22, zip.length - 1])
    expect((await refused(store, zip.subarray(0, length), "INVALID_IMAGE")).message).toMatch(/cut short/);
});

test("an encrypted zip, a part of a split one and an unknown compression are refused as such", async (context) => {
  needsPrograms(context, "python3", "zip", "bsdtar");
  const [store, root] = [await newStore(), scratch()];
  write(root, { secret: noise(100_000, 1) });
  const lzma = "import sys, zipfile as z\nwith z.ZipFile(sys.argv[1], 'w', z.ZIP_LZMA) as f: f.write('secret')";
  const causes = [
    [zipOf(root, 'zip -q -P word "$0" secret'), /"secret" is encrypted/],
    [zipOf(root, 'bsdtar -a -cf "$0" --options zip:encryption=aes256 --passphrase word secret'), /is encrypted/],
    [zipOf(root, 'zip -q -s 64k "$0" secret'), /split zip/],
    [zipOf(root, 'python3 -c "$1" "$0"', lzma), /compressed with LZMA/],
  ];
  for (const [file, cause] of causes)
    expect((await refused(store, file, "UNSUPPORTED", { format: "zip" })).message).toMatch(cause);
});

test.for([
  ["../evil", `(b"../evil", "", 3, 0)`],
  ["a/../../evil", String.raw`(b"a\\..\\..\\evil", "", 0, 0)`],
  ["link/evil", `(b"link", "elsewhere", 3, 0o120777 << 16), (b"link/evil", "", 3, 0)`],
  ["link", `(b"link", "", 3, 0o120777 << 16)`],
  ["full/", `(b"full/", "bytes that a directory cannot hold", 3, 0)`],
])("the member %s is refused by name", async ([path, members], context) => {
  needsPrograms(context, "python3");
  expect((await refused(await newStore(), pythonZip(members), "INVALID_IMAGE")).details.path).toBe(path);
});

test.for([1000, MIB])("a member of %i bytes is held to its record, and to the limits", async (size, context) => {
  needsPrograms(context, "python3");
  const [store, zip] = [await newStore(), fs.readFileSync(pythonZip(`(b"f", "x" * ${size}, 3, 0)`))];
  const [central, end] = [zip.lastIndexOf("PK\x01\x02"), zip.length - 22];
  const edited = (at, value, bytes = Buffer.from(zip)) => bytes.writeUInt32LE(value, at) && bytes;
  const [crcAt, sizeAt] = [central + 16, central + 24];
  for (const bytes of [
    edited(crcAt, 1),
    edited(sizeAt, size / 2),
    edited(sizeAt, size + 1),
    edited(31, 0xffffffff),
  ])
    expect((await refused(store, bytes, "INVALID_IMAGE")).details.path).toBe("f");
  expect((await refused(store, edited(end + 8, 0), "INVALID_IMAGE")).message).toMatch(/count of members/);
  expect((await refused(store, zip, "LIMIT_EXCEEDED", { maxBytes: size - 1 })).details.limit).toBe("bytes");

  const record = zip.subarray(central, end);
  const repeated = Buffer.concat([zip.subarray(0, central), ...Array(200).fill(record), zip.subarray(end)]);
  edited(repeated.length - 10, 200 * record.length, edited(repeated.length - 14, 200 * 0x10001, repeated));
  expect((await refused(store, repeated, "INVALID_IMAGE")).message).toMatch(/overlap/);
});

test("a zip that never ends is stopped by the quota, or by the limit on bytes", async () => {
  async function* endless(block) {
    yield Buffer.from("PK\x03\x04");
    for (let i = 0; ; i++) yield block(i);
  }
  await refused(
    await newStore({ quotaBytes: MIB }),
    endless((i) => noise(MIB, i)),
    "QUOTA_EXCEEDED",
  );
  const zeros = Buffer.alloc(MIB);
  await refused(
    await newStore(),
    endless(() => zeros),
    "LIMIT_EXCEEDED",
    { maxBytes: MIB },
  );
});
