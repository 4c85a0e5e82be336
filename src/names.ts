/** Names are bytes. The API shows them as UTF-8, with each byte that is not as a lone surrogate U+DC80..U+DCFF. */
import { isUtf8 } from "node:buffer";
import * as check from "./api/check.js";
import type { ByteString } from "./layers/encoding/bytes.js";
import { fromText, toText } from "./layers/encoding/paths.js";

/** The bytes of a name or a path that the library gave. `node:fs` takes these, and would garble the text. */
export function textToBytes(text: string): Buffer {
  return Buffer.from(fromText(check.string(text, "text")), "latin1");
}

/** Any bytes as the library takes and shows a name or a path. `textToBytes` gives them back. */
export function bytesToText(bytes: Uint8Array): string {
  check.rule("a Uint8Array", ArrayBuffer.isView)(bytes, "bytes");
  const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  return isUtf8(buffer) ? buffer.toString() : toText(buffer.toString("latin1") as ByteString);
}
