/** The name, type and metadata of a zip's member, as unzip reads them on a system with UTF-8 names. */
import { isUtf8 } from "node:buffer";
import { crc32 } from "node:zlib";
import { dosDateTimeToDate, getFileNameLowLevel, type Entry as ZipRecord } from "yauzl";
import { type ByteString, toByteString } from "../../../layers/encoding/bytes.js";
import { fromText } from "../../../layers/encoding/paths.js";
import { type Metadata, NO_XATTRS, type Time } from "../../../layers/entry.js";
import { DOS_ATTRIBUTES, EXTRAS, FLAGS, MAX_32, SYSTEMS, TYPE_BITS } from "./format.js";

/** MS-DOS, OS/2 and the numbers that writers use for Windows. */
const DOS_SYSTEMS = [SYSTEMS.dos, 6, 10, 11, 14];
const TYPE_MASK = 0o170000;
const NTFS_TICKS = 10_000_000n;
const NTFS_EPOCH_SECONDS = 11_644_473_600;

function isFromDos({ versionMadeBy }: ZipRecord): boolean {
  return DOS_SYSTEMS.includes(versionMadeBy >> 8);
}

function extraOf({ extraFields }: ZipRecord, id: number, minLength: number): Buffer | undefined {
  return extraFields.find((field) => field.id === id && field.data.length >= minLength)?.data;
}

/** Info-ZIP's field counts only if it has the CRC of the member's name, since a rename may leave it stale. */
function unicodeNameIn(record: ZipRecord): Buffer | undefined {
  const field = extraOf(record, EXTRAS.unicodePath, 6);
  return field?.[0] === 1 && field.readUInt32LE(1) === crc32(record.fileNameRaw) ? field.subarray(5) : undefined;
}

/** Many writers use UTF-8 without saying so. Other names are in code page 437 on DOS, and are bytes on Unix. */
export function nameIn(record: ZipRecord): ByteString {
  const { fileNameRaw: raw, generalPurposeBitFlag: flags } = record;
  const [isDos, unicode] = [isFromDos(record), unicodeNameIn(record)];
  const isLegacy = isDos && !unicode && !(flags & FLAGS.utf8) && !isUtf8(raw);
  // The library decodes only code page 437: as UTF-8, it would make one name of all that differ in an invalid byte.
  const name = isLegacy ? fromText(getFileNameLowLevel(0, raw, [], true)) : toByteString(unicode ?? raw);
  return isDos ? (name.replaceAll("\\", "/") as ByteString) : name;
}

/** Zero if there is none. Some writers for Windows set one too, and others put flags of their own in its place. */
function unixModeIn(record: ZipRecord): number {
  const mode = record.externalFileAttributes >>> 16;
  return !isFromDos(record) || Object.values(TYPE_BITS).includes(mode & TYPE_MASK) ? mode : 0;
}

/** Any other type is a file: zip gives the type of a pipe to what it has read from one. */
export function typeIn(record: ZipRecord, name: string): keyof typeof TYPE_BITS {
  const bits = unixModeIn(record) & TYPE_MASK;
  const isMarked =
    bits === 0 ? record.externalFileAttributes & DOS_ATTRIBUTES.directory : bits === TYPE_BITS.directory;
  if (name.endsWith("/") || (isMarked && record.uncompressedSize === 0)) return "directory";
  return bits === TYPE_BITS.symlink ? "symlink" : "file";
}

function timeIn(record: ZipRecord): Time {
  const ntfs = extraOf(record, EXTRAS.ntfs, 32);
  const ticks = ntfs?.readUInt16LE(4) === 1 ? ntfs.readBigUInt64LE(8) : 0n;
  if (ticks > 0n)
    return { mtime: Number(ticks / NTFS_TICKS) - NTFS_EPOCH_SECONDS, mtimeNs: Number(ticks % NTFS_TICKS) * 100 };
  // This one has no time zone, and is taken as local time.
  const dos = dosDateTimeToDate(record.lastModFileDate, record.lastModFileTime).getTime() / 1000;
  const extended = extraOf(record, EXTRAS.time, 5);
  const seconds =
    extended && extended.readUInt8(0) & 1
      ? extended.readInt32LE(1)
      : extraOf(record, EXTRAS.oldUnix, 8)?.readInt32LE(4);
  if (seconds === undefined) return { mtime: dos, mtimeNs: 0 };
  // Thirty-two bits do not say whether a time is before 1970 or after 2038, but the DOS time does.
  return { mtime: seconds < 0 && dos > 2 ** 31 - 86_400 ? seconds + 2 ** 32 : seconds, mtimeNs: 0 };
}

/** The field has a version, and then each id with its length before it. */
function ownerIn(record: ZipRecord): Pick<Metadata, "uid" | "gid"> {
  const field = extraOf(record, EXTRAS.owner, 1);
  const ids: number[] = [];
  for (let at = 1; field?.[0] === 1 && ids.length < 2 && at < field.length; at += 1 + field.readUInt8(at))
    ids.push(field.subarray(at + 1, at + 1 + field.readUInt8(at)).reduceRight((id, byte) => id * 256 + byte, 0));
  const [uid = 0, gid = 0] = ids.map((id) => (id <= MAX_32 ? id : 0));
  return { uid, gid };
}

export function metadataIn(record: ZipRecord, isDirectory: boolean): Metadata {
  const unix = unixModeIn(record);
  const plain = isDirectory ? 0o755 : record.externalFileAttributes & DOS_ATTRIBUTES.readOnly ? 0o444 : 0o644;
  return { mode: unix === 0 ? plain : unix & 0o7777, ...ownerIn(record), ...timeIn(record), xattrs: NO_XATTRS };
}
