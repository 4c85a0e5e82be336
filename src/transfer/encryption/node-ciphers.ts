import { createCipheriv, createDecipheriv, createHash, hkdfSync, scrypt } from "node:crypto";
import { type Ciphers, KEY_BYTES, SCRYPT, TAG_BYTES } from "./ciphers.js";

const GCM = ["aes-256-gcm", { authTagLength: TAG_BYTES }] as const;

export const NODE_CIPHERS: Ciphers = {
  sha256: (bytes) => createHash("sha256").update(bytes).digest(),
  derive: (secret, salt, info) => new Uint8Array(hkdfSync("sha256", secret, salt, info, KEY_BYTES)),
  scrypt: (passphrase, salt, N) =>
    new Promise((resolve, reject) => {
      const options = { ...SCRYPT, N, maxmem: 256 * N * SCRYPT.r };
      scrypt(passphrase, salt, KEY_BYTES, options, (error, key) => (error ? reject(error) : resolve(key)));
    }),
  decrypt(key, nonce, encrypted) {
    if (encrypted.length < TAG_BYTES) return undefined;
    const cipher = createDecipheriv(GCM[0], key, nonce, GCM[1]).setAuthTag(encrypted.subarray(-TAG_BYTES));
    const plain = cipher.update(encrypted.subarray(0, -TAG_BYTES));
    try {
      cipher.final();
      return plain;
    } catch {
      return undefined;
    }
  },
};

/** AES-256-GCM. Returns the encrypted bytes and the tag. */
export function encrypt(key: Uint8Array, nonce: Uint8Array, plain: Uint8Array): [Uint8Array, Uint8Array] {
  const cipher = createCipheriv(GCM[0], key, nonce, GCM[1]);
  const encrypted = cipher.update(plain);
  cipher.final();
  return [encrypted, cipher.getAuthTag()];
}
