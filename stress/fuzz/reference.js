/** Strict readers, written from docs/format.md, that say what the right answer is. They share only zstd with varve. */
import { isDeepStrictEqual } from "node:util";
import { sha256, TYPES } from "../../test/format/second-implementation.js";
import { addon } from "../../test/support/addon.js";
import { textOf } from "../../test/support/disk.js";

const MiB = 1024 * 1024;

class Invalid extends Error {}

export function must(holds) {
  if (!holds) throw new Invalid();
}

/** What a reader returns, or undefined if its input is invalid. */
export function ifValid(read) {
  try {
    return read();
  } catch (error) {
    if (error instanceof Invalid) return undefined;
    throw error;
  }
}

const sum = (list, count) => list.reduce((all, item) => all + count(item), 0);
const isAscending = (names) => names.every((name, i) => i === 0 || names[i - 1] < name);
const isName = (name) => /^[^/\0]{1,1024}$/.test(name) && name !== "." && name !== "..";
export const shown = (bytes) => textOf(Buffer.from(bytes, "latin1"));

/** Bytes come out as latin1 strings. */
class Cursor {
  constructor(bytes) {
    this.rest = bytes.toString("latin1");
  }

  take(length) {
    must(length <= this.rest.length);
    const taken = this.rest.slice(0, length);
    this.rest = this.rest.slice(length);
    return taken;
  }

  uint(max = 2 ** 53 - 1) {
    const digits = [];
    do digits.push(this.take(1).charCodeAt(0));
    while (digits.at(-1) >= 128);
    const value = digits.reduceRight((all, digit) => 128 * all + (digit % 128), 0);
    must(value <= max && (digits.length === 1 || digits.at(-1) > 0));
    return value;
  }

  bytes(max) {
    return this.take(this.uint(max));
  }

  tree() {
    const entries = this.uint();
    if (entries === 0) return { entries, files: 0, bytes: 0, hash: "" };
    return { entries, files: this.uint(entries), bytes: this.uint(), hash: this.take(32) };
  }

  xattrs() {
    const xattrs = [];
    for (let left = this.uint(); left > 0; left--) xattrs.push([this.bytes(255), this.bytes(65536)]);
    const names = xattrs.map(([name]) => name);
    must(names.length > 0 && isAscending(["", ...names]) && !names.join().includes("\0"));
    must(sum(names, ({ length }) => length + 1) <= 65536 && sum(xattrs.flat(), ({ length }) => length) <= MiB);
    return xattrs;
  }

  entry() {
    const [name, tag, mode] = [this.bytes(), this.uint(63), this.uint(0o7777)];
    const [uid, gid, time] = [this.uint(2 ** 32 - 1), this.uint(2 ** 32 - 1), this.uint(2 ** 53 - 2)];
    const [mtime, mtimeNs] = [time % 2 ? -(time + 1) / 2 : time / 2, this.uint(1e9 - 1)];
    const [type, link, xattrs] = [TYPES[tag & 7], tag & 16 ? this.bytes() : "", tag & 32 ? this.xattrs() : []];
    must(isName(name) && type && (type === "file" || !(tag & 8)));
    must(!(tag & 16) || (type !== "directory" && link.split("/").every(isName) && link.split("/").length <= 2048));
    const entry = { type, name, link, mode, uid, gid, mtime, mtimeNs, xattrs };
    if (type === "fifo") return entry;
    if (type === "directory") return { ...entry, tree: this.tree() };
    if (type === "symlink") {
      const target = this.bytes(4095);
      must(mode === 0o777 && /^[^\0]+$/.test(target));
      return { ...entry, target };
    }
    if (type !== "file") return { ...entry, major: this.uint(2 ** 32 - 1), minor: this.uint(2 ** 32 - 1) };
    const size = this.uint();
    must(size > 0 || !(tag & 8));
    return { ...entry, size, hash: this.take(size && 32), listed: Boolean(tag & 8) };
  }

  page(tag, readItem) {
    must(this.take(1) === tag);
    const [height, items] = [this.uint(16), []];
    while (this.rest) items.push(readItem(height));
    must(items.length >= 1 && items.length <= 256);
    return { height, items };
  }
}

export function readRoots(hex) {
  must(/^([0-9a-f]{2})*$/.test(hex));
  const cursor = new Cursor(Buffer.from(hex, "hex"));
  must(cursor.take(2) === "R\x01");
  const roots = { files: cursor.tree(), state: cursor.tree() };
  must(!cursor.rest);
  return roots;
}

export function readDirectoryPage(bytes) {
  const cursor = new Cursor(bytes);
  const { height, items } = cursor.page("D", (height) =>
    height ? { first: cursor.bytes(1024), ...cursor.tree() } : cursor.entry(),
  );
  must(isAscending(items.map(({ name, first }) => name ?? first)) && items.every(({ entries }) => entries !== 0));
  return height ? { height, refs: items } : { height, entries: items };
}

export function readExtentPage(bytes, length) {
  const cursor = new Cursor(bytes);
  const { height, items } = cursor.page("E", () => ({ length: cursor.uint(), hash: cursor.bytes() }));
  must(items.every(({ length, hash }) => length > 0 && (hash.length === 32 || (hash === "" && height === 0))));
  must(sum(items, (extent) => extent.length) === length);
  return { height, extents: items };
}

/** A frame's objects. */
export function readFrame(bytes) {
  must(bytes.length >= 16 && bytes[0] >= 1 && bytes[0] <= 3 && bytes.readUInt32LE(12) === 0);
  const [count, stored, length] = [bytes.readUInt16LE(2), bytes.readUInt32LE(4), bytes.readUInt32LE(8)];
  must(count >= 1 && 4 * count <= length && length <= (count === 1 ? 16 : 2) * MiB && stored === bytes.length - 16);
  must(bytes[1] === 0 ? stored === length : bytes[1] === 1 && stored < length);
  const raw = bytes[1] ? unpack(bytes.subarray(16), length) : bytes.subarray(16);
  const sizes = Array.from({ length: count }, (_, slot) => raw.readUInt32LE(length - 4 * (count - slot)));
  must(sum(sizes, (size) => size + 4) === length);
  let end = 0;
  return sizes.map((size) => {
    end += size;
    return raw.subarray(end - size, end);
  });
}

function unpack(stored, length) {
  const raw = Buffer.alloc(length);
  try {
    must(addon.decompress(raw, stored) === length);
  } catch {
    throw new Invalid();
  }
  return raw;
}

/** An entry as `readView` shows it, with `data` for a file's bytes. */
export function describe({ type, mode, uid, gid, mtime, mtimeNs, xattrs, link, data, target, major, minor }) {
  const text = data?.length <= 200 && data.toString();
  const content =
    data && (text !== false && Buffer.from(text).equals(data) ? text : `sha256:${sha256(data).toString("hex")}`);
  return {
    ...{ type, mode, uid, gid, mtimeNs: String(BigInt(mtime) * 10n ** 9n + BigInt(mtimeNs)) },
    xattrs: Object.fromEntries(xattrs.map(([name, value]) => [shown(name), btoa(value)])),
    ...(link && { hardLink: shown(link) }),
    ...(type === "file" && { size: data.length, content }),
    ...(type === "symlink" && { target: shown(target) }),
    ...(type.endsWith("device") && { device: { major, minor } }),
  };
}

/** All below a tree, as `readView` shows it. `objects` has them by their hashes in hex. */
export function readTree(objects, root) {
  function get(hash) {
    const object = objects.get(Buffer.from(hash, "latin1").toString("hex"));
    must(object);
    return object;
  }

  function pieces({ hash, length }, height) {
    if (height === -1) {
      must(hash ? get(hash).length === length : length >= 4096);
      return [hash ? get(hash) : Buffer.alloc(length)];
    }
    const page = readExtentPage(get(hash), length);
    must(page.height === (height ?? page.height));
    return page.extents.flatMap((extent) => pieces(extent, page.height - 1));
  }

  function entriesOf(tree, height) {
    if (tree.entries === 0) return [];
    const page = readDirectoryPage(get(tree.hash));
    const entries = page.entries ?? page.refs.flatMap((ref) => entriesOf(ref, page.height - 1));
    must(page.height === (height ?? page.height) && entries[0].name === (tree.first ?? entries[0].name));
    must(isAscending(entries.map(({ name }) => name)));
    must(tree.entries === sum(entries, (entry) => 1 + (entry.tree?.entries ?? 0)));
    must(tree.files === sum(entries, (entry) => entry.tree?.files ?? Number(entry.type === "file")));
    must(tree.bytes === sum(entries, (entry) => entry.tree?.bytes ?? entry.size ?? 0));
    return entries;
  }

  function walk(tree, prefix) {
    return entriesOf(tree).flatMap((entry) => {
      const { name, size, hash, listed } = entry;
      const parts = size ? pieces({ hash, length: size }, listed ? undefined : -1) : [];
      must(parts.length <= 2 * Math.ceil((size ?? 0) / 4096) + 1);
      const own = [shown(prefix + name), describe({ ...entry, data: Buffer.concat(parts) })];
      return [own, ...(entry.tree ? walk(entry.tree, `${prefix}${name}/`) : [])];
    });
  }

  return walk(root, "");
}

/** Whether each hard-link marker among `[path, entry]`, in the order of a walk, names the first of several alike. */
export function hasSoundLinks(listing) {
  return listing.every(([, entry]) => {
    if (!entry.hardLink) return true;
    const group = listing.filter(([, { hardLink }]) => hardLink === entry.hardLink);
    return group.length > 1 && group[0][0] === entry.hardLink && isDeepStrictEqual(group[0][1], entry);
  });
}
