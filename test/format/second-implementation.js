/** The formats once more, written from docs/format.md alone. It checks the document, and forges images. */
import { createHash } from "node:crypto";
import * as zstd from "../support/zstd.js";

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest();
const asBytes = (part) => (typeof part === "string" ? Buffer.from(part) : part);
export const join = (...parts) => Buffer.concat(parts.flat(Number.POSITIVE_INFINITY).map(asBytes));

export function fixed(value, length) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes.subarray(0, length);
}

export function uint(value) {
  const bytes = [];
  for (let rest = value; bytes.length === 0 || rest > 0; rest = Math.floor(rest / 128)) {
    bytes.push((rest % 128) + (rest >= 128 ? 128 : 0));
  }
  return Buffer.from(bytes);
}

export const sized = (bytes) => join(uint(Buffer.byteLength(bytes)), bytes);
const tree = ({ entries, files, bytes, hash }) =>
  entries ? join(uint(entries), uint(files), uint(bytes), hash) : uint(0);

function mix(value) {
  let x = value;
  x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return x ^ (x >>> 16);
}

/** Extents as `{ length }` for zeros and `{ length, bytes }` for chunks. */
export function cut(file) {
  const extents = [];
  const stretch = (from, to) => {
    for (let start = from; start < to; ) {
      let [end, hash] = [start, 0];
      do hash = ((hash << 1) + mix(file[end++] + 1)) | 0;
      while (end < to && end - start < 262144 && !(end - start >= 65536 && hash >>> 17 === 0));
      extents.push({ length: end - start, bytes: file.subarray(start, end) });
      start = end;
    }
  };
  let done = 0;
  for (let at = 0; at < file.length; at++) {
    const start = at;
    while (file[at] === 0) at++;
    if (at - start < 4096) continue;
    stretch(done, start);
    extents.push({ length: at - start });
    done = at;
  }
  stretch(done, file.length);
  return extents;
}

export const TYPES = ["file", "directory", "symlink", "fifo", "char-device", "block-device"];
export const EMPTY = { entries: 0, files: 0, bytes: 0 };

/** Builds objects, and images of them. It checks nothing. */
export class Forge {
  objects = new Map();

  put(bytes) {
    this.objects.set(sha256(bytes).toString("hex"), bytes);
    return sha256(bytes);
  }

  /** Items are `{ encoded, boundary }`; `up` makes the item for a finished page. */
  #paged(tag, leafItems, up) {
    for (let [items, height] = [leafItems, 0]; ; height++) {
      const above = [];
      let [page, length] = [[], 2];
      for (const [index, item] of items.entries()) {
        page.push(item);
        length += item.encoded.length;
        const isFull = page.length === 256 || (page.length >= 2 && length >= 65536);
        if (!isFull && !(page.length >= 32 && (item.boundary & 31) === 0) && index < items.length - 1) continue;
        above.push(
          up(
            page,
            this.put(
              join(
                tag,
                uint(height),
                page.map(({ encoded }) => encoded),
              ),
            ),
          ),
        );
        [page, length] = [[], 2];
      }
      if (above.length === 1) return above[0];
      items = above;
    }
  }

  content(file, extents = cut(Buffer.from(file))) {
    if (extents.length === 0) return { size: 0 };
    if (extents.length === 1 && extents[0].bytes)
      return { size: extents[0].length, hash: this.put(extents[0].bytes) };
    const item = (length, hash) => ({
      length,
      hash,
      encoded: join(uint(length), sized(hash ?? "")),
      boundary: hash?.[0] ?? 1,
    });
    const items = extents.map(({ length, bytes }) => item(length, bytes && this.put(bytes)));
    const top = this.#paged("E", items, (page, hash) =>
      item(
        page.reduce((sum, { length }) => sum + length, 0),
        hash,
      ),
    );
    return { size: top.length, hash: top.hash, listed: true };
  }

  #entry({ name, type = "file", mode = 0o644, uid = 0, gid = 0, mtimeNs = 0n, link, xattrs = [], ...rest }) {
    const nanoseconds = ((mtimeNs % 1000000000n) + 1000000000n) % 1000000000n;
    const seconds = Number((mtimeNs - nanoseconds) / 1000000000n);
    const tag = TYPES.indexOf(type) + (rest.listed ? 8 : 0) + (link ? 16 : 0) + (xattrs.length ? 32 : 0);
    const payload = {
      file: () => [uint(rest.size), rest.hash ?? ""],
      directory: () => tree(rest.tree),
      symlink: () => sized(rest.target),
      fifo: () => [],
    }[type]?.() ?? [uint(rest.major), uint(rest.minor)];
    const below = rest.tree ?? { ...EMPTY, files: type === "file" ? 1 : 0, bytes: rest.size ?? 0 };
    return {
      first: name,
      entries: below.entries + 1,
      files: below.files,
      bytes: below.bytes,
      boundary: mix(Buffer.from(name).reduce((hash, byte) => Math.imul(hash ^ byte, 0x01000193), 0x811c9dc5)),
      encoded: join(
        sized(name),
        [tag, mode, uid, gid, seconds < 0 ? -2 * seconds - 1 : 2 * seconds, Number(nanoseconds)].map(uint),
        link ? sized(link) : [],
        xattrs.length ? [uint(xattrs.length), xattrs.flat().map(sized)] : [],
        payload,
      ),
    };
  }

  /** The tree of some entries, in the order given. */
  directory(entries) {
    if (entries.length === 0) return EMPTY;
    return this.#paged(
      "D",
      entries.map((entry) => this.#entry(entry)),
      (page, hash) => {
        const sum = (total) => page.reduce((all, item) => all + item[total], 0);
        const ref = {
          first: page[0].first,
          entries: sum("entries"),
          files: sum("files"),
          bytes: sum("bytes"),
          hash,
        };
        return { ...ref, boundary: hash[0], encoded: join(sized(ref.first), tree(ref)) };
      },
    );
  }

  snapshot(files, fields = {}, state = EMPTY) {
    const roots = join("R", uint(1), tree(files), tree(state));
    const stats = {
      entries: 0,
      files: 0,
      bytes: 0,
      stateBytes: 0,
      added: 0,
      modified: 0,
      deleted: 0,
      changedBytes: 0,
    };
    return {
      ...{ id: "f".repeat(32), roots: roots.toString("hex"), digest: `sha256:${sha256(roots).toString("hex")}` },
      ...{ ancestors: [], name: "forged", description: null, labels: {}, compat: {}, config: null, createdAt: 0 },
      ...{ workspace: null, ignored: [], exclude: [], maxFileSize: null, skipped: [], unstable: [], stats },
      ...fields,
    };
  }

  /** With one raw frame for each object. */
  image(snapshots, { version, base = null, history, ...packOptions } = {}) {
    const frames = [...this.objects.values()].map((object) => frameOf([object]));
    return imageOf(Buffer.from(JSON.stringify({ snapshots, base, history })), packOf(frames, packOptions), version);
  }
}

/** `edit` may change the raw body before it is measured and compressed. */
export function frameOf(objects, { kind = 1, compress = false, edit = (raw) => raw } = {}) {
  const raw = edit(
    join(
      objects,
      objects.map(({ length }) => fixed(length, 4)),
    ),
  );
  const packed = compress ? zstd.compress(raw) : raw;
  const [codec, body] = packed.length < raw.length ? [1, packed] : [0, raw];
  const header = [fixed(kind, 1), fixed(codec, 1), fixed(objects.length, 2), fixed(body.length, 4)];
  return { objects, bytes: join(header, fixed(raw.length, 4), fixed(0, 4), body) };
}

/** `edit` may change the index before it is hashed. */
export function packOf(frames, { packVersion = 1, cipher = 0, edit = (index) => index } = {}) {
  const header = join("varvepak", fixed(packVersion, 2), fixed(cipher, 2), Buffer.alloc(20));
  const [offsets, lines] = [[], []];
  let offset = header.length;
  for (const [number, { objects, bytes }] of frames.entries()) {
    for (const [slot, object] of objects.entries())
      lines.push(join(sha256(object), fixed(number, 4), fixed(slot, 2)));
    offsets.push(fixed(offset, 8));
    offset += bytes.length;
  }
  const counts = [0xff, frames.length, lines.length, 0].map((value) => fixed(value, 4));
  const index = edit(join(counts, offsets, lines.sort(Buffer.compare)));
  return join(
    header,
    frames.map(({ bytes }) => bytes),
    index,
    fixed(offset, 8),
    sha256(index),
    "varveend",
  );
}

export function imageOf(manifest, pack, version = 1) {
  const head = ["varveimg", fixed(version, 2), fixed(0, 2), fixed(manifest.length, 4), sha256(manifest)];
  const body = join(head, manifest, pack);
  return join(body, sha256(body));
}

export function parseImage(image) {
  if (!sha256(image.subarray(0, -32)).equals(image.subarray(-32))) throw new Error("wrong checksum");
  const packAt = 48 + image.readUInt32LE(12);
  return { manifest: JSON.parse(image.subarray(48, packAt)), ...objectsInPack(image.subarray(packAt, -32)) };
}

/** A pack's objects by their hashes in hex, found through the index. */
export function objectsInPack(pack) {
  const index = pack.subarray(Number(pack.readBigUInt64LE(pack.length - 48)), -48);
  if (!sha256(index).equals(pack.subarray(-40, -8))) throw new Error("wrong index hash");
  const frames = Array.from({ length: index.readUInt32LE(4) }, (_, number) => {
    const frame = pack.subarray(Number(index.readBigUInt64LE(16 + 8 * number)));
    const stored = frame.subarray(16, 16 + frame.readUInt32LE(4));
    const raw = frame[1] === 1 ? zstd.decompress(stored) : stored;
    const count = frame.readUInt16LE(2);
    let at = 0;
    return Array.from({ length: count }, (_, slot) => {
      const length = raw.readUInt32LE(raw.length - 4 * (count - slot));
      at += length;
      return raw.subarray(at - length, at);
    });
  });
  const objects = new Map();
  for (let at = 16 + 8 * frames.length; at < index.length; at += 38) {
    objects.set(
      index.toString("hex", at, at + 32),
      frames[index.readUInt32LE(at + 32)][index.readUInt16LE(at + 36)],
    );
  }
  return { objects, framed: frames.flat() };
}
