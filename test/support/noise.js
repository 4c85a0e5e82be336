import { createHash } from "node:crypto";

/** Bytes that neither compress nor repeat, and are the same for the same seed. */
export function noise(seed, length) {
  return createHash("shake256", { outputLength: length }).update(String(seed)).digest();
}
