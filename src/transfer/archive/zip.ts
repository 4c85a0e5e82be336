/** Writes a tree as a zip, for handing files to a person. It runs in a browser too. */
import { Deflate, deflateSync, Zip, ZipPassThrough } from "fflate/browser";
import { type ErrorLimit, quote, VarveError } from "../../errors.js";
import { fromByteString, viewOf } from "../../layers/encoding/bytes.js";
import { type Path, toText } from "../../layers/encoding/paths.js";
import type { Entry, Tree } from "../../layers/entry.js";
import { type ArchiveItem, type ExportSource, itemsOf } from "./items.js";

/**
 * fflate streams a file of 4 GiB with 64-bit sizes that its local header does not announce, which readers of a pipe
 * misread. This leaves room for data that grows when it is deflated.
 */
const MAX_FILE_BYTES = 4_000_000_000;
/** fflate keeps a record of each entry, and builds the directory of all in one step. */
const MAX_ENTRIES = 250_000;
const MAX_PATH_BYTES = 65_534;
/** Deflating this much takes about one time slice. */
const STEP_BYTES = 64 * 1024;
const UNIX = 3;
const DEFLATED = 8;
const DOS_DIRECTORY = 0x10;
const EXTENDED_TIME = 0x5455;
const TYPE_BITS: Partial<Record<Entry["type"], number>> = {
  file: 0o100000,
  directory: 0o040000,
  symlink: 0o120000,
};
/** The range of times that fflate accepts, in seconds. */
const DOS_TIMES = [Date.UTC(1980, 0, 1) / 1000, Date.UTC(2099, 11, 31) / 1000] as const;

/** Unlike fflate's ZipDeflate, this releases the compressor's buffers, which the Zip would keep for every file. */
class DeflatedFile extends ZipPassThrough {
  override compression = DEFLATED;
  #deflate: Deflate | undefined;

  protected override process(chunk: Uint8Array<ArrayBuffer>, final: boolean): void {
    if (final && !this.#deflate) {
      this.ondata(null, deflateSync(chunk), true);
      return;
    }
    this.#deflate ??= new Deflate((bytes, last) => this.ondata(null, bytes, last));
    this.#deflate.push(chunk, final);
    if (final) this.#deflate = undefined;
  }
}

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

/** fflate writes a date's local fields. This sets them to UTC, so the output does not depend on the time zone. */
function dosTime(seconds: number): Date {
  return new Date(
    new Date(1000 * Math.min(Math.max(seconds, DOS_TIMES[0]), DOS_TIMES[1])).toISOString().slice(0, -1),
  );
}

/** The time in UTC and to the second, which unzip prefers. */
function extendedTime(seconds: number): Record<number, Uint8Array> | undefined {
  if (seconds < 0 || seconds >= 2 ** 32) return undefined;
  const field = Uint8Array.of(1, 0, 0, 0, 0);
  viewOf(field).setUint32(1, seconds, true);
  return { [EXTENDED_TIME]: field };
}

function memberOf({ path, entry }: ArchiveItem, typeBits: number): ZipPassThrough {
  const isDirectory = entry.type === "directory";
  const name = toText(path) + (isDirectory ? "/" : "");
  const member = entry.type === "file" ? new DeflatedFile(name) : new ZipPassThrough(name);
  member.os = UNIX;
  member.attrs = (typeBits | entry.mode) * 0x10000 + (isDirectory ? DOS_DIRECTORY : 0);
  member.mtime = dosTime(entry.mtime);
  member.extra = extendedTime(entry.mtime);
  return member;
}

/**
 * FIFOs and devices are left out and reported to `omit`. Any refusal is thrown before the first byte is written.
 */
export async function* writeZip(
  source: ExportSource,
  tree: Tree,
  omit: (path: string) => void,
): AsyncGenerator<Uint8Array> {
  if (tree.entries > MAX_ENTRIES)
    throw zipLimitExceeded(`more than ${MAX_ENTRIES} entries`, "entries", MAX_ENTRIES);
  for await (const item of itemsOf(source, tree)) if (TYPE_BITS[item.entry.type]) checkItem(item);

  const output: Uint8Array[] = [];
  const zip = new Zip((error, bytes) => {
    if (error) throw error;
    output.push(bytes);
  });

  for await (const item of itemsOf(source, tree)) {
    const { entry } = item;
    const typeBits = TYPE_BITS[entry.type];
    if (!typeBits) {
      omit(toText(item.path));
      continue;
    }
    const member = memberOf(item, typeBits);
    zip.add(member);
    // Each piece is pushed one step late, because the last piece must be flagged as final.
    let pending = fromByteString(entry.type === "symlink" ? entry.target : "");
    for await (const block of item.body ?? []) {
      for (let at = 0; at < block.length; at += STEP_BYTES) {
        if (pending.length > 0) member.push(pending);
        pending = block.subarray(at, at + STEP_BYTES);
        await source.advance(0);
      }
      yield* output.splice(0);
    }
    member.push(pending, true);
    yield* output.splice(0);
  }
  zip.end();
  yield* output.splice(0);
}
