import { Deflate, deflateSync } from "fflate/browser";
import type { ZipCodec } from "../../../transfer/archive/zip/write.js";
import { joined } from "../text.js";

/** Neither the browser nor fflate offers its CRC-32. */
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

export const BROWSER_ZIP_CODEC: ZipCodec = {
  crc32(bytes, previous) {
    let crc = ~previous;
    for (let at = 0; at < bytes.length; at++)
      crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ (bytes[at] as number)) & 0xff] as number);
    return ~crc >>> 0;
  },
  deflate(bytes, isLast) {
    if (isLast) return deflateSync(bytes);
    const parts: Uint8Array[] = [];
    const stream = new Deflate((part) => parts.push(part));
    stream.push(bytes);
    stream.flush(true);
    return joined(parts);
  },
};
