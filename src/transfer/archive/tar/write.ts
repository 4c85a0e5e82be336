/** Writes pax archives. A member gets an extended header only for what ustar cannot represent. */
import { isUtf8 } from "node:buffer";
import { type ByteString, fromByteString } from "../../../layers/encoding/bytes.js";
import type { Path } from "../../../layers/encoding/paths.js";
import { type Entry, sameInode } from "../../../layers/entry.js";
import type { Blocks } from "../../../platform/streams.js";
import { Gatherer } from "../gatherer.js";
import type { ArchiveItem } from "../items.js";
import { BLOCK, encodeHeader, fitsOctal, NAME_BYTES, paddingAfter, TYPE_FLAGS } from "./header.js";
import { addXattrs, encodeRecords, formatTime, type Records } from "./pax.js";

const PAX_HEADER = { name: "PaxHeader" as ByteString, flag: "x", mode: 0o644 };
const ZEROS = new Uint8Array(2 * BLOCK);

function* headersOf(path: Path, entry: Entry, linkTo: Path | undefined): Generator<Uint8Array> {
  const name = entry.type === "directory" ? (`${path}/` as Path) : path;
  const linkName = linkTo ?? (entry.type === "symlink" ? entry.target : undefined);
  const size = entry.type === "file" && !linkTo ? entry.size : 0;
  const header = { ...entry, name, linkName, size, flag: TYPE_FLAGS[linkTo ? "hard-link" : entry.type] };

  // A name that fits stays in the header, where every tar takes it as bytes, whatever its locale.
  const long = Object.entries({ path: name, linkpath: linkName ?? "" }).filter(
    ([, { length }]) => length > NAME_BYTES,
  );
  const isText = long.every(([, text]) => isUtf8(fromByteString(text)));
  const records: Records = new Map(isText ? long : [["hdrcharset", "BINARY"], ...long]);
  for (const field of ["size", "uid", "gid"] as const) {
    if (!fitsOctal(field, header[field])) records.set(field, String(header[field]));
  }
  if (entry.mtimeNs > 0 || !fitsOctal("mtime", entry.mtime)) records.set("mtime", formatTime(entry));
  addXattrs(records, entry.xattrs);
  if (records.size > 0) {
    const body = encodeRecords(records);
    yield* [encodeHeader({ ...PAX_HEADER, size: body.length }), body, ZEROS.subarray(0, paddingAfter(body.length))];
  }
  yield encodeHeader(header);
}

/** The first item of each hard-link group carries the bytes, and the others link to it. */
export async function* writeTar(items: AsyncIterable<ArchiveItem> | Iterable<ArchiveItem>): Blocks {
  const firsts = new Map<Path, { path: Path; entry: Entry }>();
  const output = new Gatherer();
  for await (const { path, entry, body } of items) {
    const first = firsts.get(entry.link);
    const linkTo = first && sameInode(first.entry, entry) ? first.path : undefined;
    if (entry.link && !first) firsts.set(entry.link, { path, entry });
    for (const part of headersOf(path, entry, linkTo)) output.add(part);
    if (entry.type === "file" && !linkTo) {
      for await (const block of body ?? []) {
        output.add(block);
        if (output.isFull) yield output.take();
      }
      output.add(ZEROS.subarray(0, paddingAfter(entry.size)));
    }
    if (output.isFull) yield output.take();
  }
  output.add(ZEROS);
  yield output.take();
}
