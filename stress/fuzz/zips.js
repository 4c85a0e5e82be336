/** Makes zips in several dialects, and says what unpacking them gives. Strings stand for bytes. */
import { isUtf8 } from "node:buffer";
import { crc32, deflateRawSync } from "node:zlib";
import { BAD_NAMES, inodeOf } from "./files.js";
import { pathIn, Unpacking } from "./tars.js";

const TYPE_BITS = { file: 0o100000, directory: 0o040000, symlink: 0o120000 };
const TYPES = ["file", "file", "file", "directory", "directory", "symlink"];
const [MAX_16, MAX_32] = [0xffff, 0xffffffff];
/** A DOS time has no zone. */
const DOS = {
  time: (4 << 11) | (5 << 5) | 3,
  date: (21 << 9) | (2 << 5) | 3,
  local: new Date(2001, 1, 3, 4, 5, 6),
};

const bytesOf = (text) => Buffer.from(text, "latin1");

/** Little-endian numbers, each as `[width, value]`, and bytes as they are. */
function encode(...fields) {
  const number = ([width, value]) => {
    const bytes = Buffer.alloc(8);
    bytes.writeBigUInt64LE(BigInt.asUintN(64, BigInt(value)));
    return bytes.subarray(0, width);
  };
  return Buffer.concat(fields.map((field) => (Array.isArray(field) ? number(field) : field)));
}

function extra(id, ...fields) {
  const body = encode(...fields);
  return encode([2, id], [2, body.length], body);
}

/** Each gives a time, and the extra fields that hold it. */
const TIMES = [
  () => [{ mtime: DOS.local / 1000, mtimeNs: 0 }],
  (mtime) => [{ mtime, mtimeNs: 0 }, extra(0x5455, [1, 1], [4, mtime])],
  (mtime) => [{ mtime, mtimeNs: 0 }, extra(0x5855, [4, 7], [4, mtime])],
  (mtime) => {
    const ticks = BigInt(mtime + 11_644_473_600) * 10_000_000n + 9_999_999n;
    return [{ mtime, mtimeNs: 999_999_900 }, extra(0xa, [4, 0], [2, 1], [2, 24], [8, ticks], [8, 0], [8, 0])];
  },
];

class ZipWriter {
  unpacking = new Unpacking();
  /** The faults that the format lets a reader notice. A zip that has no others must be refused, or read rightly. */
  noticeable = 0;
  #dice;
  #parts = [];
  #length = 0;
  #records = [];

  constructor(dice) {
    this.#dice = dice;
  }

  #noticeably(make) {
    const { faults } = this.#dice;
    const made = make();
    this.noticeable += this.#dice.faults - faults;
    return made;
  }

  /** The number or, as a fault, another. */
  #number(good) {
    return this.#noticeably(() =>
      this.#dice.or(good, [0, 1, good - 1, good + 1, 2 * good, MAX_16, MAX_32, 2 ** 63]),
    );
  }

  #append(...fields) {
    const [offset, bytes] = [this.#length, encode(...fields)];
    this.#parts.push(bytes);
    this.#length += bytes.length;
    return offset;
  }

  /** The name in the headers, and Info-ZIP's field for it, which counts only if it has that name's CRC. */
  #names(name) {
    const dice = this.#dice;
    const field = (crc, text) => extra(0x7075, [1, 1], [4, crc], bytesOf(text));
    if (dice.chance(0.1)) return [name, field(crc32(bytesOf(name)) ^ 1, "renamed since")];
    if (dice.chance(0.1) && name !== "" && isUtf8(bytesOf(name))) return ["?", field(crc32("?"), name)];
    return [name];
  }

  addMember() {
    const dice = this.#dice;
    const path = pathIn(dice, this.unpacking.files);
    const isDos = dice.chance(0.3) && isUtf8(bytesOf(path)) && !path.includes("\\");
    const inode = { ...inodeOf(dice, dice.pick(TYPES)), xattrs: [] };
    const isDirectory = inode.type === "directory";
    const data = inode.data ?? bytesOf(inode.target ?? "");

    const [time, ...extras] = dice.pick(TIMES)(dice.pick([0, -1, 1e9, 2 ** 31 - 1]));
    Object.assign(inode, time);
    if (dice.chance(0.5)) extras.push(extra(0x7875, [1, 1], [1, 4], [4, inode.uid], [1, 8], [8, inode.gid]));
    else Object.assign(inode, { uid: 0, gid: 0 });
    let attributes = (TYPE_BITS[inode.type] | inode.mode) * 0x10000;
    if (isDos && inode.type !== "symlink") {
      attributes = isDirectory ? 0x10 : dice.pick([0x20, 0x21]);
      inode.mode = { 16: 0o755, 32: 0o644, 33: 0o444 }[attributes];
    }
    this.unpacking.put({ path, inode });

    const hasSlash = isDirectory ? dice.chance(0.8) : data.length > 0 && this.#noticeably(() => dice.isFault());
    const spelt = dice.pick(["", "", "./", "/"]) + path + (hasSlash ? "/" : "");
    const [name, ...unicode] = this.#names(dice.or(isDos ? spelt.replaceAll("/", "\\") : spelt, BAD_NAMES));
    const fields = [...extras, ...unicode].map((field) => dice.orDamaged(field, 0.5));
    this.#addData({ name: bytesOf(name), system: isDos ? 0 : 3, attributes, fields }, data);
  }

  #addData({ name, system, attributes, fields }, data) {
    const dice = this.#dice;
    const [method, hasDescriptor] = [dice.pick([0, 8]), dice.chance(0.2)];
    const stored = this.#noticeably(() => dice.orDamaged(method === 0 ? data : deflateRawSync(data)));
    const flags = (hasDescriptor ? 0x8 : 0) | (isUtf8(name) ? dice.pick([0, 0x800]) : 0);
    const common = () => [
      [2, 45],
      [2, this.#noticeably(() => dice.or(flags, [flags | 0x1, flags | 0x40]))],
      [2, this.#noticeably(() => dice.or(method, [0, 8, 9, 12, 99]))],
      [2, DOS.time],
      [2, DOS.date],
    ];
    const sizes = encode([4, crc32(data)], [4, stored.length], [4, data.length]);
    const padding = dice.chance(0.2) ? extra(0xcafe, dice.bytes(dice.below(9))) : encode();
    const lengths = encode([2, name.length], [2, padding.length]);
    const local = encode([4, 0x04034b50], ...common(), hasDescriptor ? Buffer.alloc(12) : sizes, lengths);
    const offset = this.#append(
      this.#noticeably(() => dice.orDamaged(local)),
      name,
      padding,
      stored,
    );
    if (hasDescriptor) this.#append([4, 0x08074b50], sizes);

    const wide = [];
    const [size, storedSize, place] = [data.length, stored.length, offset].map((good) => {
      if (dice.chance(0.9)) return [4, this.#number(good)];
      wide.push([8, this.#number(good)]);
      return [4, MAX_32];
    });
    const extras = encode(...(wide.length > 0 ? [extra(0x1, ...wide)] : []), ...fields);
    const comment = bytesOf(dice.pick(["", "", "comment"]));
    const record = encode(
      ...[[4, 0x02014b50], [2, (system << 8) | 45], ...common(), [4, this.#number(crc32(data))], storedSize, size],
      ...[name, extras, comment].map(({ length }) => [2, length]),
      ...[[4, 0], [4, attributes], place, name, extras, comment],
    );
    this.#records.push(dice.orDamaged(record, 2));
  }

  finish() {
    const dice = this.#dice;
    const start = this.#append(...this.#records);
    const [count, length] = [this.#records.length, this.#length - start];
    // A count and a length that are both wrong may agree, and then describe a zip with fewer members.
    const listed = this.#noticeably(() => (dice.isFault(6) ? dice.pick([0, count - 1, count + 1]) : count));
    const numbers = [listed, listed, listed === count ? this.#number(length) : length, this.#number(start)];
    const isZip64 = dice.chance(0.4);
    if (isZip64) {
      const body = encode([2, 45], [2, 45], [8, 0], ...numbers.map((number) => [8, number]));
      const offset = this.#append([4, 0x06064b50], [8, body.length], body);
      this.#append([4, 0x07064b50], [4, 0], [8, this.#number(offset)], [4, 1]);
    }
    // Writers differ in which of these they leave to the zip64 record.
    const short = [2, 2, 4, 4].map((width, at) => [width, isZip64 && dice.chance(0.6) ? MAX_32 : numbers[at]]);
    const comment = bytesOf(dice.pick(["", "", "comment"]));
    this.#append([4, 0x06054b50], [4, 0], ...short, [2, comment.length], comment);
    const zip = Buffer.concat([...this.#parts, Buffer.alloc(dice.pick([0, 0, 700]))]);
    return dice.orDamaged(
      this.#noticeably(() => (dice.isFault() ? zip.subarray(0, dice.below(zip.length)) : zip)),
      2,
    );
  }
}

/** `files` is undefined if a fault may have made it a zip of other files: nothing checks a member's name or mode. */
export function zipOf(dice) {
  const writer = new ZipWriter(dice);
  dice.some(8, () => writer.addMember());
  const zip = writer.finish();
  return { zip, files: dice.faults === writer.noticeable ? writer.unpacking.finish() : undefined };
}
