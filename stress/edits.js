/** What a program in a sandbox does to its files, by seeded choice. */
import * as fs from "node:fs";
import { join } from "node:path";
import { noise } from "../test/support/bytes.js";
import { setXattr } from "../test/support/disk.js";

/** No hard link joins two of these, so one can be reverted without the others. */
export const TOP_DIRECTORIES = ["src", "lib", "data"];
const NAMES = ["a", "b", "c", "d", "e", "f", "g", "é [x]"];
/** Few, so that what gc has just found dead is often written again. */
const VARIANTS = 200;

function bytes(random) {
  const variant = random.below(VARIANTS);
  // One in 50 takes several chunks.
  return noise(variant % 50 === 0 ? 300_000 + variant : 20 * variant, variant);
}

function vacate(path) {
  fs.rmSync(path, { recursive: true, force: true });
  return path;
}

const isFile = (path) => fs.lstatSync(path, { throwIfNoEntry: false })?.isFile();

const write = (path, _, random) => fs.writeFileSync(vacate(path), bytes(random));

/** Each gets two different names in one directory, which may hold anything or nothing. */
const EDITS = [
  write,
  write,
  write,
  write,
  vacate,
  (path, _, random) => isFile(path) && fs.appendFileSync(path, bytes(random).subarray(0, 500)),
  (path, _, random) => isFile(path) && fs.chmodSync(path, random.pick([0o600, 0o644, 0o755])),
  (path, _, random) => isFile(path) && setXattr(path, "user.note", String(random.below(3))),
  (path, other) => isFile(path) && fs.linkSync(path, vacate(other)),
  (path, other) => isFile(path) && fs.renameSync(path, vacate(other)),
  (path, _, random) => fs.symlinkSync(random.pick(NAMES), vacate(path)),
  (path, _, random) => {
    fs.mkdirSync(join(vacate(path), "empty"), { recursive: true });
    write(join(path, "file"), undefined, random);
  },
];

/** Makes `count` edits to a workspace's files, and always changes its state. */
export function edit({ path, statePath }, random, count) {
  for (let done = 0; done < count; done++) {
    const directory = join(path, random.pick(TOP_DIRECTORIES), random.pick(["", "deep/er"]));
    fs.mkdirSync(directory, { recursive: true });
    const name = random.pick(NAMES);
    const other = random.pick(NAMES.filter((each) => each !== name));
    random.pick(EDITS)(join(directory, name), join(directory, other), random);
  }
  fs.writeFileSync(join(statePath, "memory"), noise(5000, random.fraction()));
}
