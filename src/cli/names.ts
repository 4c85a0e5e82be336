/** Names are bytes. The library shows a byte that is not UTF-8 as a lone surrogate, U+DC80..U+DCFF. */
import { isUtf8 } from "node:buffer";

const STRAY_BASE = 0xdc00;

export function toBytes(text: string): Buffer {
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(
    parts.map((part, index) => (index % 2 ? Buffer.of(part.charCodeAt(0) - STRAY_BASE) : Buffer.from(part))),
  );
}

export function fromBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((each) => isUtf8(bytes.subarray(at, at + each)));
    text += length
      ? bytes.toString("utf8", at, at + length)
      : String.fromCharCode(STRAY_BASE + bytes.readUInt8(at));
    at += length ?? 1;
  }
  return text;
}
