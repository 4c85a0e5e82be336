import { gcm } from "@noble/ciphers/aes.js";
import { hkdf } from "@noble/hashes/hkdf.js";
import { scryptAsync } from "@noble/hashes/scrypt.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { type Ciphers, KEY_BYTES, SCRYPT } from "../../../transfer/encryption/ciphers.js";

/** Not `crypto.subtle`, which has no scrypt, and is missing outside secure contexts. */
export const BROWSER_CIPHERS: Ciphers = {
  sha256,
  derive: (secret, salt, info) => hkdf(sha256, secret, salt, new TextEncoder().encode(info), KEY_BYTES),
  scrypt: (passphrase, salt, N) => scryptAsync(passphrase, salt, { ...SCRYPT, N, dkLen: KEY_BYTES }),
  decrypt(key, nonce, encrypted) {
    try {
      return gcm(key, nonce).decrypt(encrypted);
    } catch {
      return undefined;
    }
  },
};
