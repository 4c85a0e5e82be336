/**
 * Writes a tree as a zip, for handing files to a person. It runs in a browser too.
 *
 * The writer is our own because the libraries deflate one file at a time, and most put a data descriptor after
 * stored members too, which Java cannot read from a stream.
 */
import { type ErrorLimit, quote, VarveError } from "../../../errors.js";
import { fromByteString } from "../../../layers/encoding/bytes.js";
import { type Path, toText } from "../../../layers/encoding/paths.js";
import type { Entry, Tree } from "../../../layers/entry.js";
import { Gatherer } from "../gatherer.js";
import { type ArchiveItem, type ExportSource, itemsOf } from "../items.js";
import { DOS_ATTRIBUTES, METHODS, TYPE_BITS } from "./format.js";
import { centralHeader, descriptor, ending, localHeader, type ZipMember } from "./records.js";

/** A member's sizes have 32 bits. This leaves room for data that grows when it is deflated. */
const MAX_FILE_BYTES = 4_000_000_000;
/** The directory stays in memory until the end. */
const MAX_ENTRIES = 250_000;
const MAX_PATH_BYTES = 65_534;
/** Pieces are deflated independently, and so side by side. At this length that adds less than 1%. */
const PIECE_BYTES = 1024 * 1024;
const READ_AHEAD = { bytes: 8 * PIECE_BYTES, pieces: 512 };

export interface ZipCodec {
  crc32(bytes: Uint8Array, previous: number): number;
  /** Unless `isLast`, the output ends on a byte and without a final block, so that another piece can follow. */
  deflate(bytes: Uint8Array, isLast: boolean): Uint8Array | Promise<Uint8Array>;
}

/** Some or all of a member's content. */
interface Piece {
  member: ZipMember;
  bytes: Uint8Array;
  isFirst: boolean;
  isLast: boolean;
}

const typeBitsOf = ({ type }: Entry): number | undefined => TYPE_BITS[type as keyof typeof TYPE_BITS];

function zipLimitExceeded(what: string, limit: ErrorLimit, max: number, path?: Path): VarveError {
  const message = `A zip cannot hold ${what}. Export a subtree without it, or a tar.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit, max, ...(path && { path: toText(path) }) });
}

function checkItem({ path, entry }: ArchiveItem): void {
  const text = toText(path);
  if (/\p{Surrogate}/u.test(text)) {
    const message = `A zip cannot hold ${quote(text)}, whose name is not UTF-8. Rename it, or export a tar.`;
    throw new VarveError("UNSUPPORTED", message, { reason: "name", path: text });
  }
  if (path.length > MAX_PATH_BYTES)
    throw zipLimitExceeded(
      `the path ${quote(text.slice(0, 100))}..., which is over 64 KiB`,
      "path",
      MAX_PATH_BYTES,
      path,
    );
  if (entry.type === "file" && entry.size > MAX_FILE_BYTES)
    throw zipLimitExceeded(`${quote(text)}, which is over 4 GB`, "file-size", MAX_FILE_BYTES, path);
}

async function* piecesOf({ path, entry, body }: ArchiveItem, typeBits: number): AsyncGenerator<Piece> {
  const isDirectory = entry.type === "directory";
  const target = fromByteString(entry.type === "symlink" ? entry.target : "");
  const size = entry.type === "file" ? entry.size : target.length;
  const member: ZipMember = {
    name: isDirectory ? `${path}/` : path,
    attributes: (typeBits | entry.mode) * 0x10000 + (isDirectory ? DOS_ATTRIBUTES.directory : 0),
    mtime: entry.mtime,
    method: entry.type === "file" && size > 0 ? METHODS.deflate : METHODS.stored,
    hasDescriptor: size > PIECE_BYTES,
    size,
    crc: 0,
    storedSize: 0,
    offset: 0,
  };
  if (member.method === METHODS.stored) return yield { member, bytes: target, isFirst: true, isLast: true };
  let [bytes, filled, done] = [new Uint8Array(Math.min(size, PIECE_BYTES)), 0, 0];
  for await (let block of body ?? []) {
    while (block.length > 0) {
      const part = block.subarray(0, bytes.length - filled);
      bytes.set(part, filled);
      [block, filled] = [block.subarray(part.length), filled + part.length];
      if (filled < bytes.length) continue;
      yield { member, bytes, isFirst: done === 0, isLast: done + filled === size };
      done += filled;
      [bytes, filled] = [new Uint8Array(Math.min(size - done, PIECE_BYTES)), 0];
    }
  }
}

/** Yields each piece with its deflated bytes, in order, while later ones are read and deflated. */
async function* deflated(pieces: AsyncIterable<Piece>, codec: ZipCodec): AsyncGenerator<[Piece, Uint8Array]> {
  const queue: [Piece, Promise<Uint8Array>][] = [];
  let queuedBytes = 0;
  for await (const piece of pieces) {
    const { member, bytes, isLast } = piece;
    const result = Promise.resolve(member.method === METHODS.stored ? bytes : codec.deflate(bytes, isLast));
    // A failure is thrown when its turn comes.
    result.catch(() => {});
    queue.push([piece, result]);
    queuedBytes += bytes.length;
    while (queuedBytes > READ_AHEAD.bytes || queue.length > READ_AHEAD.pieces) {
      const [oldest, output] = queue.shift() as (typeof queue)[number];
      queuedBytes -= oldest.bytes.length;
      yield [oldest, await output];
    }
  }
  for (const [piece, output] of queue) yield [piece, await output];
}

/**
 * FIFOs and devices are left out and reported to `omit`. Any refusal is thrown before the first byte is written.
 */
export async function* writeZip(
  source: ExportSource,
  tree: Tree,
  codec: ZipCodec,
  omit: (path: string) => void,
): AsyncGenerator<Uint8Array> {
  if (tree.entries > MAX_ENTRIES)
    throw zipLimitExceeded(`more than ${MAX_ENTRIES} entries`, "entries", MAX_ENTRIES);
  for await (const item of itemsOf(source, tree)) if (typeBitsOf(item.entry)) checkItem(item);

  async function* allPieces(): AsyncGenerator<Piece> {
    for await (const item of itemsOf(source, tree)) {
      const typeBits = typeBitsOf(item.entry);
      if (typeBits) yield* piecesOf(item, typeBits);
      else omit(toText(item.path));
    }
  }

  const output = new Gatherer();
  const members: ZipMember[] = [];
  for await (const [{ member, bytes, isFirst, isLast }, packed] of deflated(allPieces(), codec)) {
    if (!member.hasDescriptor && packed.length >= bytes.length) member.method = METHODS.stored;
    const stored = member.method === METHODS.stored ? bytes : packed;
    if (bytes.length > 0) member.crc = codec.crc32(bytes, member.crc);
    member.storedSize += stored.length;
    if (isFirst) {
      member.offset = output.position;
      members.push(member);
      output.add(localHeader(member));
    }
    output.add(stored);
    if (isLast && member.hasDescriptor) output.add(descriptor(member));
    if (output.isFull) yield output.take();
  }
  const start = output.position;
  for (const member of members) {
    await source.advance(0);
    output.add(centralHeader(member));
    if (output.isFull) yield output.take();
  }
  output.add(ending(members.length, start, output.position - start));
  yield output.take();
}
