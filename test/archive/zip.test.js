import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { bytesOf, readDisk, without } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { refusal, sandbox, scratch } from "../support/sandbox.js";
import { MIB, member, newStore, run, streamOf } from "./support.js";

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
  const members = Array.from({ length: 256 }, (_, i) =>
    member("d", "", { flag: "5", pax: { path: `${i}/${"d/".repeat(256)}` } }),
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
