import { invalid, quote, VarveError } from "../../errors.js";
import { type ByteString, fromByteString, NO_BYTES, toByteString } from "./bytes.js";

/** A name in a directory, as the bytes that the kernel holds. */
export type Name = ByteString;

/** Names joined by `/`, relative to a root, which is itself "". */
export type Path = ByteString;

export const ROOT: Path = NO_BYTES;

/** Linux allows 255 bytes; filesystems that count characters allow up to 1,020. */
export const MAX_NAME_BYTES = 1024;
export const MAX_DEPTH = 2048;

const SHOWN_BYTES = 100;
const SLASH = 0x2f;
const NOT_ASCII = /[\u0080-\uffff]/;
/** One well-formed UTF-8 sequence of several bytes (RFC 3629, section 4), or else one stray byte. */
const SEQUENCE =
  /[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}|[\x80-\xff]/g;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

/** Bytes as the API shows them: UTF-8, with each stray byte as a lone surrogate U+DC80..U+DCFF. */
export function toText(bytes: ByteString): string {
  if (!NOT_ASCII.test(bytes)) return bytes;
  return bytes.replace(SEQUENCE, (sequence) =>
    sequence.length === 1
      ? String.fromCharCode(0xdc00 + sequence.charCodeAt(0))
      : decoder.decode(fromByteString(sequence)),
  );
}

export function fromText(text: string): ByteString {
  if (!NOT_ASCII.test(text)) return text as ByteString;
  return text.replace(/\P{ASCII}/gu, (char) => {
    const point = char.codePointAt(0) as number;
    if (point >= 0xdc80 && point <= 0xdcff) return String.fromCharCode(point - 0xdc00);
    if (point >= 0xd800 && point <= 0xdfff)
      throw invalid(`${quote(text)} holds a lone surrogate that does not encode a byte.`);
    return toByteString(encoder.encode(char));
  }) as ByteString;
}

/** Quotes a path for a message, and truncates a long one. The whole path belongs in the error's details. */
export function mentionPath(path: Path): string {
  return quote(path.length > SHOWN_BYTES ? `${toText(path).slice(0, SHOWN_BYTES)}...` : toText(path));
}

export function tooDeep(path: Path): VarveError {
  const message = `${mentionPath(path)} is nested more than ${MAX_DEPTH} deep. Flatten or exclude it.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "depth", max: MAX_DEPTH, path: toText(path) });
}

export function isValidName(name: string): boolean {
  if (name === "" || name === "." || name === ".." || name.length > MAX_NAME_BYTES) return false;
  return !name.includes("/") && !name.includes("\0");
}

/** Whether a tree can have an entry at this path. */
export function isValidPath(path: Path): boolean {
  const names = path.split("/", MAX_DEPTH + 1);
  return names.length <= MAX_DEPTH && names.every(isValidName);
}

/** Reads a caller's path. A leading `/` or `./` means the root; `..` is refused. */
export function parsePath(text: string): Path {
  if (typeof text !== "string") throw invalid("A path must be a string.");
  const names = fromText(text)
    .split("/")
    .filter((name) => name !== "" && name !== ".");
  if (!names.every(isValidName)) {
    throw invalid(`${quote(text)} is not a path inside the workspace. Give it from the root, without "..".`, {
      path: text,
    });
  }
  const path = names.join("/") as Path;
  if (names.length > MAX_DEPTH) throw tooDeep(path);
  return path;
}

export function join(directory: Path, name: Name): Path {
  return directory === ROOT ? name : (`${directory}/${name}` as Path);
}

export function namesOf(path: Path): Name[] {
  return path === ROOT ? [] : (path.split("/") as Name[]);
}

/** `lastIndexOf` is a slow call into V8's runtime, and this function runs several times for every file. */
function lastSlash(path: Path): number {
  let at = path.length - 1;
  while (at >= 0 && path.charCodeAt(at) !== SLASH) at--;
  return at;
}

export function parentOf(path: Path): Path {
  return path.slice(0, Math.max(0, lastSlash(path))) as Path;
}

export function nameOf(path: Path): Name {
  return path.slice(lastSlash(path) + 1) as Name;
}

/** The directories above any of the paths, the root included. */
export function ancestorsOf(paths: Iterable<Path>): Set<Path> {
  const ancestors = new Set<Path>();
  for (let path of paths) {
    while (path !== ROOT && !ancestors.has(parentOf(path))) {
      path = parentOf(path);
      ancestors.add(path);
    }
  }
  return ancestors;
}

/** The order of a walk: each directory directly before its content, and siblings in byte order. */
export function comparePaths(a: Path, b: Path): number {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) {
    const left = a.charCodeAt(i);
    const right = b.charCodeAt(i);
    if (left !== right) return (left === SLASH ? 0 : left) - (right === SLASH ? 0 : right);
  }
  return a.length - b.length;
}

/** The part of a tree that a call is limited to. */
export class Scope {
  readonly #paths: ReadonlySet<Path>;
  readonly #above: ReadonlySet<Path>;

  constructor(paths: readonly Path[] = [ROOT]) {
    this.#paths = new Set(paths);
    this.#above = ancestorsOf(paths);
  }

  includes(path: Path): boolean {
    if (this.#paths.has(ROOT)) return true;
    for (let at = path; at !== ROOT; at = parentOf(at)) if (this.#paths.has(at)) return true;
    return false;
  }

  /** Whether the path, or something below it, is included. */
  touches(path: Path): boolean {
    return this.#above.has(path) || this.includes(path);
  }
}
