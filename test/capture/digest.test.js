import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, setXattr } from "../support/disk.js";
import { mountImage } from "../support/mounts.js";
import { directoryOnly, sandbox, write } from "../support/sandbox.js";
import { KiB, MiB, manyFiles, writeSparse } from "./specimens.js";

/** The digest, once every path has one and the same mtime. */
async function digestOf(ws) {
  for (const root of [ws.path, ws.statePath]) {
    for (const path of Object.keys(readDisk(root))) fs.lutimesSync(join(root, path), 1, 1);
  }
  return (await ws.snapshot()).digest;
}

test("equal content has one digest, whatever its history", async () => {
  const numbered = (from, to) =>
    Object.fromEntries(Array.from({ length: to - from }, (_, i) => [`f${from + i}`, ""]));
  const direct = await sandbox({ ...numbered(0, 1500), "d/a": "shared" });
  fs.linkSync(join(direct.ws.path, "d/a"), join(direct.ws.path, "z"));

  const { ws } = await sandbox({ ...numbered(700, 2500), z: "shared", "old/x": "" });
  await ws.snapshot();
  write(ws.path, numbered(0, 700));
  fs.linkSync(join(ws.path, "z"), join(ws.path, "old/a"));
  await ws.snapshot();
  for (const name of [...Object.keys(numbered(1500, 2500)), "old/x"]) fs.rmSync(join(ws.path, name));
  fs.renameSync(join(ws.path, "old"), join(ws.path, "d"));

  expect(await digestOf(ws)).toBe(await digestOf(direct.ws));
});

test("holes and written zeros have one digest, on any number of threads", async () => {
  const islands = [
    [0, noise(16 * MiB - 100, 0)],
    [16 * MiB + 8 * KiB, noise(100, 1)],
    [19 * MiB - 1, noise(MiB, 2)],
  ];
  const digests = [];
  for (const threads of [0, 2]) {
    const { ws } = await sandbox(manyFiles(200), { store: { threads } });
    const path = join(ws.path, "image");
    writeSparse(path, 23 * MiB + 1, islands);
    digests.push(await digestOf(ws));
    fs.writeFileSync(path, fs.readFileSync(path));
    digests.push(await digestOf(ws));
  }
  expect(digests).toEqual(Array(4).fill(digests[0]));
});

test("so have many holes, some too short to end a chunk", async (context) => {
  directoryOnly(context);
  const mount = mountImage(context, "ext4", ["-b", "1024"], { megabytes: 128 });
  const { store, ws } = await sandbox({}, { path: join(mount, "ws") });
  const lengths = [1, 3 * KiB, 4 * KiB, 5 * KiB + 1, 70 * KiB, 260 * KiB - 1, MiB - 4 * KiB, MiB - KiB, MiB];
  const islands = [];
  let size = 0;
  for (const gap of [KiB, 3 * KiB, 4 * KiB, 5 * KiB, 2 * MiB]) {
    for (const length of lengths) {
      islands.push([size, noise(length, islands.length)]);
      size = Math.ceil((size + length) / KiB) * KiB + gap;
    }
  }
  const path = join(ws.path, "image");
  writeSparse(path, size, islands);
  const sparse = await digestOf(ws);
  const bytes = fs.readFileSync(path);
  const fork = await store.workspaces.create({ from: (await ws.info()).active });
  expect(fs.readFileSync(join(fork.path, "image")).equals(bytes)).toBe(true);
  fs.writeFileSync(path, bytes);
  expect(await digestOf(ws)).toBe(sparse);
});

test("every kind of difference gives another digest", async () => {
  const { ws } = await sandbox({ a: "same", b: "same" });
  const [a, b] = [join(ws.path, "a"), join(ws.path, "b")];
  const steps = [
    () => {},
    () => [fs.rmSync(b), fs.linkSync(a, b)],
    () => fs.writeFileSync(a, "else"),
    () => fs.chmodSync(a, 0o700),
    () => setXattr(a, "user.x", ""),
    () => fs.renameSync(b, `${b}2`),
    () => write(ws.path, { "empty/": "" }),
    () => write(ws.statePath, { memory: "" }),
  ];
  const digests = new Set();
  for (const step of steps) {
    step();
    digests.add(await digestOf(ws));
  }
  fs.utimesSync(a, 2, 2);
  digests.add((await ws.snapshot()).digest);
  expect(digests.size).toBe(steps.length + 1);
});
