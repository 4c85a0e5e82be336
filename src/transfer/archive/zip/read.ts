/** The members of a zip, each checked against its length and its CRC. */
import { crc32, inflateRawSync } from "node:zlib";
import type { Entry as ZipRecord } from "yauzl";
import { corrupt, failure } from "../../../errors.js";
import { type ByteString, toByteString } from "../../../layers/encoding/bytes.js";
import { nameOf, type Path, ROOT, toText } from "../../../layers/encoding/paths.js";
import { directoryEntry, EMPTY_CONTENT, EMPTY_TREE, type Entry, fileEntry } from "../../../layers/entry.js";
import { SYMLINK_MODE } from "../../../layers/entry-codec.js";
import { type Blocks, inflate } from "../../../platform/streams.js";
import { Input } from "../../input.js";
import { badMember, checked, cleanPath, type OpenMember, unsupportedMember } from "../member.js";
import { unpackWith } from "../programs.js";
import { recordsOf } from "./directory.js";
import { CENTRAL_BYTES, LOCAL_BYTES, METHODS, SIGNATURES } from "./format.js";
import { metadataIn, nameIn, typeIn } from "./metadata.js";
import type { ZipSource } from "./source.js";

/** Inflating this much takes less than a time slice, and less than handing it to a thread. */
const INLINE_BYTES = 256 * 1024;
/** More than a symlink may have, so a longer target is still refused. */
const TARGET_BYTES = 8192;
const OTHER_METHODS: Record<number, string> = { 9: "Deflate64", 14: "LZMA", 93: "zstd", 95: "xz", 98: "PPMd" };

function checkReadable(record: ZipRecord, name: string): void {
  if (record.isEncrypted())
    throw unsupportedMember(name, "encrypted. Make the zip without a password", "encrypted");
  const method = record.compressionMethod;
  if (Object.values(METHODS).includes(method)) return;
  const what = `compressed with ${OTHER_METHODS[method] ?? `method ${method}`}. Unpack the zip, and take a snapshot`;
  throw unsupportedMember(name, what, "format");
}

async function unpacked(source: ZipSource, record: ZipRecord): Promise<Blocks | Uint8Array[]> {
  const {
    relativeOffsetOfLocalHeader: offset,
    compressionMethod: method,
    compressedSize,
    uncompressedSize,
  } = record;
  const local = await source.read(offset, LOCAL_BYTES);
  if (local.readUInt32LE(0) !== SIGNATURES.local) throw corrupt("a member is not where the zip's directory says");
  const start = offset + LOCAL_BYTES + local.readUInt16LE(26) + local.readUInt16LE(28);
  const blocks = source.blocks(start, compressedSize);
  if (method === METHODS.stored || compressedSize === 0) return blocks;
  if (method === METHODS.bzip2) return unpackWith("bzip2", blocks);
  if (Math.max(compressedSize, uncompressedSize) > INLINE_BYTES) return inflate(blocks);
  const bytes = await source.read(start, compressedSize);
  try {
    return [inflateRawSync(bytes, { maxOutputLength: uncompressedSize + 1 })];
  } catch (error) {
    throw corrupt("its compressed data is broken, or longer than the zip's directory says", {}, error);
  }
}

/** The limits were checked against the length that the record gives, so no more than that is unpacked. */
async function* contentOf(source: ZipSource, record: ZipRecord, name: ByteString): Blocks {
  let [length, crc] = [0, 0];
  try {
    for await (const block of await unpacked(source, record)) {
      length += block.length;
      if (length > record.uncompressedSize) break;
      if (block.length > 0) crc = crc32(block, crc);
      yield block;
    }
    if (length !== record.uncompressedSize) throw corrupt("a member is not as long as the zip's directory says");
    if (crc !== record.crc32) throw corrupt("a member does not match its checksum");
  } catch (error) {
    throw failure(error, "read", toText(name));
  }
}

async function entryOf(record: ZipRecord, given: string, path: Path, data: Input): Promise<Entry> {
  const type = typeIn(record, given);
  if (type === "directory" && record.uncompressedSize > 0)
    throw badMember(given, "malformed", "is a directory with data");
  const [name, metadata] = [nameOf(path), metadataIn(record, type === "directory")];
  if (type === "directory") return directoryEntry(name, metadata, EMPTY_TREE);
  if (type === "file") return fileEntry(name, metadata, { ...EMPTY_CONTENT, size: record.uncompressedSize });
  const target = toByteString(await data.read(Math.min(record.uncompressedSize, TARGET_BYTES)));
  return { type, name, link: ROOT, ...metadata, mode: SYMLINK_MODE, target };
}

export async function* readZip(
  source: ZipSource,
  startsAsZip: boolean,
  signal: AbortSignal | undefined,
): AsyncGenerator<OpenMember> {
  let used = 0;
  for await (const record of recordsOf(source, startsAsZip)) {
    const given = nameIn(record);
    checkReadable(record, given);
    // Members that share their bytes would let a small zip expand far beyond what deflate allows.
    used += LOCAL_BYTES + CENTRAL_BYTES + record.fileNameLength + record.compressedSize;
    if (used > source.size) throw corrupt("its members overlap");
    const path = cleanPath(given, given);
    const data = new Input(contentOf(source, record, given), signal);
    try {
      yield { ...checked({ path, entry: await entryOf(record, given, path, data) }, given), data };
      // Reading past the last byte runs the checks.
      await data.peek(1);
    } finally {
      data.close();
    }
  }
}
