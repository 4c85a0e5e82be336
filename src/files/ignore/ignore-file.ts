/** Reading one ignore file. */
import { readFileSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import * as check from "../../api/check.js";
import { errnoOf, failure, invalid, quote, VarveError } from "../../errors.js";
import { toByteString } from "../../layers/encoding/bytes.js";
import { type Name, nameOf, parentOf, parsePath, toText } from "../../layers/encoding/paths.js";
import { readFully } from "../../platform/disk.js";
import { type Directory, using } from "../../platform/files.js";
import { Cursor, type DirectoryHandle } from "../directory.js";

const MAX_IGNORE_FILE_BYTES = 1024 * 1024;

/** Text as editors save it: UTF-8 or UTF-16, with or without a byte order mark. */
function decode(bytes: Buffer, file: string): string {
  const zeros = [0, 0];
  bytes.forEach((byte, at) => {
    if (byte === 0) (zeros[at % 2] as number)++;
  });
  const [evenZeros = 0, oddZeros = 0] = zeros;
  const mark = bytes.length >= 2 ? bytes.readUInt16BE(0) : 0;
  let text: string;
  if (mark === 0xfffe || (mark !== 0xfeff && oddZeros > evenZeros)) text = bytes.toString("utf16le");
  else if ((mark === 0xfeff || evenZeros > 0) && bytes.length % 2 === 0) text = bytes.swap16().toString("utf16le");
  else text = toText(toByteString(bytes));
  if (text.includes("\0") || (evenZeros + oddZeros > 0 && bytes.length % 2 === 1)) {
    throw invalid(`The ignore file ${quote(file)} is not text. Save it as UTF-8.`, { path: file });
  }
  return text;
}

/** The rules in a text, without its comments and blank lines. */
export function parsePatterns(text: string): string[] {
  // A byte order mark may also appear on a later line, if files were concatenated.
  const lines = text.split(/\r\n|\r|\n/).map((line) => line.replace(/^\ufeff+/, ""));
  return lines.filter((line) => line.trim() !== "" && !line.startsWith("#"));
}

function checkIgnoreFile(file: string, isRegular: boolean, size: number): void {
  if (!isRegular)
    throw invalid(`The ignore file ${quote(file)} must be a regular file, not a link or a directory.`, {
      path: file,
    });
  if (size <= MAX_IGNORE_FILE_BYTES) return;
  const details = { limit: "ignore-file", max: MAX_IGNORE_FILE_BYTES, path: file } as const;
  throw new VarveError("LIMIT_EXCEEDED", `The ignore file ${quote(file)} is over 1 MiB. Shorten it.`, details);
}

/**
 * Follows no symlink inside the workspace, because the patterns are saved with snapshots and could leak a file of
 * the host.
 */
export function readPatternsIn(directory: Directory, name: Name, file: string): string[] {
  const stat = directory.statOf(name);
  if (!stat) return [];
  checkIgnoreFile(file, stat.type === "file", stat.size);
  const bytes = Buffer.alloc(stat.size);
  const length = using(directory.openFile(name, "read"), (open) => readFully(open.descriptor, bytes, 0));
  return parsePatterns(decode(bytes.subarray(0, length), file));
}

function readInside(handle: DirectoryHandle, file: string): string[] {
  const path = parsePath(file);
  return using(new Cursor(handle), (cursor) => readPatternsIn(cursor.at(parentOf(path)), nameOf(path), file));
}

function readOutside(file: string): string[] {
  const stat = statSync(file);
  checkIgnoreFile(file, stat.isFile(), stat.size);
  return parsePatterns(decode(readFileSync(file), file));
}

export function readIgnoreFile(handle: DirectoryHandle | undefined, file: string | null): string[] {
  if (file === null) return [];
  try {
    const patterns = isAbsolute(file) ? readOutside(file) : handle ? readInside(handle, file) : [];
    check.patterns(patterns, quote(file));
    return patterns;
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw failure(error, "read the ignore file", file);
  }
}
