import { readFileSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import type ignore from "ignore";
import * as check from "../api/check.js";
import type { Coverage } from "../catalog/snapshots.js";
import { toByteString } from "../encoding/bytes.js";
import { nameOf, type Path, parentOf, parsePath, toText } from "../encoding/paths.js";
import { errnoOf, failure, invalid, quote, VarveError } from "../errors.js";
import { load } from "../platform/addons.js";
import { readFully } from "../platform/disk.js";
import { using } from "../platform/files.js";
import type { Context } from "../storage/context.js";
import { Cursor, type Place } from "./place.js";

const MAX_IGNORE_FILE_BYTES = 1024 * 1024;

/** What a capture is told to leave out. */
export type Rules = Omit<Coverage, "skipped">;

export const NO_RULES: Rules = { exclude: [], ignored: [], maxFileSize: null };

/** The last match wins, so the host's rules go last, where a line in a sandbox's ignore file cannot negate them. */
export function patternsOf({ exclude, ignored }: Rules): string[] {
  return [...ignored, ...exclude];
}

/** Tells rules apart in the stat cache. */
export function fingerprintOf({ codec }: Context, rules: Rules): string {
  const patterns = patternsOf(rules);
  if (patterns.length === 0 && rules.maxFileSize === null) return "";
  return codec.hash(Buffer.from(JSON.stringify([patterns, rules.maxFileSize]))).slice(0, 16);
}

export type Matcher = (path: Path, isDirectory: boolean) => boolean;

/** It remembers every path that it is asked about, so it should not outlive a job. */
export function matcherOf(rules: Rules): Matcher {
  const patterns = patternsOf(rules);
  if (patterns.length === 0) return () => false;
  let matcher: ignore.Ignore | undefined;
  return (path, isDirectory) => {
    matcher ??= (load("ignore") as typeof ignore)({ ignorecase: false, allowRelativePaths: true }).add(patterns);
    return matcher.ignores(isDirectory ? `${toText(path)}/` : toText(path));
  };
}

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
  // A mark may also stand further in, where files were joined.
  const lines = text.split(/\r\n|\r|\n/).map((line) => line.replace(/^\ufeff+/, ""));
  return lines.filter((line) => line.trim() !== "" && !line.startsWith("#"));
}

function checkIgnoreFile(file: string, isRegular: boolean, size: number): void {
  if (!isRegular)
    throw invalid(`The ignore file ${quote(file)} must be a regular file, not a link.`, { path: file });
  if (size <= MAX_IGNORE_FILE_BYTES) return;
  const details = { limit: "ignore-file", max: MAX_IGNORE_FILE_BYTES, path: file } as const;
  throw new VarveError("LIMIT_EXCEEDED", `The ignore file ${quote(file)} is over 1 MiB. Shorten it.`, details);
}

/** Inside the workspace no symlink is followed: its lines are saved with snapshots, and could leak a host's file. */
function readInside(context: Context, place: Place, file: string): Buffer | undefined {
  const path = parsePath(file);
  return using(new Cursor(context, place), (cursor) => {
    const directory = cursor.at(parentOf(path));
    const stat = directory.statOf(nameOf(path));
    if (!stat) return undefined;
    checkIgnoreFile(file, stat.type === "file", stat.size);
    const bytes = Buffer.alloc(stat.size);
    return using(directory.openFile(nameOf(path), "read"), (open) =>
      bytes.subarray(0, readFully(open.descriptor, bytes, 0)),
    );
  });
}

function readOutside(file: string): Buffer {
  const stat = statSync(file);
  checkIgnoreFile(file, stat.isFile(), stat.size);
  return readFileSync(file);
}

export function readIgnoreFile(context: Context, place: Place | undefined, file: string | null): string[] {
  if (file === null) return [];
  try {
    const bytes = isAbsolute(file) ? readOutside(file) : place && readInside(context, place, file);
    const patterns = bytes ? parsePatterns(decode(bytes, file)) : [];
    check.patterns(patterns, quote(file));
    return patterns;
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw failure(error, "read the ignore file", file);
  }
}
