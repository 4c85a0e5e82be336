import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";

const BLOCK = Buffer.alloc(4096, 1);
const BULK_MARGIN = 1024 * 1024;

/** Repeats `take` until the disk refuses, and returns how often it worked. */
function untilFull(take) {
  for (let count = 0; ; count++) {
    try {
      take(count);
    } catch (error) {
      if ([constants.errno.ENOSPC, constants.errno.EDQUOT].includes(-error.errno)) return count;
      throw error;
    }
  }
}

/** Takes up the space or the inodes of a filesystem, in a directory of its own at the top of that. */
export class Filler {
  #directory;
  #file;

  constructor(mountPoint) {
    this.#directory = join(mountPoint, "filler");
    this.#file = join(this.#directory, "blocks");
    fs.mkdirSync(this.#directory);
    fs.writeFileSync(this.#file, "");
  }

  /** Leaves `room` blocks free. */
  takeBlocks(room = 0) {
    const { bavail, bsize } = fs.statfsSync(this.#directory);
    const bulk = bavail * bsize - BULK_MARGIN;
    const size = () => fs.statSync(this.#file).size;
    if (bulk > 0) spawnSync("fallocate", ["--offset", size(), "--length", bulk, this.#file]);
    const descriptor = fs.openSync(this.#file, "a");
    try {
      // A sync may give back what a filesystem had set aside for delayed writes.
      while (untilFull(() => fs.writeSync(descriptor, BLOCK)) > 0) fs.fsyncSync(descriptor);
      if (room > 0) fs.ftruncateSync(descriptor, size() - room * BLOCK.length);
    } finally {
      fs.closeSync(descriptor);
    }
  }

  /** Leaves `room` inodes free. */
  takeInodes(room = 0) {
    const directory = this.#directory;
    const first = fs.readdirSync(directory).length;
    const count = untilFull((index) => fs.writeFileSync(join(directory, String(first + index)), ""));
    for (let index = 0; index < Math.min(room, count); index++) fs.rmSync(join(directory, String(first + index)));
  }

  remove() {
    fs.rmSync(this.#directory, { recursive: true });
  }
}
