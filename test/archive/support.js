import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { importImage } from "varve";
import { expect } from "vitest";
import { noise } from "../support/bytes.js";
import { bytesOf, readSnapshot, setXattr } from "../support/disk.js";
import { isRoot } from "../support/needs.js";
import { open, refusal, scratch, write } from "../support/sandbox.js";

export const MIB = 1024 * 1024;
export const ALL_XATTRS = ["--xattrs", "--xattrs-include=*"];

export function run(program, ...args) {
  const env = { ...process.env, LC_ALL: "C.UTF-8" };
  return execFileSync(program, args, { env, maxBuffer: 256 * MIB, stdio: ["ignore", "pipe", "pipe"] });
}

export const newStore = (options) => open(join(scratch(), "store"), options);

/** Bytes as a stream that comes in pieces of an awkward size. */
export function streamOf(bytes, step = 70_001) {
  const count = Math.ceil(bytes.length / step);
  return Readable.from(Array.from({ length: count }, (_, i) => bytes.subarray(i * step, (i + 1) * step)));
}

/** Imports bytes or a path, and reads the top snapshot. */
export async function imported(store, from, options) {
  const result = await importImage(store, typeof from === "string" ? from : streamOf(from), options);
  const top = result.snapshots.at(-1);
  return { ...result, top, files: await readSnapshot(store, top.id) };
}

/** Expects an import to be refused, and to leave neither a snapshot nor a pack. */
export async function refused(store, from, code, options) {
  const contents = async () => [await store.snapshots.list(), fs.readdirSync(join(store.path, "packs"))];
  const before = await contents();
  const error = await refusal(importImage(store, Buffer.isBuffer(from) ? streamOf(from) : from, options), code);
  expect(await contents()).toEqual(before);
  return error;
}

/** One of everything that a tar can carry. */
export function fillWithEverything(root) {
  const at = (path) => bytesOf(join(root, path));
  const long = `${"long-".repeat(30)}/${"é".repeat(100)}`;
  write(root, {
    "a/plain.txt": "plain",
    "a.b": "sorts before a/ as a string, but after it in a walk",
    "empty/": "",
    nothing: "",
    "block.bin": noise(512, "block"),
    "chunks.bin": noise(700_000, "chunks"),
    "naïve ☃.txt": "unicode",
    "line\nbreak": "newline",
    [long]: "long",
    ["n".repeat(100)]: "fills the name field",
    setuid: "#!/bin/sh",
  });
  for (const name of ["latin-\udce9", `${"x".repeat(120)}\udcff`]) fs.writeFileSync(at(name), "bytes");
  fs.symlinkSync("a/plain.txt", at("link"));
  fs.symlinkSync(bytesOf(`/${"far/".repeat(50)}\udcfe`), at("dangling"));
  fs.linkSync(at("a.b"), at("a/same"));
  fs.linkSync(at("a.b"), at("z-same"));
  fs.linkSync(at(long), at("z-long"));
  run("mkfifo", join(root, "fifo"));
  setXattr(join(root, "a/plain.txt"), "user.binary", Buffer.from([0, 255, 10, 61, 0xc3, 0]));
  setXattr(join(root, "a/plain.txt"), "user.100%", "percent");
  setXattr(join(root, "a"), "user.on-directory", "yes");
  if (isRoot) {
    run("mknod", join(root, "null"), "c", "1", "3");
    fs.chownSync(at("nothing"), 3_000_000, 2_000_000_000);
  }
  fs.chmodSync(at("setuid"), 0o4755);
  fs.chmodSync(at("empty"), 0o1770);
  run("touch", "-d", "@1500000000.000000001", join(root, "a/plain.txt"));
  run("touch", "-d", "@9000000000", join(root, "block.bin"));
}

const padded = (bytes) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & 511)]);

/** A member as no real tar would write it. Strings stand for bytes. It shares no code with the library. */
export function member(name, data = "", { flag = "0", link = "", mode = 0o644, size, pax } = {}) {
  const body = Buffer.from(data, "latin1");
  const block = Buffer.alloc(512);
  const fields = { 0: name, 100: mode, 108: 0, 116: 0, 124: size ?? body.length, 136: 1000, 148: "        " };
  for (const [offset, value] of Object.entries({ ...fields, 156: flag, 157: link, 257: "ustar\x0000" })) {
    block.write(value.toString(8), Number(offset), "latin1");
  }
  block.write(`${block.reduce((sum, byte) => sum + byte).toString(8)}\0`, 148);
  return Buffer.concat([...(pax ? [paxHeader(pax)] : []), block, padded(body)]);
}

export function paxHeader(records, flag = "x") {
  const line = ([key, value]) => {
    let length = key.length + value.length;
    while (`${length} ${key}=${value}\n`.length !== length) length++;
    return `${length} ${key}=${value}\n`;
  };
  return member("pax", Object.entries(records).map(line).join(""), { flag });
}

export const directory = (name, mode = 0o755) => member(name, "", { flag: "5", mode });
export const symlink = (name, link) => member(name, "", { flag: "2", link });
export const hardLink = (name, link) => member(name, "", { flag: "1", link });
export const tarOf = (...members) => Buffer.concat([...members, Buffer.alloc(1024)]);

/** Each member of a hard-link group, with the group's first path. */
export function linksIn(files) {
  return Object.fromEntries(
    Object.entries(files).flatMap(([path, { hardLink }]) => (hardLink ? [[path, hardLink]] : [])),
  );
}
