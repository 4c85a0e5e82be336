/**
 * A varve image is a manifest and one pack. Integers are little-endian.
 *
 *   header     "varveimg", u16 version, u16 zero, u32 length of the manifest, SHA-256 of the manifest
 *   manifest   JSON
 *   pack       exactly the objects that the snapshots need
 *   checksum   SHA-256 of all before it
 */

import { corrupt, newerFormat, VarveError } from "../../errors.js";
import { copyByteString, toByteString, viewOf } from "../../layers/encoding/bytes.js";
import { type Codec, HASH_BYTES } from "../../layers/packs/object.js";
import { decodeManifest, encodeManifest, type ImageManifest, type YieldIfOver } from "./manifest.js";

const IMAGE_VERSION = 2;
export const IMAGE_MAGIC = "varveimg";
const IMAGE_HEADER_BYTES = 16 + HASH_BYTES;
export const CHECKSUM_BYTES = HASH_BYTES;
const MAX_MANIFEST_BYTES = 128 * 1024 * 1024;

export function isImage(start: Uint8Array): boolean {
  return toByteString(start.subarray(0, IMAGE_MAGIC.length)) === IMAGE_MAGIC;
}

function checkManifestLength(length: number): void {
  if (length <= MAX_MANIFEST_BYTES) return;
  const message = "An image's manifest is limited to 128 MiB. Export fewer snapshots at a time.";
  throw new VarveError("LIMIT_EXCEEDED", message, { limit: "manifest", max: MAX_MANIFEST_BYTES });
}

/** The header and the manifest. */
export async function encodeHead(
  manifest: ImageManifest,
  codec: Codec,
  yieldIfOver?: YieldIfOver,
): Promise<Uint8Array> {
  const parts = await encodeManifest(manifest, yieldIfOver);
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  checkManifestLength(length);
  const head = new Uint8Array(IMAGE_HEADER_BYTES + length);
  const json = head.subarray(IMAGE_HEADER_BYTES);
  let filled = 0;
  for (const part of parts) {
    json.set(part, filled);
    filled += part.length;
    await yieldIfOver?.();
  }
  copyByteString(IMAGE_MAGIC, head, 0);
  viewOf(head).setUint16(8, IMAGE_VERSION, true);
  viewOf(head).setUint32(12, json.length, true);
  copyByteString(codec.hash(json), head, 16);
  await yieldIfOver?.();
  return head;
}

/** Reads the header and the manifest. `next` returns the next `length` bytes of the image. */
export async function readHead(
  next: (length: number) => Promise<Uint8Array>,
  codec: Codec,
  yieldIfOver?: YieldIfOver,
): Promise<ImageManifest> {
  const header = await next(IMAGE_HEADER_BYTES);
  const view = viewOf(header);
  const [version, length] = [view.getUint16(8, true), view.getUint32(12, true)];
  if (version > IMAGE_VERSION) throw newerFormat("The image", version, IMAGE_VERSION);
  if (version === 0 || view.getUint16(10) !== 0 || length > MAX_MANIFEST_BYTES)
    throw corrupt("its header is malformed");
  const json = await next(length);
  await yieldIfOver?.();
  if (codec.hash(json) !== toByteString(header.subarray(16))) throw corrupt("its manifest does not match its hash");
  return decodeManifest(json, codec, yieldIfOver);
}
