/**
 * Stands for code in a sandbox: it keeps exchanging some directories with symlinks to one target, until its parent is
 * gone. Each exchange is one step, so the name is always there, as the one or the other.
 */
import { mkdirSync, symlinkSync } from "node:fs";
import koffi from "koffi";

const AT_FDCWD = -100;
const RENAME_EXCHANGE = 2;
const renameat2 = koffi.load(null).func("int renameat2(int, const char *, int, const char *, uint32_t)");
const [target, ...paths] = process.argv.slice(2);
const sleeper = new Int32Array(new SharedArrayBuffer(4));

function exchange(path) {
  if (renameat2(AT_FDCWD, path, AT_FDCWD, `${path}.other`, RENAME_EXCHANGE) === 0) return;
  for (const make of [() => symlinkSync(target, `${path}.other`), () => mkdirSync(path)]) {
    try {
      make();
    } catch {}
  }
}

for (const path of paths) exchange(path);
console.log("started");
for (const parent = process.ppid; process.ppid === parent; ) {
  exchange(paths[Math.floor(Math.random() * paths.length)]);
  // A process that wakes often gets between two system calls of another, even on one core.
  Atomics.wait(sleeper, 0, 0, Math.random() ** 4);
}
