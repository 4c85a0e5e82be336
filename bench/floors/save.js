/** The floor of a first snapshot: walk, read, hash, compress, write and sync packs, and index them in SQLite. */
import { closeSync, fsyncSync, openSync, readlinkSync } from "node:fs";
import { walk } from "./walk.js";
import { shareOut } from "./workers.js";

export const FRAME_BYTES = 1 << 20;
const FRAME_PIECES = 256;

/** A file of one piece has its mode and mtime in `pieces`. Directories, symlinks and larger files are `others`. */
const SCHEMA = `CREATE TABLE frames (id INTEGER PRIMARY KEY, pack, start, size);
  CREATE TABLE pieces (id INTEGER PRIMARY KEY, frame, path, mode, mtime, at, length, hash);
  CREATE TABLE others (frame, path, mode, mtime, target)`;

function* framesOf(tree, addOther) {
  let frame = { id: 0, firstPiece: 0, bytes: 0, pieces: [] };
  for (const [path, stat] of walk(tree)) {
    const whole = stat.isFile() && stat.size <= FRAME_BYTES;
    const [mode, mtime] = [stat.mode, stat.mtimeMs / 1000];
    if (!whole) addOther.run(frame.id, path, mode, mtime, stat.isSymbolicLink() ? readlinkSync(tree + path) : null);
    if (!stat.isFile()) continue;
    for (let at = 0; at === 0 || at < stat.size; at += FRAME_BYTES) {
      const length = Math.min(FRAME_BYTES, stat.size - at);
      if (frame.bytes + length > FRAME_BYTES || frame.pieces.length === FRAME_PIECES) {
        yield frame;
        frame = { id: frame.id + 1, firstPiece: frame.firstPiece + frame.pieces.length, bytes: 0, pieces: [] };
      }
      frame.pieces.push({ path, mode: whole ? mode : null, mtime, at, length });
      frame.bytes += length;
    }
  }
  yield frame;
}

export async function save(tree, store, index) {
  index.exec(`PRAGMA synchronous = FULL; BEGIN; ${SCHEMA}`);
  const addFrame = index.prepare("INSERT INTO frames VALUES (?, ?, ?, ?)");
  const addPiece = index.prepare("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  const frames = framesOf(tree, index.prepare("INSERT INTO others VALUES (?, ?, ?, ?, ?)"));
  await shareOut(
    "save",
    { tree, store, frameBytes: FRAME_BYTES },
    frames,
    (frame, { hashes, pack, start, size }) => {
      addFrame.run(frame.id, pack, start, size);
      for (const [i, { path, mode, mtime, at, length }] of frame.pieces.entries()) {
        addPiece.run(frame.firstPiece + i, frame.id, path, mode, mtime, at, length, hashes[i]);
      }
    },
  );
  const directory = openSync(store, "r");
  fsyncSync(directory);
  closeSync(directory);
  index.exec("COMMIT");
}
