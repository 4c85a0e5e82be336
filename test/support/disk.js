/**
 * Reads a real directory, or a view, into one shape: `{ [path]: { type, mode, uid, gid, mtimeNs, xattrs, ... } }`.
 * It shares no code with the library, so the two can be held against each other.
 */
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import koffi from "koffi";

const libc = koffi.load(null);
const llistxattr = libc.func("long llistxattr(void *, void *, long)");
const lgetxattr = libc.func("long lgetxattr(void *, void *, void *, long)");
const lsetxattr = libc.func("int lsetxattr(void *, void *, void *, long, int)");

const TYPES = {
  [fs.constants.S_IFREG]: "file",
  [fs.constants.S_IFDIR]: "directory",
  [fs.constants.S_IFLNK]: "symlink",
  [fs.constants.S_IFIFO]: "fifo",
  [fs.constants.S_IFCHR]: "char-device",
  [fs.constants.S_IFBLK]: "block-device",
  [fs.constants.S_IFSOCK]: "socket",
};
const MAX_SHOWN_BYTES = 200;
const buffer = Buffer.alloc(1024 * 1024);

/** Bytes as the API shows them: each one that is not UTF-8 becomes a lone surrogate. */
export function textOf(bytes) {
  if (isUtf8(bytes)) return bytes.toString();
  const length = [1, 2, 3, 4].find((count) => isUtf8(bytes.subarray(0, count)));
  const first = length ? bytes.toString("utf8", 0, length) : String.fromCharCode(0xdc00 + bytes[0]);
  return first + textOf(bytes.subarray(length ?? 1));
}

/** The reverse, for handing such a path to `node:fs`. */
export function bytesOf(text) {
  const encode = (char) => Buffer.from(/^[\udc80-\udcff]$/.test(char) ? [char.charCodeAt(0) - 0xdc00] : char);
  return Buffer.concat([...text].map(encode));
}

const cString = (bytes) => Buffer.concat([bytes, Buffer.alloc(1)]);

export function setXattr(path, name, value) {
  const bytes = Buffer.from(value);
  if (lsetxattr(cString(bytesOf(path)), cString(bytesOf(name)), cString(bytes), bytes.length, 0) !== 0) {
    throw new Error(`Cannot set ${name} on ${path}: errno ${koffi.errno()}`);
  }
}

function xattrsOf(path) {
  const length = Math.max(0, llistxattr(cString(path), buffer, 65536));
  const names = buffer.toString("latin1", 0, length).split("\0").slice(0, -1);
  const read = (name) => buffer.toString("base64", 0, lgetxattr(cString(path), cString(name), buffer, 65536));
  return Object.fromEntries(
    names
      .filter((name) => name !== "security.selinux")
      .map((name) => Buffer.from(name, "latin1"))
      .map((name) => [textOf(name), read(name)]),
  );
}

/** Gathers a file's bytes. A short text stands for itself, so that a failure is easy to read. */
class Content {
  #hash = createHash("sha256");
  #head = Buffer.alloc(0);
  #size = 0;

  add(bytes) {
    this.#hash.update(bytes);
    this.#size += bytes.length;
    if (this.#size <= MAX_SHOWN_BYTES) this.#head = Buffer.concat([this.#head, bytes]);
  }

  describe() {
    const isShown = this.#size <= MAX_SHOWN_BYTES && isUtf8(this.#head);
    return { size: this.#size, content: isShown ? this.#head.toString() : `sha256:${this.#hash.digest("hex")}` };
  }
}

function withDescriptor(path, work) {
  const descriptor = fs.openSync(path, "r");
  try {
    return work(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function contentOf(descriptor) {
  const content = new Content();
  for (let count = fs.readSync(descriptor, buffer); count > 0; count = fs.readSync(descriptor, buffer)) {
    content.add(buffer.subarray(0, count));
  }
  return content.describe();
}

/** Each directory before its content, siblings in byte order. It goes by descriptor, so a path may have any length. */
function walk(directory, prefix, visit) {
  withDescriptor(directory, (descriptor) => {
    const here = `/proc/self/fd/${descriptor}/`;
    for (const name of fs.readdirSync(here, "buffer").sort(Buffer.compare)) {
      const [path, handle] = [prefix + textOf(name), Buffer.concat([Buffer.from(here), name])];
      const stat = fs.lstatSync(handle, { bigint: true });
      visit(path, stat, handle);
      if (stat.isDirectory()) walk(handle, `${path}/`, visit);
    }
  });
}

function describe(stat, handle) {
  const type = TYPES[Number(stat.mode) & fs.constants.S_IFMT];
  const [mode, uid, gid] = [Number(stat.mode) & 0o7777, Number(stat.uid), Number(stat.gid)];
  const entry = { type, mode, uid, gid, mtimeNs: String(stat.mtimeNs), xattrs: xattrsOf(handle) };
  if (type === "file") return { ...entry, ...withDescriptor(handle, contentOf) };
  if (type === "symlink") return { ...entry, target: textOf(fs.readlinkSync(handle, "buffer")) };
  if (!type.endsWith("-device")) return entry;
  const rdev = Number(stat.rdev);
  return { ...entry, device: { major: (rdev >>> 8) & 0xfff, minor: (rdev & 0xff) | ((rdev >>> 12) & 0xfff00) } };
}

/** Everything below `root`. Each member of a hard-link group has `hardLink`, the path of its first member. */
export function readDisk(root) {
  const entries = [];
  const firsts = new Map();
  walk(root, "", (path, stat, handle) => {
    const entry = describe(stat, handle);
    const inode = `${stat.dev}:${stat.ino}`;
    const first = firsts.get(inode);
    if (first) entry.hardLink = first.entry.hardLink = first.path;
    else if (!stat.isDirectory()) firsts.set(inode, { path, entry });
    entries.push([path, entry]);
  });
  return Object.fromEntries(entries);
}

/** The same of a view, or of its `state`. */
export async function readView(tree) {
  const entries = [];
  for await (const { path, name, size, contentId, ...entry } of tree.walk()) {
    if (entry.type === "file") {
      const content = new Content();
      for await (const block of tree.createReadStream(path)) content.add(block);
      Object.assign(entry, content.describe(), { size });
    }
    entries.push([path, entry]);
  }
  return Object.fromEntries(entries);
}

/** The same of a snapshot's files, or with `area` "state", of its state. */
export async function readSnapshot(store, ref, area = "files") {
  const view = await store.snapshots.view(ref);
  try {
    return await readView(area === "state" ? view.state : view);
  } finally {
    await view.close();
  }
}

/** A reading without some fields, such as "mtimeNs". */
export function without(reading, ...fields) {
  const strip = (entry) => Object.fromEntries(Object.entries(entry).filter(([field]) => !fields.includes(field)));
  return Object.fromEntries(Object.entries(reading).map(([path, entry]) => [path, strip(entry)]));
}

/** A reading's regular files alone, as `{ "a/b.txt": "text" }`. */
export function texts(reading) {
  const files = Object.entries(reading).filter(([, { type }]) => type === "file");
  return Object.fromEntries(files.map(([path, { content }]) => [path, content]));
}

/** The inode, mtime and ctime of everything below `root`: they stay the same exactly where nothing was touched. */
export function readInodes(root) {
  const entries = [];
  walk(root, "", (path, { ino, mtimeNs, ctimeNs }) => entries.push([path, `${ino} ${mtimeNs} ${ctimeNs}`]));
  return Object.fromEntries(entries);
}
