/**
 * The 512-byte header of a tar member: POSIX ustar, with GNU's binary numbers.
 *
 * The codec is our own because names and xattrs are bytes here. tar-stream decodes pax records as UTF-8, which
 * alters a binary xattr, such as a file capability, and any name in another encoding.
 */

import { corrupt } from "../../../errors.js";
import { type ByteString, copyByteString } from "../../../layers/encoding/bytes.js";
import type { Entry } from "../../../layers/entry.js";

export const BLOCK = 512;
export const NAME_BYTES = 100;

export const TYPE_FLAGS = {
  file: "0",
  "hard-link": "1",
  symlink: "2",
  "char-device": "3",
  "block-device": "4",
  directory: "5",
  fifo: "6",
} as const satisfies Record<Entry["type"] | "hard-link", string>;

type Field = readonly [offset: number, length: number];

const NAME: Field = [0, NAME_BYTES];
const CHECKSUM: Field = [148, 8];
const FLAG: Field = [156, 1];
const LINK_NAME: Field = [157, NAME_BYTES];
const MAGIC: Field = [257, 8];
const PREFIX: Field = [345, 155];
const NUMBERS = {
  mode: [100, 8],
  uid: [108, 8],
  gid: [116, 8],
  size: [124, 12],
  mtime: [136, 12],
  major: [329, 8],
  minor: [337, 8],
} as const satisfies Record<string, Field>;

type NumberField = keyof typeof NUMBERS;

/** A number that is malformed is NaN: a pax record may still override it. */
export interface Header extends Record<NumberField, number> {
  name: ByteString;
  flag: string;
  linkName: ByteString;
}

export function paddingAfter(size: number): number {
  return (BLOCK - (size % BLOCK)) % BLOCK;
}

export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The bytes up to the first NUL. */
export function readText(bytes: Buffer, [offset, length]: Field = [0, bytes.length]): ByteString {
  let end = offset;
  while (end < offset + length && bytes[end] !== 0) end++;
  return bytes.toString("latin1", offset, end) as ByteString;
}

/** NaN if the field is malformed. */
export function readNumber(block: Buffer, field: Field): number {
  const [offset, length] = field;
  if ((block[offset] as number) & 0x80) {
    return Number(BigInt.asIntN(8 * length - 1, BigInt(`0x${block.toString("hex", offset, offset + length)}`)));
  }
  const digits = /^ *([0-7]*) *$/.exec(readText(block, field))?.[1];
  return digits === undefined ? Number.NaN : Number.parseInt(`0${digits}`, 8);
}

export function fitsOctal(field: NumberField, value: number): boolean {
  return value >= 0 && value < 8 ** (NUMBERS[field][1] - 1);
}

function writeNumber(block: Buffer, field: NumberField, value: number): void {
  const [offset, length] = NUMBERS[field];
  if (fitsOctal(field, value)) {
    copyByteString(value.toString(8).padStart(length - 1, "0"), block, offset);
  } else {
    block.write(
      (BigInt.asUintN(8 * length, BigInt(value)) | (1n << BigInt(8 * length - 1))).toString(16),
      offset,
      "hex",
    );
  }
}

/** The sum of the bytes, with spaces for the checksum itself. */
function checksumOf(block: Uint8Array | Int8Array): number {
  const [offset, length] = CHECKSUM;
  let sum = 0;
  for (let at = 0; at < BLOCK; at++) sum += at >= offset && at < offset + length ? 0x20 : (block[at] as number);
  return sum;
}

export function isHeader(bytes: Uint8Array): boolean {
  if (bytes.length < BLOCK) return false;
  const stored = readNumber(asBuffer(bytes), CHECKSUM);
  // Some old tars summed signed bytes.
  return (
    stored === checksumOf(bytes) || stored === checksumOf(new Int8Array(bytes.buffer, bytes.byteOffset, BLOCK))
  );
}

export function hasTarMagic(bytes: Uint8Array): boolean {
  return readText(asBuffer(bytes), MAGIC).startsWith("ustar");
}

export function decodeHeader(bytes: Uint8Array): Header {
  if (!isHeader(bytes)) throw corrupt("a tar header does not match its checksum");
  const block = asBuffer(bytes);
  const number = (field: NumberField): number => readNumber(block, NUMBERS[field]);
  // GNU's magic continues with spaces, and GNU headers keep other fields where the prefix would be.
  const prefix = readText(block, MAGIC) === "ustar" ? readText(block, PREFIX) : "";
  const name = readText(block, NAME);
  return {
    name: prefix ? (`${prefix}/${name}` as ByteString) : name,
    flag: readText(block, FLAG) || TYPE_FLAGS.file,
    linkName: readText(block, LINK_NAME),
    mode: number("mode"),
    uid: number("uid"),
    gid: number("gid"),
    size: number("size"),
    mtime: number("mtime"),
    major: number("major"),
    minor: number("minor"),
  };
}

/** Names that are too long are truncated, so the caller must also write them in a pax record. */
export function encodeHeader(header: Pick<Header, "name" | "flag"> & Partial<Header>): Uint8Array {
  const block = Buffer.alloc(BLOCK);
  block.write(header.name, ...NAME, "latin1");
  block.write(header.flag, ...FLAG, "latin1");
  block.write(header.linkName ?? "", ...LINK_NAME, "latin1");
  block.write("ustar\u000000", ...MAGIC, "latin1");
  for (const field of Object.keys(NUMBERS) as NumberField[]) writeNumber(block, field, header[field] ?? 0);
  block.write(`${checksumOf(block).toString(8).padStart(6, "0")}\0 `, ...CHECKSUM, "latin1");
  return block;
}
