/** The floor of a fork: read, decompress, check each hash, and create the files with their modes and mtimes. */
import { chmodSync, constants, lutimesSync, mkdirSync, symlinkSync } from "node:fs";
import { FRAME_BYTES } from "./save.js";
import { shareOut } from "./workers.js";

const isDirectory = (mode) => (mode & constants.S_IFMT) === constants.S_IFDIR;

/** Makes each directory just before the first frame that needs it, while the workers are busy with earlier ones. */
function* framesOf(index, tree, others) {
  const frames = index.prepare("SELECT * FROM frames ORDER BY id").all();
  const pieces = index.prepare("SELECT frame, path, mode, mtime, at, length, hash FROM pieces ORDER BY id").raw();
  const rows = pieces.iterate();
  let [row, made] = [rows.next().value, 0];
  for (const frame of frames) {
    for (; others[made]?.frame <= frame.id; made++) {
      const { path, mode, target } = others[made];
      if (isDirectory(mode)) mkdirSync(tree + path, mode | 0o700);
      else if (target !== null) symlinkSync(target, tree + path);
    }
    frame.pieces = [];
    for (; row?.[0] === frame.id; row = rows.next().value) {
      const [, path, mode, mtime, at, length, hash] = row;
      frame.pieces.push({ path, mode, mtime, at, length, hash });
    }
    yield frame;
  }
}

export async function restore(store, index, tree) {
  process.umask(0);
  mkdirSync(tree, 0o755);
  const others = index.prepare("SELECT * FROM others ORDER BY rowid").all();
  await shareOut("restore", { tree, store, frameBytes: FRAME_BYTES }, framesOf(index, tree, others));
  for (const { path, mode, mtime, target } of others.reverse()) {
    // mkdir has set all but the rare modes.
    const hasMode = target !== null || (isDirectory(mode) && (mode & 0o7700) === 0o700);
    if (!hasMode) chmodSync(tree + path, mode);
    lutimesSync(tree + path, mtime, mtime);
  }
}
