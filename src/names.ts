/**
 * File names are bytes. The API decodes them as UTF-8, and shows each invalid byte as a lone surrogate
 * U+DC80..U+DCFF.
 */
import { isUtf8 } from "node:buffer";
import * as check from "./api/check.js";
import type { ByteString } from "./layers/encoding/bytes.js";
import { fromText, toText } from "./layers/encoding/paths.js";

/** Returns the bytes of a name or path from the library. Pass these to `node:fs`, which would garble the text. */
export function textToBytes(text: string): Buffer {
  return Buffer.from(fromText(check.string(text, "text")), "latin1");
}

/** Returns the text that the library uses for a name or path with these bytes. `textToBytes` is the inverse. */
export function bytesToText(bytes: Uint8Array): string {
  check.rule("a Uint8Array", ArrayBuffer.isView)(bytes, "bytes");
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return isUtf8(buffer) ? buffer.toString() : toText(buffer.toString("latin1") as ByteString);
}
