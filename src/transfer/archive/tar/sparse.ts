/** Reads the map of a sparse member, in GNU's old format and in its pax formats 0.0, 0.1 and 1.0. */
import { VarveError } from "../../../errors.js";
import { mentionPath, type Path, toText } from "../../../layers/encoding/paths.js";
import type { Input } from "../../input.js";
import { badMember, type Region, unsupportedMember } from "../member.js";
import { asBuffer, BLOCK, type Header, readNumber } from "./header.js";
import { nameIn, sizeIn } from "./member.js";
import { type Records, SPARSE_MAP } from "./pax.js";

/** The map is kept in memory while the file is read. */
const MAX_REGIONS = 2 ** 21;
const MAX_DIGITS = 20;

/** In the old format: where the pairs of numbers start, and the flag that says that another block follows. */
const OLD_HEADER = { start: 386, more: 482 };
const OLD_EXTENSION = { start: 0, more: 504 };
const OLD_NUMBER = 12;
const OLD_SIZE_AT = 483;

interface SparseMap {
  size: number;
  /** Offsets and lengths, in turns. */
  numbers: number[];
  /** How much of the member's data the map took. */
  mapBytes: number;
}

function decimal(text: string | undefined): number {
  return /^\d+$/.test(text ?? "") ? Number(text) : Number.NaN;
}

function malformed(path: string): VarveError {
  return badMember(path, "malformed", "has a malformed map of its holes");
}

function checkCount(path: string, regions: number): void {
  if (regions <= MAX_REGIONS) return;
  const message = `${mentionPath(path as Path)} has more than ${MAX_REGIONS} holes. Make the archive without sparse members.`;
  throw new VarveError("LIMIT_EXCEEDED", message, {
    limit: "header",
    max: MAX_REGIONS,
    path: toText(path as Path),
  });
}

async function readOldMap(input: Input, path: string, header: Buffer): Promise<SparseMap> {
  const numbers: number[] = [];
  for (let [block, { start, more }] = [header, OLD_HEADER]; ; { start, more } = OLD_EXTENSION) {
    let at = start;
    for (; at < more && block[at] !== 0; at += OLD_NUMBER) numbers.push(readNumber(block, [at, OLD_NUMBER]));
    if (block[more] === 0) return { size: readNumber(header, [OLD_SIZE_AT, OLD_NUMBER]), numbers, mapBytes: 0 };
    if (at === start) throw malformed(path);
    checkCount(path, numbers.length / 2);
    block = asBuffer(await input.read(BLOCK));
  }
}

/** Format 1.0 starts the data with the count of regions and their numbers, a line each, padded to whole blocks. */
async function readMapInData(input: Input, path: string, stored: number): Promise<Omit<SparseMap, "size">> {
  const numbers: number[] = [];
  let [count, unfinished, mapBytes] = [-1, "", 0];
  while (count < 0 || numbers.length < 2 * count) {
    mapBytes += BLOCK;
    if (mapBytes > stored || unfinished.length > MAX_DIGITS) throw malformed(path);
    const lines = (unfinished + asBuffer(await input.read(BLOCK)).toString("latin1")).split("\n");
    unfinished = lines.pop() as string;
    for (const number of lines.map(decimal)) {
      if (numbers.length === 2 * count) break;
      if (Number.isNaN(number)) throw malformed(path);
      if (count < 0) count = number;
      else numbers.push(number);
    }
    checkCount(path, count);
  }
  return { numbers, mapBytes };
}

async function readPaxMap(input: Input, path: string, records: Records, stored: number): Promise<SparseMap> {
  const size = decimal(records.get("GNU.sparse.realsize") ?? records.get("GNU.sparse.size"));
  const version = `${records.get("GNU.sparse.major") ?? 0}.${records.get("GNU.sparse.minor") ?? 0}`;
  if (version === "1.0") return { size, ...(await readMapInData(input, path, stored)) };
  if (version !== "0.0" && version !== "0.1")
    throw unsupportedMember(path, "in an unknown sparse format. Make the archive with --sparse-version=1.0");
  return { size, numbers: (records.get(SPARSE_MAP) ?? "").split(",").map(decimal), mapBytes: 0 };
}

/** Returns undefined if the member is not sparse. Otherwise `input` is left at the bytes of its first region. */
export async function readSparseMap(
  input: Input,
  block: Uint8Array,
  header: Header,
  records: Records,
): Promise<{ size: number; regions: Region[] } | undefined> {
  const isOld = header.flag === "S";
  if (!isOld && ![...records.keys()].some((key) => key.startsWith("GNU.sparse."))) return undefined;
  const [path, stored] = [nameIn(header, records), sizeIn(header, records)];
  const { size, numbers, mapBytes } = await (isOld
    ? readOldMap(input, path, asBuffer(block))
    : readPaxMap(input, path, records, stored));
  const regions: Region[] = [];
  let [end, total] = [0, mapBytes];
  for (let at = 0; at < numbers.length; at += 2) {
    const [offset = Number.NaN, length = Number.NaN] = [numbers[at], numbers[at + 1]];
    if (!(offset >= end && length >= 0)) throw malformed(path);
    [end, total] = [offset + length, total + length];
    if (length > 0) regions.push({ offset, length });
  }
  if (!Number.isSafeInteger(size) || end > size || total !== stored) throw malformed(path);
  return { size, regions };
}
