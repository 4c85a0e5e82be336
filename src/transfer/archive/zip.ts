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
/** Deflating this much takes about one slice of the host's thread. */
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
/** In seconds: the years that fflate takes. */
const DOS_TIMES = [Date.UTC(1980, 0, 1) / 1000, Date.UTC(2099, 11, 31) / 1000] as const;

/** Unlike fflate's ZipDeflate, it lets go of the compressor's buffers, which the Zip would keep for every file. */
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

function beyondZip(what: string, limit: ErrorLimit, max: number, path?: Path): VarveError {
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
    throw beyondZip(`the path ${quote(text.slice(0, 100))}..., which is over 64 KiB`, "path", MAX_PATH_BYTES, path);
  if (entry.type === "file" && entry.size > MAX_FILE_BYTES)
    throw beyondZip(`${quote(text)}, which is over 4 GB`, "file-size", MAX_FILE_BYTES, path);
}

/** fflate writes a date's local fields. These are UTC's, so that the bytes do not depend on the host's zone. */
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

/** FIFOs and devices are left out, and told to `omit`. Any refusal comes before the first byte. */
export async function* writeZip(
  reading: ExportSource,
  tree: Tree,
  omit: (path: string) => void,
): AsyncGenerator<Uint8Array> {
  if (tree.entries > MAX_ENTRIES) throw beyondZip(`more than ${MAX_ENTRIES} entries`, "entries", MAX_ENTRIES);
  for await (const item of itemsOf(reading, tree)) if (TYPE_BITS[item.entry.type]) checkItem(item);

  const output: Uint8Array[] = [];
  const zip = new Zip((error, bytes) => {
    if (error) throw error;
    output.push(bytes);
  });

  for await (const item of itemsOf(reading, tree)) {
    const { entry } = item;
    const typeBits = TYPE_BITS[entry.type];
    if (!typeBits) {
      omit(toText(item.path));
      continue;
    }
    const member = memberOf(item, typeBits);
    zip.add(member);
    // One step is held back, because the last must be pushed as such.
    let held = fromByteString(entry.type === "symlink" ? entry.target : "");
    for await (const block of item.body ?? []) {
      for (let at = 0; at < block.length; at += STEP_BYTES) {
        if (held.length > 0) member.push(held);
        held = block.subarray(at, at + STEP_BYTES);
        await reading.advance(0);
      }
      yield* output.splice(0);
    }
    member.push(held, true);
    yield* output.splice(0);
  }
  zip.end();
  yield* output.splice(0);
}
