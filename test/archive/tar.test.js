import * as fs from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import { gzipSync } from "node:zlib";
import { exportImage, importImage } from "varve";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, setXattr, texts, without } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { refusal, sandbox, scratch, write } from "../support/sandbox.js";
import {
  ALL_XATTRS,
  directory,
  fillWithEverything,
  hardLink,
  imported,
  linksIn,
  MIB,
  member,
  newStore,
  paxHeader,
  run,
  streamOf,
  symlink,
  tarOf,
} from "./support.js";

async function everything() {
  const box = await sandbox();
  fillWithEverything(box.ws.path);
  return { ...box, file: join(box.root, "out.tar") };
}

describe("export", () => {
  test.for([
    ["tar", "none"],
    ["tar", "gzip"],
    ["tar", "zstd"],
    ["bsdtar", "none"],
    ["bsdtar", "zstd"],
  ])("%s unpacks all that was saved (compression: %s)", async ([program, compression], context) => {
    needsPrograms(context, program, "zstd");
    const { store, ws, file } = await everything();
    const { id } = await ws.snapshot();
    const result = await exportImage(store, id, file, { format: "tar", compression });
    expect(result).toEqual({ format: "tar", snapshots: [id], bytes: fs.statSync(file).size, omitted: [] });
    const out = scratch();
    run(program, "-xpf", file, "-C", out, "--numeric-owner", ...(program === "tar" ? ALL_XATTRS : []));
    expect(readDisk(out)).toEqual(readDisk(ws.path));
  });

  test.for(["none", "gzip", "zstd"])("is repeatable, and imports to the same digest (%s)", async (compression) => {
    const { store, ws, file } = await everything();
    setXattr(join(ws.path, "a.b"), "user.a=b%3D\udcff", "");
    run("touch", "-d", "@-1.25", join(ws.path, "nothing"));
    const snapshot = await ws.snapshot();
    for (const to of [file, `${file}2`]) await exportImage(store, snapshot.id, to, { format: "tar", compression });
    expect(fs.readFileSync(file).equals(fs.readFileSync(`${file}2`))).toBe(true);
    expect((await imported(await newStore(), file)).top.digest).toBe(snapshot.digest);
  });

  test("a subtree becomes the root, and its files do not link to what is outside", async () => {
    const { root, store, ws } = await sandbox({ first: "shared", "sub/own": "own" });
    for (const name of ["sub/b", "sub/c"]) fs.linkSync(join(ws.path, "first"), join(ws.path, name));
    write(ws.statePath, { "vm/memory": "state" });
    const { id } = await ws.snapshot();
    const file = join(root, "out.tar");
    await exportImage(store, id, file, { format: "tar", subtree: "sub" });
    expect((await imported(store, file)).files).toEqual(readDisk(join(ws.path, "sub")));
    await exportImage(store, id, file, { format: "tar", area: "state" });
    expect(texts((await imported(store, file)).files)).toEqual({ "vm/memory": "state" });
    await refusal(exportImage(store, id, file, { format: "tar", subtree: "none" }), "PATH_NOT_FOUND");
    await refusal(exportImage(store, id, file, { format: "tar", subtree: "first" }), "INVALID_ARGUMENT");
  });

  test("a file of over 8 GiB is announced with its size, and streamed only as far as it is read", async (context) => {
    needsPrograms(context, "bsdtar");
    const { store, ws, root } = await sandbox({ huge: "start" });
    fs.truncateSync(join(ws.path, "huge"), 2 ** 33 + 5);
    const file = join(root, "head.tar");
    const head = new Writable({
      write(bytes, _encoding, done) {
        fs.writeFileSync(file, bytes);
        done(new Error("enough"));
      },
    });
    await refusal(exportImage(store, (await ws.snapshot()).id, head, { format: "tar" }), "IO");
    fs.truncateSync(file, 2 ** 33 + 4096);
    expect(run("bsdtar", "-tvf", file).toString()).toMatch(/ 8589934597 .* huge\n$/);
  });

  test.for([
    { format: "tar", compression: "gzip" },
    { format: "tar", compression: "zstd" },
    { format: "zip" },
    { format: "oci" },
    { format: "oci", directory: true },
  ])("cancelled or failed, it leaves no file: %j", async (options) => {
    const { store, ws } = await sandbox({ big: noise(3 * MIB, 1) });
    const { id } = await ws.snapshot();
    const out = scratch();
    const control = new AbortController();
    const call = { signal: control.signal, onProgress: ({ done }) => done > MIB && control.abort() };
    await refusal(exportImage(store, id, join(out, "x"), { ...options, ...call }), "ABORTED");
    const [pack] = fs.readdirSync(join(store.path, "packs")).map((name) => join(store.path, "packs", name));
    fs.writeFileSync(pack, fs.readFileSync(pack).fill(7, 2.5 * MIB, 2.5 * MIB + 8));
    expect((await refusal(exportImage(store, id, join(out, "x"), options), "CORRUPT_DATA")).details.path).toBe(
      "big",
    );
    expect(fs.readdirSync(out)).toEqual([]);
  });
});

describe("import", () => {
  const FLAGS = { tar: ALL_XATTRS, bsdtar: ["--options=hdrcharset=BINARY"] };
  test.for(["tar", "bsdtar"].flatMap((program) => ["-c", "-cz", "-c --zstd"].map((how) => [program, how])))(
    "a directory piped from %s %s has the digest of its snapshot",
    async ([program, how], context) => {
      needsPrograms(context, program, "zstd");
      const { ws } = await everything();
      setXattr(join(ws.path, "a.b"), "user.a=b c", "escaped");
      const { digest, stats } = await ws.snapshot();
      const store = await newStore();
      const tar = run(program, ...how.split(" "), "-f", "-", "--format=pax", ...FLAGS[program], "-C", ws.path, ".");
      const { format, top, files } = await imported(store, tar);
      expect(files).toEqual(readDisk(ws.path));
      expect([format, top.digest, top.stats]).toEqual(["tar", digest, stats]);
      expect(await store.verify()).toMatchObject({ ok: true });
    },
  );

  test.for(["gnu", "oldgnu"])(
    "takes the long names and binary numbers of the format %s",
    async (format, context) => {
      needsPrograms(context, "tar");
      const { store, ws } = await everything();
      run("touch", "-d", "@-86400", join(ws.path, "nothing"));
      const { files } = await imported(store, run("tar", "-cf", "-", `--format=${format}`, "-C", ws.path, "."));
      expect(without(files, "mtimeNs", "xattrs")).toEqual(without(readDisk(ws.path), "mtimeNs", "xattrs"));
      expect([files.nothing.mtimeNs, files["block.bin"].mtimeNs]).toEqual([
        "-86400000000000",
        "9000000000000000000",
      ]);
    },
  );

  test.for([
    ["tar", "ustar", 90],
    ["bsdtar", "ustar", 90],
    ["tar", "v7", 10],
  ])("takes what %s writes as %s", async ([program, format, length], context) => {
    needsPrograms(context, program);
    const { store, ws } = await sandbox({ [`${"d".repeat(length)}/${"f".repeat(length)}`]: "text", "e/": "" });
    const { files } = await imported(store, run(program, "-cf", "-", `--format=${format}`, "-C", ws.path, "."));
    expect(without(files, "mtimeNs")).toEqual(without(readDisk(ws.path), "mtimeNs"));
  });

  test("keeps the ACLs that bsdtar writes as text", async (context) => {
    needsPrograms(context, "bsdtar", "setfacl");
    const { store, ws } = await sandbox({ "dir/file": "text" });
    run("setfacl", "-m", "u:4242:rw,u:0:r,g:77:x", join(ws.path, "dir/file"));
    run("setfacl", "-d", "-m", "g:77:rx", join(ws.path, "dir"));
    const { files } = await imported(store, run("bsdtar", "-cf", "-", "--format=pax", "-C", ws.path, "."));
    expect(files).toEqual(readDisk(ws.path));
  });

  test.for([0, 2])("cuts large files where a snapshot does, with %i threads", async (threads, context) => {
    needsPrograms(context, "tar");
    const holey = Buffer.concat([
      noise(3 * MIB + 5, 1),
      Buffer.alloc(6 * MIB),
      noise(4 * MIB, 2),
      Buffer.alloc(MIB),
    ]);
    const small = Object.fromEntries(Array.from({ length: 1200 }, (_, i) => [`many/${i}`, noise(i + 1, i)]));
    const { ws } = await sandbox({ holey, even: noise(8 * MIB, 3), zeros: Buffer.alloc(5 * MIB), ...small });
    const store = await newStore({ threads });
    const { snapshots } = await importImage(
      store,
      streamOf(run("tar", "-cf", "-", "--format=pax", "-C", ws.path, ".")),
    );
    expect(snapshots[0].digest).toBe((await ws.snapshot()).digest);
    expect(await store.verify({ full: true })).toMatchObject({ ok: true });
  });

  test("takes several gzip members, and several zstd frames with a skippable one first", async (context) => {
    needsPrograms(context, "zstd");
    const [store, root] = [await newStore(), scratch()];
    const tar = tarOf(member("a", "one"), member("b", "two"));
    write(root, { 1: tar.subarray(0, 700), 2: tar.subarray(700) });
    const frames = [
      Buffer.from("502a4d1802000000abcd", "hex"),
      run("zstd", "-c", join(root, "1"), join(root, "2")),
    ];
    for (const parts of [frames, [gzipSync(tar.subarray(0, 700)), gzipSync(tar.subarray(700))]]) {
      for (const step of [1, 4096]) {
        const { snapshots } = await importImage(store, streamOf(Buffer.concat([...parts, Buffer.alloc(9)]), step));
        expect(texts(await readSnapshot(store, snapshots[0].id))).toEqual({ a: "one", b: "two" });
      }
    }
  });

  test("drops a leading slash, makes missing parents, and lets the last of repeated paths win", async () => {
    const tar = tarOf(
      member("/etc//./passwd", "old"),
      member("./etc/passwd", "new"),
      member("was-directory/inner", "gone"),
      member("was-directory", "file"),
      symlink("was-link", "etc"),
      directory("was-link/"),
      member("was-link/inner", "here"),
      directory("etc", 0o700),
      member("old-style/"),
      member(".wh.etc", "plain"),
    );
    const { files } = await imported(await newStore(), tar);
    expect(texts(files)).toEqual({
      "etc/passwd": "new",
      "was-directory": "file",
      "was-link/inner": "here",
      ".wh.etc": "plain",
    });
    expect([files.etc.mode, files["old-style"].type]).toEqual([0o700, "directory"]);
  });

  test("a hard-link group is named for its first member, also after members were replaced", async () => {
    const tar = tarOf(
      ...[member("z", "group"), hardLink("a", "z"), hardLink("m", "./a"), hardLink("m", "m"), member("a", "own")],
      ...[member("d/p", "pair"), hardLink("q", "d/p"), member("d", "file")],
    );
    const store = await newStore();
    const { top, files } = await imported(store, tar);
    expect(texts(files)).toEqual({ a: "own", m: "group", z: "group", d: "file", q: "pair" });
    expect(linksIn(files)).toEqual({ m: "m", z: "m" });
    expect(linksIn(readDisk((await store.workspaces.create({ from: top.id })).path))).toEqual({ m: "m", z: "m" });
  });

  test("global records hold until a member's own override them, and a SELinux label is dropped", async () => {
    const tar = tarOf(
      paxHeader({ uid: "7", mtime: "5.5" }, "g"),
      member("a", "", { pax: { "SCHILY.xattr.security.selinux": "label" } }),
      member("b", "sized", { size: 0, pax: { uid: "8", mtime: "", size: "5" } }),
    );
    expect((await imported(await newStore(), tar)).files).toEqual({
      a: expect.objectContaining({ uid: 7, mtimeNs: "5500000000", xattrs: {} }),
      b: expect.objectContaining({ uid: 8, mtimeNs: "1000000000000", content: "sized" }),
    });
  });

  test.for(["varveimg", "BZh9", "PK\x03\x04", "oci-layout"])("a tar that starts with %j is a tar", async (name) => {
    const { format, files } = await imported(await newStore(), tarOf(member(name, "text")));
    expect([format, texts(files)]).toEqual(["tar", { [name]: "text" }]);
  });

  test("a parent gives it neither files nor state", async () => {
    const { store, ws } = await sandbox({ old: "old" });
    write(ws.statePath, { memory: "state" });
    const parent = await ws.snapshot({ name: "base" });
    const about = { name: "next", description: "from afar", labels: { run: "7" } };
    const { top, files } = await imported(store, tarOf(), { parent: "base", ...about });
    expect(top).toMatchObject({ parent: parent.id, ...about, stats: { deleted: 1, stateBytes: 0 } });
    expect(files).toEqual({});
  });

  test.for([false, true])("a fork gets a setuid bit only by trust (%s)", async (trusted) => {
    const store = await newStore();
    const pax = { uid: String(process.getuid()) };
    const { top, privileged } = await imported(store, tarOf(member("su", "x", { mode: 0o4755, pax })), { trusted });
    expect(privileged).toEqual({ path: "su", area: "files" });
    expect(readDisk((await store.workspaces.create({ from: top.id })).path).su.mode).toBe(trusted ? 0o4755 : 0o755);
  });
});
