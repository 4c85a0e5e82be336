/** pax records: "LENGTH KEY=VALUE\n", where the length counts itself. Keys and values are bytes. */

import { corrupt } from "../../../errors.js";
import type { ByteString } from "../../../layers/encoding/bytes.js";
import type { Metadata, Xattrs } from "../../../layers/entry.js";

export type Records = Map<string, string>;
type Time = Pick<Metadata, "mtime" | "mtimeNs">;

export const SPARSE_MAP = "GNU.sparse.map";

const SCHILY = "SCHILY.xattr.";
const LIBARCHIVE = "LIBARCHIVE.xattr.";
const SECOND = 1_000_000_000;

export function encodeRecords(records: Records): Uint8Array {
  let text = "";
  for (const [key, value] of records) {
    const rest = ` ${key}=${value}\n`;
    const digits = String(rest.length + String(rest.length).length).length;
    text += `${rest.length + digits}${rest}`;
  }
  return Buffer.from(text, "latin1");
}

export function decodeRecords(bytes: Buffer, into: Records): void {
  for (let at = 0; at < bytes.length; ) {
    const digits = /^\d+(?= )/.exec(bytes.toString("latin1", at, at + 20))?.[0] ?? "";
    const [key, end] = [at + digits.length + 1, at + Number(digits)];
    const equals = bytes.indexOf("=", key);
    if (equals <= key || equals >= end || bytes[end - 1] !== 0x0a) throw corrupt("a pax record is malformed");
    const [name, value] = [bytes.toString("latin1", key, equals), bytes.toString("latin1", equals + 1, end - 1)];
    // GNU's sparse format 0.0 repeats these two keys. In order, their values are the map of format 0.1.
    if (name !== "GNU.sparse.offset" && name !== "GNU.sparse.numbytes") into.set(name, value);
    else into.set(SPARSE_MAP, into.has(SPARSE_MAP) ? `${into.get(SPARSE_MAP)},${value}` : value);
    at = end;
  }
}

/** Formats a time as one signed decimal number, so before 1970 the fraction counts backwards. */
export function formatTime({ mtime, mtimeNs }: Time): string {
  if (mtimeNs === 0) return String(mtime);
  const [whole, fraction] = mtime < 0 ? [`-${-mtime - 1}`, SECOND - mtimeNs] : [mtime, mtimeNs];
  return `${whole}.${String(fraction).padStart(9, "0")}`;
}

/** The seconds are NaN if the text is malformed. */
export function parseTime(text: string): Time {
  const [, minus, whole, fraction = ""] = /^(-?)(\d+)(?:\.(\d*))?$/.exec(text) ?? [];
  const [seconds, ns] = [Number(whole), Number(fraction.slice(0, 9).padEnd(9, "0"))];
  if (!minus) return { mtime: seconds, mtimeNs: ns };
  return ns === 0 ? { mtime: 0 - seconds, mtimeNs: 0 } : { mtime: -seconds - 1, mtimeNs: SECOND - ns };
}

/**
 * GNU tar escapes "=" and "%" in a key, but other readers take the key literally, so this escapes as little as
 * possible.
 */
export function addXattrs(records: Records, xattrs: Xattrs): void {
  for (const [name, value] of xattrs) {
    records.set(SCHILY + name.replace(/%(?=25|3D)/g, "%25").replaceAll("=", "%3D"), value);
  }
}

function unescaped(text: string, escapes: RegExp): ByteString {
  return text.replace(escapes, (found) => String.fromCharCode(Number.parseInt(found.slice(1), 16))) as ByteString;
}

/** bsdtar writes each xattr in both forms, under one escaped name. */
export function xattrsIn(records: Records): Map<ByteString, ByteString> {
  const xattrs = new Map<ByteString, ByteString>();
  for (const [key, value] of records) {
    if (key.startsWith(LIBARCHIVE)) {
      if (!/^[A-Za-z0-9+/]*={0,2}$/.test(value)) throw corrupt("a pax record is malformed");
      const bytes = Buffer.from(value, "base64").toString("latin1") as ByteString;
      xattrs.set(unescaped(key.slice(LIBARCHIVE.length), /%[0-9a-f]{2}/gi), bytes);
    } else if (key.startsWith(SCHILY) && !records.has(LIBARCHIVE + key.slice(SCHILY.length))) {
      xattrs.set(unescaped(key.slice(SCHILY.length), /%25|%3D/g), value as ByteString);
    }
  }
  return xattrs;
}
