/** Each document on a remote, and each part of a table, ends with the SHA-256 of its content. */

import { corrupt } from "../../errors.js";
import { toByteString } from "../../layers/encoding/bytes.js";
import { type Codec, HASH_BYTES } from "../../layers/packs/object.js";

export function withChecksum(bytes: Uint8Array, codec: Codec): Uint8Array {
  return Buffer.concat([bytes, Buffer.from(codec.hash(bytes), "latin1")]);
}

/** Verifies the checksum, and returns the content without it. `what` names the content in the error. */
export function checked(bytes: Uint8Array, codec: Codec, what = "an index"): Uint8Array {
  const content = bytes.subarray(0, -HASH_BYTES);
  if (codec.hash(content) !== toByteString(bytes.subarray(-HASH_BYTES)))
    throw corrupt(`${what} does not match its checksum`);
  return content;
}
