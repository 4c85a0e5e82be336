/**
 * What a user gives as `key`: a generated key, or a passphrase. Keys are symmetric, because anyone who knew a public
 * key could replace the data with their own. No error here repeats any part of a key.
 */
import type * as check from "../../api/check.js";
import { invalid } from "../../errors.js";
import { fromByteString, fromHex, toByteString, toHex } from "../../layers/encoding/bytes.js";
import { type Ciphers, KEY_BYTES } from "./ciphers.js";

const PREFIX = "varve-key-";
const CHECK_DIGITS = 8;
const MAX_LENGTH = 4096;

export type KeyKind = "key" | "passphrase";

export const keyText: check.Check = (value, name) => {
  // U+FFFD is what bytes that are not text become, so most of a binary key would be lost without notice.
  if (
    typeof value !== "string" ||
    value.trim() === "" ||
    value.length > MAX_LENGTH ||
    /[\0\ufffd\p{Surrogate}]/u.test(value)
  )
    throw invalid(
      `${name} must be a generated key or a passphrase: text of up to ${MAX_LENGTH} characters, and not blank.`,
      {
        argument: name,
      },
    );
};

export function formatKey(secret: Uint8Array, ciphers: Ciphers): string {
  const hex = (bytes: Uint8Array): string => toHex(toByteString(bytes));
  return PREFIX + hex(secret) + hex(ciphers.sha256(secret)).slice(0, CHECK_DIGITS);
}

/** Returns undefined for a passphrase. Text that is almost a generated key is refused, not taken for one. */
function generatedKeyIn(text: string, ciphers: Ciphers): Uint8Array | undefined {
  const typed = text.trim().toLowerCase();
  const [digits = ""] = /[0-9a-f]{72}$/.exec(typed) ?? [];
  const secret = fromByteString(fromHex(digits.slice(0, 2 * KEY_BYTES)));
  const isSound = formatKey(secret, ciphers) === PREFIX + digits;
  if (isSound && typed === PREFIX + digits) return secret;
  if (!isSound && !typed.includes(PREFIX)) return undefined;
  throw invalid("The key is mistyped, cut short, or has other text around it. Copy it again.", {
    reason: "mistyped-key",
  });
}

export class UserKey {
  readonly kind: KeyKind;
  readonly #secret: Uint8Array;
  readonly #ciphers: Ciphers;
  /** scrypt is slow on purpose, so its results are kept. */
  readonly #stretched = new Map<string, Promise<Uint8Array>>();

  /** `text` has passed `keyText`. What an editor adds to a file, a byte order mark and line ends, is dropped. */
  constructor(text: string, ciphers: Ciphers) {
    const generated = generatedKeyIn(text, ciphers);
    const passphrase = text.replace(/^\ufeff|[\r\n]+$/g, "").replaceAll("\r\n", "\n");
    this.kind = generated ? "key" : "passphrase";
    this.#secret = generated ?? new TextEncoder().encode(passphrase.normalize("NFKC"));
    this.#ciphers = ciphers;
  }

  /** The secret from which the key of a slot is derived. */
  async secretFor(salt: Uint8Array, cost: number): Promise<Uint8Array> {
    if (this.kind === "key") return this.#secret;
    const name = `${cost} ${toByteString(salt)}`;
    const stretched = this.#stretched.get(name) ?? this.#ciphers.scrypt(this.#secret, salt, 2 ** cost);
    this.#stretched.set(name, stretched);
    stretched.catch(() => this.#stretched.delete(name));
    return stretched;
  }
}
