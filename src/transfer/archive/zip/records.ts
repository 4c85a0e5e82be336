/** Encodes the headers, the directory and the end of a zip. */
import { fromByteString } from "../../../layers/encoding/bytes.js";
import { EXTRAS, FLAGS, MAX_16, MAX_32, SIGNATURES, SYSTEMS } from "./format.js";

const VERSION = { deflate: 20, zip64: 45 };
/** The range of a DOS time, in seconds. */
const DOS_TIMES = [Date.UTC(1980, 0, 1) / 1000, Date.UTC(2107, 11, 31) / 1000] as const;

export interface ZipMember {
  /** As bytes. */
  name: string;
  attributes: number;
  mtime: number;
  method: number;
  /** Whether the CRC and the sizes follow the data. Java reads that only after deflated data. */
  hasDescriptor: boolean;
  crc: number;
  size: number;
  storedSize: number;
  offset: number;
}

/** A little-endian number with its width in bytes, or bytes as they are. */
type Field = [width: 1 | 2 | 4 | 8, value: number] | Uint8Array;

function encode(...fields: Field[]): Uint8Array {
  const widthOf = (field: Field): number => (Array.isArray(field) ? field[0] : field.length);
  const bytes = new Uint8Array(fields.reduce((sum, field) => sum + widthOf(field), 0));
  let at = 0;
  for (const field of fields) {
    if (!Array.isArray(field)) bytes.set(field, at);
    else
      for (let i = 0, rest = field[1]; i < field[0]; i++, rest = Math.floor(rest / 256)) bytes[at + i] = rest % 256;
    at += widthOf(field);
  }
  return bytes;
}

/** In UTC, so that the output does not depend on the time zone. */
function dosTime(seconds: number): Field[] {
  const date = new Date(1000 * Math.min(Math.max(seconds, DOS_TIMES[0]), DOS_TIMES[1]));
  return [
    [2, (date.getUTCHours() << 11) | (date.getUTCMinutes() << 5) | (date.getUTCSeconds() >> 1)],
    [2, ((date.getUTCFullYear() - 1980) << 9) | ((date.getUTCMonth() + 1) << 5) | date.getUTCDate()],
  ];
}

/** The time to the second, which unzip prefers. */
function timeExtra(seconds: number): Field[] {
  return seconds < 0 || seconds > MAX_32 ? [] : [encode([2, EXTRAS.time], [2, 5], [1, 1], [4, seconds])];
}

function sizesOf({ crc, storedSize, size }: ZipMember): Uint8Array {
  return encode([4, crc], [4, storedSize], [4, size]);
}

/** The fields that both of a member's headers have. */
function commonFields(member: ZipMember, sizes: Uint8Array, extra: Uint8Array): Field[] {
  const { name, method, mtime, hasDescriptor, offset } = member;
  const version = offset >= MAX_32 ? VERSION.zip64 : VERSION.deflate;
  const flags = FLAGS.utf8 | (hasDescriptor ? FLAGS.descriptor : 0);
  return [[2, version], [2, flags], [2, method], ...dosTime(mtime), sizes, [2, name.length], [2, extra.length]];
}

export function localHeader(member: ZipMember): Uint8Array {
  const extra = encode(...timeExtra(member.mtime));
  const sizes = member.hasDescriptor ? new Uint8Array(12) : sizesOf(member);
  return encode([4, SIGNATURES.local], ...commonFields(member, sizes, extra), fromByteString(member.name), extra);
}

export function descriptor(member: ZipMember): Uint8Array {
  return encode([4, SIGNATURES.descriptor], sizesOf(member));
}

export function centralHeader(member: ZipMember): Uint8Array {
  const { name, mtime, attributes, offset } = member;
  const far: Field[] = offset >= MAX_32 ? [encode([2, EXTRAS.zip64], [2, 8], [8, offset])] : [];
  const extra = encode(...far, ...timeExtra(mtime));
  return encode(
    [4, SIGNATURES.central],
    [2, (SYSTEMS.unix << 8) | VERSION.zip64],
    ...commonFields(member, sizesOf(member), extra),
    // No comment, the first disk, and no internal attributes.
    new Uint8Array(6),
    [4, attributes],
    [4, Math.min(offset, MAX_32)],
    fromByteString(name),
    extra,
  );
}

/** What follows a directory of `count` records, which starts at `offset` and has `length` bytes. */
export function ending(count: number, offset: number, length: number): Uint8Array {
  const shortCount: Field = [2, Math.min(count, MAX_16)];
  const place = encode([4, Math.min(length, MAX_32)], [4, Math.min(offset, MAX_32)]);
  const end = encode([4, SIGNATURES.end], [4, 0], shortCount, shortCount, place, [2, 0]);
  if (count < MAX_16 && offset < MAX_32 && length < MAX_32) return end;
  const body = encode(
    [2, VERSION.zip64],
    [2, VERSION.zip64],
    [8, 0],
    [8, count],
    [8, count],
    [8, length],
    [8, offset],
  );
  const locator = encode([4, SIGNATURES.locator64], [4, 0], [8, offset + length], [4, 1]);
  return encode([4, SIGNATURES.end64], [8, body.length], body, locator, end);
}
