import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { readDisk, readSnapshot } from "../support/disk.js";
import { until } from "../support/processes.js";
import { sandbox, write } from "../support/sandbox.js";
import { onJob, smallFiles } from "./support.js";

const indexOf = (ws) => join(dirname(ws.statePath), "files.index");
const EDITED = "d3/inner/file-3";

/** Takes snapshots until the index vouches for every file, which it cannot in the tick of a file's last change. */
async function indexed() {
  const place = await sandbox(smallFiles());
  let reads = 0;
  onJob("readFiles", () => reads++);
  const readsNothing = async () => {
    reads = 0;
    await place.ws.snapshot();
    return reads === 0;
  };
  await until(readsNothing);
  return { ...place, readsNothing, index: indexOf(place.ws) };
}

/** Leaves the size and the mtime as they were. */
function editQuietly(ws, mark) {
  const path = join(ws.path, EDITED);
  const times = join(dirname(ws.path), "times");
  execFileSync("touch", ["-r", path, times]);
  fs.writeFileSync(path, String(mark).padEnd(fs.statSync(path).size));
  execFileSync("touch", ["-r", times, path]);
}

async function expectTrueSnapshot({ store, ws }, message) {
  const { id } = await ws.snapshot();
  expect(await readSnapshot(store, id), message).toEqual(readDisk(ws.path));
}

const replacing = (make) => (index) => {
  fs.rmSync(index);
  make(index);
};

test.for([
  ["is deleted", (index) => fs.rmSync(index)],
  ["is empty", (index) => fs.truncateSync(index)],
  ["lacks its last byte", (index) => fs.truncateSync(index, fs.statSync(index).size - 1)],
  ["has more at its end", (index) => fs.appendFileSync(index, "more")],
  ["has become zeros", (index) => fs.writeFileSync(index, Buffer.alloc(fs.statSync(index).size))],
  ["is from another boot", (index) => fs.writeFileSync(index, fs.readFileSync(index).fill("x", 20, 24))],
])("an index that %s gives a true snapshot, and is made anew", async ([, damage]) => {
  const place = await indexed();
  damage(place.index);
  editQuietly(place.ws, "edited");
  await expectTrueSnapshot(place);
  await until(place.readsNothing);
});

test.for([
  ["a directory", replacing((index) => fs.mkdirSync(index))],
  ["a FIFO", replacing((index) => execFileSync("mkfifo", [index]))],
  ["a symlink", replacing((index) => fs.symlinkSync("../../../other", index))],
])("%s in place of the index gives a true snapshot, and nothing else is written", async ([, damage]) => {
  const place = await indexed();
  write(place.root, { other: "other" });
  damage(place.index);
  editQuietly(place.ws, "edited");
  await expectTrueSnapshot(place);
  expect(fs.readFileSync(join(place.root, "other"), "utf8")).toBe("other");
});

test("a wrong bit anywhere in the index gives a true snapshot", async () => {
  const place = await indexed();
  for (let round = 0; round < 24; round++) {
    const bytes = fs.readFileSync(place.index);
    // The header has two lengths, which no checksum covers.
    const at = round < 12 ? bytes[0] + 1 + Math.floor(round * 1.4) : Math.floor((bytes.length * (round - 11)) / 13);
    bytes[at] ^= 1 << (round % 8);
    fs.writeFileSync(place.index, bytes);
    editQuietly(place.ws, round);
    await expectTrueSnapshot(place, `byte ${at}`);
  }
});

test("an older index, and that of a fork, give true snapshots", async () => {
  const place = await indexed();
  const older = fs.readFileSync(place.index);
  const first = await place.ws.snapshot();
  const fork = await place.ws.fork();
  editQuietly(place.ws, "edited");
  fs.rmSync(join(place.ws.path, "d5"), { recursive: true });
  await until(place.readsNothing);

  fs.writeFileSync(place.index, older);
  await expectTrueSnapshot(place);
  fs.copyFileSync(place.index, indexOf(fork));
  expect((await fork.snapshot()).digest).toBe(first.digest);
  fs.copyFileSync(indexOf(fork), place.index);
  await place.ws.revert(first.id);
  expect(readDisk(place.ws.path)).toEqual(readDisk(fork.path));
});
