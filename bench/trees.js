/** Makes, edits and compares the directories that the scenarios work on. It uses none of varve. */
import { createCipheriv, createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";

const EDITED_FILES = 10;
const SMALL_FILE_BYTES = 64 * 1024;
const block = Buffer.alloc(4 << 20);

function* walk(root, directory = "") {
  for (const name of fs.readdirSync(join(root, directory)).sort()) {
    const path = directory ? `${directory}/${name}` : name;
    const stat = fs.lstatSync(`${root}/${path}`, { bigint: true });
    yield [path, stat];
    if (stat.isDirectory()) yield* walk(root, path);
  }
}

function hashFile(path) {
  const hash = createHash("sha256");
  const fd = fs.openSync(path, "r");
  for (let length = fs.readSync(fd, block); length > 0; length = fs.readSync(fd, block)) {
    hash.update(block.subarray(0, length));
  }
  fs.closeSync(fd);
  return hash.digest("hex");
}

/** What a directory holds, by path. Files that the kernel shows as untouched since `earlier` are not read again. */
export function survey(root, earlier) {
  const entries = new Map();
  for (const [path, stat] of walk(root)) {
    const entry = { mode: Number(stat.mode), content: "" };
    if (stat.isSymbolicLink()) entry.content = fs.readlinkSync(join(root, path));
    if (stat.isFile()) {
      const known = earlier?.get(path);
      entry.identity = `${stat.ino} ${stat.ctimeNs} ${stat.size}`;
      entry.content = known?.identity === entry.identity ? known.content : hashFile(join(root, path));
      entry.mtime = stat.mtimeNs;
      entry.size = Number(stat.size);
      entry.links = Number(stat.nlink);
    }
    entries.set(path, entry);
  }
  return entries;
}

/**
 * Peers answer for types, bytes and the executable bit, which is all that git keeps. varve and its floor answer for
 * modes and mtimes too. Returns its survey, which spares a later check of the same directory most of its reading.
 */
export function verify(tool, root, expected, earlier = expected) {
  const isExact = tool === "varve" || tool === "floor";
  const modeBits = isExact ? ~0 : fs.constants.S_IFMT | fs.constants.S_IXUSR;
  const actual = survey(root, earlier);
  const fail = (path, how) => {
    throw new Error(`${tool} restored a wrong tree: ${path} ${how}.`);
  };
  for (const path of actual.keys()) if (!expected.has(path)) fail(path, "should not be there");
  for (const [path, want] of expected) {
    const got = actual.get(path) ?? fail(path, "is missing");
    if (got.content !== want.content) fail(path, "has other content");
    if ((got.mode ^ want.mode) & modeBits) fail(path, "has another type or mode");
    if (isExact && got.mtime !== want.mtime) fail(path, "has another mtime");
  }
  return actual;
}

export function verifyRead({ hash }, path, expected) {
  if (hash !== expected.get(path).content) throw new Error(`varve read other bytes than those of ${path}.`);
}

/** The total length of the files below a directory. Hard links to one file count once. */
export function bytesIn(root) {
  const sizes = new Map();
  for (const [, stat] of walk(root)) if (stat.isFile()) sizes.set(stat.ino, Number(stat.size));
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
}

export function filesOf(entries) {
  return [...entries].filter(([, entry]) => entry.size !== undefined);
}

/** Ten small files, spread evenly over the tree. Each `offset` gives other ones. */
export function pickFiles(entries, offset = 0) {
  const small = filesOf(entries).filter(
    ([, { size, links, mode }]) => size > 0 && size <= SMALL_FILE_BYTES && links === 1 && mode & 0o200,
  );
  if (small.length < EDITED_FILES) throw new Error(`A corpus needs ${EDITED_FILES} small, writable files.`);
  const stride = Math.floor(small.length / EDITED_FILES);
  return Array.from({ length: EDITED_FILES }, (_, i) => small[(i * stride + offset) % small.length][0]);
}

export function editFiles(root, paths, mark = randomBytes(8).toString("hex")) {
  for (const path of paths) fs.appendFileSync(join(root, path), `\n// edit ${mark}\n`);
}

/** Files of 2 KiB, ten to a directory. */
export function writeSmallTree(root, files = 100) {
  for (let i = 0; i < files; i++) {
    const path = join(root, `package-${i % Math.ceil(files / 10)}`, "src", `file-${i}.txt`);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, randomBytes(1024).toString("hex"));
  }
}

/** Files of up to 1 KiB, no two alike. Unless they are all in one `wide` directory, none has over 100 entries. */
export function writeManyFiles(root, count, { wide }) {
  let directory = root;
  for (let i = 0; i < count; i++) {
    if (!wide && i % 100 === 0) {
      directory = join(root, `group-${Math.floor(i / 10_000)}`, `package-${i / 100}`);
      fs.mkdirSync(directory, { recursive: true });
    }
    const digest = createHash("sha256").update(String(i)).digest("hex");
    const text = `export const value${i} = "${digest}";\n`.repeat(1 + (i % 10));
    fs.writeFileSync(`${directory}/${digest.slice(0, 6)}-${i}.js`, text);
  }
}

/** Bytes that neither repeat nor compress, the same for the same seed. One more byte goes in at `insertAt`. */
export function writeNoise(path, length, { seed = randomBytes(16), insertAt = -1 } = {}) {
  const noise = createCipheriv("aes-128-ctr", seed, Buffer.alloc(16));
  const zeros = Buffer.alloc(block.length);
  const fd = fs.openSync(path, "w");
  for (let at = 0; at < length; ) {
    if (at === insertAt) fs.writeFileSync(fd, "!");
    const end = Math.min(at + zeros.length, at < insertAt ? insertAt : length);
    fs.writeFileSync(fd, noise.update(zeros.subarray(0, end - at)));
    at = end;
  }
  fs.closeSync(fd);
}
