import { decompress as decompressInJavaScript } from "fzstd";
import { addon } from "./addon.js";

/** More than zstd can add to any input. */
const roomFor = (bytes) => Buffer.alloc(bytes.length + (bytes.length >> 7) + 1024);

/** One frame that states its size, at zstd's default level. */
export function compress(bytes) {
  const into = roomFor(bytes);
  return into.subarray(0, addon.compress(into, bytes, 3, 0, 0));
}

export function compressWithChecksum(bytes) {
  const into = roomFor(bytes);
  const [, produced] = addon.compressStep(addon.createCompressor(), into, bytes, true);
  return into.subarray(0, produced);
}

/** Shares no code with the addon, and so is a check of what that writes. */
export function decompress(bytes) {
  const { buffer, byteOffset, length } = decompressInJavaScript(bytes);
  return Buffer.from(buffer, byteOffset, length);
}
