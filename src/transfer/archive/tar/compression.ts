import type { ExportOptions } from "../../../api/images.js";
import { toByteString, toHex } from "../../../layers/encoding/bytes.js";
import { type Blocks, gunzip, gzip, unzstd, zstd } from "../../../platform/streams.js";
import type { TimeSlice } from "../../../platform/time-slice.js";
import type { Input } from "../../input.js";
import { unpackWith } from "../programs.js";
import { BLOCK, isHeader } from "./header.js";

type Compression = NonNullable<ExportOptions["compression"]>;

/** Magic numbers in hex. A zstd stream may begin with a skippable frame, as pzstd's output does. */
const MAGIC = {
  gzip: /^1f8b/,
  zstd: /^(28b52ffd|5.2a4d18)/,
  xz: /^fd377a585a00/,
  bzip2: /^425a683[1-9]/,
};

export function compress(blocks: Blocks, compression: Compression, timeSlice: TimeSlice): Blocks {
  if (compression === "none") return blocks;
  return compression === "gzip" ? gzip(blocks) : zstd(blocks, timeSlice);
}

/** Returns the input's bytes, decompressed if they start with a known magic number. */
export async function decompress(input: Input, timeSlice: TimeSlice): Promise<Blocks> {
  const start = await input.peek(BLOCK);
  // A plain tar begins with a name, which may look like anything.
  const hex = isHeader(start) ? "" : toHex(toByteString(start.subarray(0, 8)));
  const [format] = Object.entries(MAGIC).find(([, magic]) => magic.test(hex)) ?? [];
  if (format === undefined) return input.rest();
  if (format === "gzip") return gunzip(input.rest());
  if (format === "zstd") return unzstd(input.rest(), timeSlice);
  return unpackWith(format as "xz" | "bzip2", input.rest());
}
