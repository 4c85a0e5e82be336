/** The primitives that encryption needs, which differ between Node and a browser. */

export const KEY_BYTES = 32;
export const NONCE_BYTES = 12;
export const TAG_BYTES = 16;
export const SALT_BYTES = 16;
/** scrypt's parameters other than its cost. */
export const SCRYPT = { r: 8, p: 1 };

export interface Ciphers {
  sha256(bytes: Uint8Array): Uint8Array;
  /** HKDF-SHA-256, for a key of KEY_BYTES. */
  derive(secret: Uint8Array, salt: Uint8Array, info: string): Uint8Array;
  scrypt(passphrase: Uint8Array, salt: Uint8Array, N: number): Promise<Uint8Array>;
  /** AES-256-GCM, with the tag at the end. Undefined if the tag is wrong. */
  decrypt(key: Uint8Array, nonce: Uint8Array, encrypted: Uint8Array): Uint8Array | undefined;
}
