/**
 * A Bucket that encrypts what is put in another, and the names of records and tags. Its callers see plain keys,
 * bytes and sizes. The state is the exception: it holds the master key, so it passes through as it is, and
 * `openState` must have been called before any other key is used.
 */
import { createHmac } from "node:crypto";
import { corrupt, unlessDamage } from "../../errors.js";
import { NONCE_BYTES } from "../encryption/ciphers.js";
import { type Header, nameAfter, readHeader, type Unlocked, unlock } from "../encryption/header.js";
import type { UserKey } from "../encryption/key.js";
import { encrypt, NODE_CIPHERS } from "../encryption/node-ciphers.js";
import { plainLength, SEGMENT_BYTES, SegmentReader, segmentsOf, storedLength } from "../encryption/segments.js";
import { encryptObject } from "../encryption/write.js";
import {
  type Attempt,
  type Bucket,
  type Condition,
  type Fetched,
  type ListedObject,
  type Span,
  startingWith,
} from "./bucket.js";
import { PROBE_KEY, RECORDS, STATE_KEY, TAGS } from "./keys.js";

/** The folders whose names say something, and the length that those are padded to. */
const NAME_BYTES = new Map([
  [RECORDS, 32],
  [TAGS, 128],
]);

/** The keys of an encrypted remote, as one version of its state lists them. */
export interface Keyring extends Unlocked {
  header: Header;
}

export function encryptState(plain: Uint8Array, { header, master }: Keyring): Uint8Array {
  return Buffer.concat([header.bytes, encryptObject(master, nameAfter(header, STATE_KEY), plain)]);
}

function split(key: string): [folder: string, name: string] {
  const at = key.indexOf("/") + 1;
  return [key.slice(0, at), key.slice(at)];
}

/** Encrypts names so that one name always gives one key. The nonce is synthetic: a MAC of the name. */
class Names {
  readonly #nonceKey: Uint8Array;
  readonly #key: Uint8Array;

  constructor(master: Uint8Array) {
    this.#nonceKey = NODE_CIPHERS.derive(master, new Uint8Array(0), "varve name nonce");
    this.#key = NODE_CIPHERS.derive(master, new Uint8Array(0), "varve name");
  }

  hide(folder: string, name: string): string {
    const padded = Buffer.from(name.padEnd(NAME_BYTES.get(folder) as number, "\0"));
    const mac = createHmac("sha256", this.#nonceKey)
      .update(folder + name)
      .digest();
    const nonce = mac.subarray(0, NONCE_BYTES);
    return Buffer.concat([nonce, ...encrypt(this.#key, nonce, padded)]).toString("base64url");
  }

  /** Undefined unless `hide` gives exactly this. */
  reveal(folder: string, hidden: string): string | undefined {
    const bytes = Buffer.from(hidden, "base64url");
    if (bytes.length < NONCE_BYTES) return undefined;
    const padded = NODE_CIPHERS.decrypt(this.#key, bytes.subarray(0, NONCE_BYTES), bytes.subarray(NONCE_BYTES));
    const name = padded && Buffer.from(padded).toString().replace(/\0+$/, "");
    return name !== undefined && this.hide(folder, name) === hidden ? name : undefined;
  }
}

export class EncryptedBucket implements Bucket {
  readonly key: UserKey;
  readonly #inner: Bucket;
  #unlocked: { master: Uint8Array; names: Names } | undefined;

  constructor(inner: Bucket, key: UserKey) {
    this.#inner = inner;
    this.key = key;
  }

  /** Decrypts the state, and uses its master key from now on. `url` is for errors. */
  async openState(stored: Uint8Array, url: string): Promise<{ plain: Uint8Array; keyring: Keyring }> {
    const header = await readHeader((length) => stored.slice(0, length), url, NODE_CIPHERS);
    const keyring = { header, ...(await unlock(header, this.key, url, NODE_CIPHERS)) };
    const reader = new SegmentReader(keyring.master, nameAfter(header, STATE_KEY), NODE_CIPHERS);
    const plain = reader.whole(stored.subarray(header.bytes.length));
    this.use(keyring);
    return { plain, keyring };
  }

  use({ master }: Keyring): void {
    this.#unlocked = { master, names: new Names(master) };
  }

  get #secrets(): { master: Uint8Array; names: Names } {
    if (!this.#unlocked) throw corrupt(`${STATE_KEY} is missing`);
    return this.#unlocked;
  }

  #stored(key: string): string {
    const [folder, name] = split(key);
    return NAME_BYTES.has(folder) ? folder + this.#secrets.names.hide(folder, name) : key;
  }

  async get(key: string, want: Span | number, attempt: Attempt): Promise<Fetched | undefined> {
    if (key === STATE_KEY) return this.#inner.get(key, want, attempt);
    const reader = new SegmentReader(this.#secrets.master, key, NODE_CIPHERS);
    if (typeof want !== "number") {
      const span = segmentsOf(want.offset, want.length);
      const found = await this.#inner.get(this.#stored(key), span, attempt);
      const start = want.offset % SEGMENT_BYTES;
      return (
        found && { ...found, bytes: reader.range(span.first, found.bytes).subarray(start, start + want.length) }
      );
    }
    const found = await this.#inner.get(this.#stored(key), storedLength(want), attempt);
    try {
      return found && { ...found, bytes: reader.whole(found.bytes) };
    } catch (error) {
      // No document is empty, so its reader reports damage. It gets the ETag too, with which it can be replaced.
      return unlessDamage(error) ?? { ...(found as Fetched), bytes: new Uint8Array(0) };
    }
  }

  put(key: string, bytes: Uint8Array, condition: Condition, attempt: Attempt): Promise<string | undefined> {
    if (key === STATE_KEY || key === PROBE_KEY) return this.#inner.put(key, bytes, condition, attempt);
    return this.#inner.put(this.#stored(key), encryptObject(this.#secrets.master, key, bytes), condition, attempt);
  }

  async list(
    prefix: string,
    token: string | undefined,
    attempt: Attempt,
  ): Promise<{ keys: ListedObject[]; next?: string }> {
    const [folder, start] = split(prefix);
    const hasHiddenNames = NAME_BYTES.has(folder);
    const page = await this.#inner.list(hasHiddenNames ? folder : prefix, token, attempt);
    const keys = page.keys.map((object) => ({ ...object, size: plainLength(object.size) }));
    if (!hasHiddenNames) return { ...page, keys };
    const revealed = keys.map((object) => {
      const name = object.name === "" ? "" : this.#secrets.names.reveal(folder, object.name);
      return name === undefined ? { ...object, name: "", forgedName: object.name } : { ...object, name };
    });
    return { ...page, keys: startingWith(revealed, start) };
  }

  remove(key: string, etag: string | undefined, attempt: Attempt): Promise<boolean> {
    return this.#inner.remove(this.#stored(key), etag, attempt);
  }

  async removeMany(keys: readonly string[], attempt: Attempt): Promise<readonly string[]> {
    const stored = new Map(keys.map((key) => [this.#stored(key), key]));
    return (await this.#inner.removeMany([...stored.keys()], attempt)).map((key) => stored.get(key) as string);
  }

  isVersioned(attempt: Attempt): Promise<boolean | undefined> {
    return this.#inner.isVersioned(attempt);
  }

  close(): void {
    this.#inner.close();
  }
}
