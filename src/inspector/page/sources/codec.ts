import { sha256 } from "@noble/hashes/sha2.js";
import { decompress } from "fzstd";
import { corrupt } from "../../../errors.js";
import { toByteString } from "../../../layers/encoding/bytes.js";
import type { Codec, Hash } from "../../../layers/packs/object.js";

/** Not `crypto.subtle`, which is asynchronous, cannot hash in pieces, and is missing outside secure contexts. */
export const BROWSER_CODEC: Codec = {
  hash: (bytes) => toByteString(sha256(bytes)) as Hash,
  decompress(bytes, length) {
    const output = new Uint8Array(length);
    try {
      // fzstd does not report how much it wrote. The frame's table or a hash check detects a wrong length.
      decompress(bytes, output);
    } catch (error) {
      throw corrupt("a frame cannot be unpacked", {}, error);
    }
    return output;
  },
};
