import type { ExportOptions } from "../../../api/images.js";
import { VarveError } from "../../../errors.js";
import { toByteString, toHex } from "../../../layers/encoding/bytes.js";
import { type Blocks, gunzip, gzip, unzstd, zstd } from "../../../platform/streams.js";
import type { TimeSlice } from "../../../platform/time-slice.js";
import type { Input } from "../../input.js";
import { BLOCK, isHeader } from "./header.js";

type Compression = NonNullable<ExportOptions["compression"]>;

/** Magic numbers in hex. A zstd stream may begin with a skippable frame, as pzstd's output does. */
const MAGIC = {
  gzip: /^1f8b/,
  zstd: /^(28b52ffd|5.2a4d18)/,
  zip: /^504b(0304|0506|0708)/,
  xz: /^fd377a585a00/,
  bzip2: /^425a683[1-9]/,
};

export function compress(blocks: Blocks, compression: Compression, timeSlice: TimeSlice): Blocks {
  if (compression === "none") return blocks;
  return compression === "gzip" ? gzip(blocks) : zstd(blocks, timeSlice);
}

/** Returns the input's bytes, decompressed if they start with the magic number of gzip or zstd. */
export async function decompress(input: Input, timeSlice: TimeSlice): Promise<Blocks> {
  const start = await input.peek(BLOCK);
  // A plain tar begins with a name, which may look like anything.
  const hex = isHeader(start) ? "" : toHex(toByteString(start.subarray(0, 8)));
  const [format] = Object.entries(MAGIC).find(([, magic]) => magic.test(hex)) ?? [];
  if (format === undefined) return input.rest();
  if (format === "gzip") return gunzip(input.rest());
  if (format === "zstd") return unzstd(input.rest(), timeSlice);
  const advice =
    format === "zip" ? "Unpack it, and take a snapshot of the directory" : `Pipe it through "${format} -dc"`;
  const message = `The input is in the ${format} format, which varve does not read. ${advice}.`;
  throw new VarveError("UNSUPPORTED", message, { reason: "format", format });
}
