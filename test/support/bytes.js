import { createCipheriv, createHash } from "node:crypto";

/** Bytes that do not compress, and are the same for the same seed. */
export function noise(length, seed = "seed") {
  const key = createHash("sha256").update(String(seed)).digest();
  return createCipheriv("aes-256-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}
