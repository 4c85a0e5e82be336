import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Forge } from "../format/second-implementation.js";
import { noise } from "../support/bytes.js";
import { sandbox } from "../support/sandbox.js";
import { KiB, MiB } from "./support.js";

/** A file is read in segments of 2 MiB without threads, and of 8 MiB with them. A number stands for a hole. */
const zeros = (length) => Buffer.alloc(length);
const FILES = {
  "data-over-a-segment": [noise(8 * MiB + 300 * KiB, 1)],
  "holes-alone": [5 * MiB + 1],
  "holes-and-zeros": [
    ...[1 * MiB, noise(4096, 2), 4096, noise(1, 3), zeros(4095), 8192, zeros(100), noise(70_000, 4)],
    ...[3 * MiB, noise(2 * MiB - 4000, 5), 6000, noise(300 * KiB, 6), zeros(4095), noise(1, 7), 9000],
  ],
  "largest-small-file": [zeros(4 * MiB - 100), noise(100, 8)],
  "smallest-large-file": [zeros(4 * MiB), noise(1, 9)],
  "zeros-ending-at-a-segment": [zeros(8 * MiB), noise(100, 10), zeros(4095)],
  "zeros-starting-before-a-segment": [zeros(8 * MiB - 5000), noise(4000, 11), zeros(4096), noise(10, 12)],
  "zeros-too-few-at-a-segment": [zeros(8 * MiB - 5000), noise(4000, 13), zeros(4095), noise(10, 14)],
};
const bytesOf = (parts) => Buffer.concat(parts.map((part) => (typeof part === "number" ? zeros(part) : part)));

function writeParts(path, parts) {
  const file = fs.openSync(path, "w");
  let offset = 0;
  for (const part of parts)
    offset += typeof part === "number" ? part : fs.writeSync(file, part, 0, part.length, offset);
  fs.ftruncateSync(file, offset);
  fs.fchmodSync(file, 0o644);
  fs.futimesSync(file, 0, 0);
  fs.closeSync(file);
}

const forge = new Forge();
const owner = { uid: process.getuid(), gid: process.getgid() };
const entries = Object.entries(FILES).map(([name, parts]) => ({
  name,
  ...owner,
  ...forge.content(bytesOf(parts)),
}));
const { digest } = forge.snapshot(forge.directory(entries));

test.for([0, 1, 4])(
  "with %i threads, large files get the format's digest, and come back whole",
  async (threads) => {
    const { store, ws } = await sandbox({}, { store: { threads } });
    for (const [name, parts] of Object.entries(FILES)) writeParts(join(ws.path, name), parts);
    const saved = await ws.snapshot();
    expect(saved.digest).toBe(digest);

    for (const fork of [await store.workspaces.create({ from: saved.id }), await ws.fork()]) {
      for (const [name, parts] of Object.entries(FILES))
        expect(fs.readFileSync(join(fork.path, name)).equals(bytesOf(parts)), name).toBe(true);
      expect(fs.statSync(join(fork.path, "holes-alone")).blocks).toBe(0);
    }
  },
);

test("a file that several threads copy has its data in every range, and its holes", async () => {
  const { ws } = await sandbox({}, { store: { threads: 4 } });
  const parts = [16 * MiB - 5000, noise(10_000, 1), 16 * MiB, noise(10_000, 2), zeros(MiB), noise(1, 3), 5];
  writeParts(join(ws.path, "file"), parts);
  const copy = join((await ws.fork()).path, "file");
  expect(fs.readFileSync(copy).equals(bytesOf(parts))).toBe(true);
  expect(fs.statSync(copy).blocks * 512).toBeLessThan(MiB);
});
