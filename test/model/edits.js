/** What a program in the sandbox may do to its files. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { noise } from "../support/bytes.js";
import { readDisk, setXattr } from "../support/disk.js";

/** Few, so that edits meet. "a.b" sorts between "a" and "a/b" as text, but not as a path. */
const NAMES = ["a", "a.b", "b", "c", "é [x]"];
/** No page holds more than 256 entries, and no chunk more than 256 KiB. */
const PAGED_ENTRIES = 260;
const MULTI_CHUNK_BYTES = 300_000;
const MODES = [0o700, 0o755, 0o750, 0o4755, 0o1777];

export const pick = (items, number) => items[number % items.length];

function writeAt(path, bytes, position) {
  const descriptor = fs.openSync(path, "r+");
  fs.writeSync(descriptor, bytes, 0, bytes.length, position);
  fs.closeSync(descriptor);
}

function vacate(path) {
  fs.rmSync(path, { recursive: true, force: true });
  return path;
}

const contains = (outer, inner) => `${inner}/`.startsWith(`${outer}/`);

/** `spot` is a name in some directory, taken or not. `file` and `entry` exist, unless they are undefined. */
const EDITS = {
  write: ({ spot, n }) => fs.writeFileSync(vacate(spot), `text ${n % 8}`),
  overwrite: ({ file, n }) => file && fs.writeFileSync(file, `text ${n % 8}`),
  append: ({ file, n }) => file && fs.appendFileSync(file, `more ${n}`),
  disguisedRewrite({ file, n }) {
    const stat = file && fs.statSync(file, { bigint: true });
    if (!stat?.size) return;
    writeAt(file, noise(1, n), n % Number(stat.size));
    execFileSync("touch", ["-m", "-d", `@${String(stat.mtimeNs).replace(/\d{9}$/, ".$&")}`, file]);
  },
  truncate: ({ file, n }) => file && fs.truncateSync(file, n % (2 * fs.statSync(file).size + 1)),
  delete: ({ entry }) => entry && vacate(entry),
  rename: ({ entry, spot }) =>
    entry && !contains(entry, spot) && !contains(spot, entry) && fs.renameSync(entry, vacate(spot)),
  changeType({ entry }) {
    if (!entry) return;
    if (fs.lstatSync(entry).isDirectory()) fs.writeFileSync(vacate(entry), "was a directory");
    else fs.mkdirSync(join(vacate(entry), "b"), { recursive: true });
  },
  chmod: ({ entry, n }) => entry && !fs.lstatSync(entry).isSymbolicLink() && fs.chmodSync(entry, pick(MODES, n)),
  utimes: ({ entry, n }) => entry && fs.lutimesSync(entry, 1e9, 1e9 + n / 8),
  xattr: ({ file, n }) => file && setXattr(file, "user.note", String(n % 3)),
  symlink: ({ spot, n }) => fs.symlinkSync(pick([...NAMES, "missing/target"], n), vacate(spot)),
  hardLink: ({ file, spot }) => file && !contains(spot, file) && fs.linkSync(file, vacate(spot)),
  emptyDirectory: ({ spot }) => fs.mkdirSync(vacate(spot)),
  nestedFile({ spot, n }) {
    fs.mkdirSync(join(vacate(spot), "a"), { recursive: true });
    fs.writeFileSync(join(spot, "a", pick(NAMES, n)), `nested ${n % 4}`);
  },
  sparseFile({ spot, n }) {
    fs.writeFileSync(vacate(spot), "");
    fs.truncateSync(spot, 400_000);
    writeAt(spot, noise(5000, n), 390 * n);
  },
  multiChunkFile: ({ spot, n }) => fs.writeFileSync(vacate(spot), noise(MULTI_CHUNK_BYTES, n % 3)),
  pagedDirectory({ spot, n }) {
    fs.mkdirSync(vacate(spot));
    for (let i = 0; i < PAGED_ENTRIES; i++) fs.symlinkSync(`to ${i}`, join(spot, `${n % 2}-${i}`));
  },
};

const RARE = { pagedDirectory: 1, sparseFile: 2, multiChunkFile: 2 };
const number = fc.noBias(fc.nat(999));

export const anyEdit = fc.record({
  kind: fc.oneof(...Object.keys(EDITS).map((kind) => ({ arbitrary: fc.constant(kind), weight: RARE[kind] ?? 5 }))),
  area: fc.constantFrom("files", "files", "files", "state"),
  choices: fc.tuple(number, number, number, number),
});

export function applyEdit(root, { kind, choices: [which, where, name, n] }) {
  const all = Object.entries(readDisk(root));
  const paths = (wanted) => all.filter(([, entry]) => wanted(entry)).map(([path]) => join(root, path));
  EDITS[kind]({
    n,
    spot: join(pick([root, ...paths(({ type }) => type === "directory")], where), pick(NAMES, name)),
    file: pick(
      paths(({ type }) => type === "file"),
      which,
    ),
    // A paged directory must not draw nearly all the edits.
    entry: pick(
      paths(({ target }) => n % 4 === 0 || !target?.startsWith("to ")),
      which,
    ),
  });
}
