/** The writing side of encryption, which only Node needs: new keys, headers and segments. */
import { randomBytes } from "node:crypto";
import { VarveError } from "../../errors.js";
import { allocate } from "../../platform/buffers.js";
import { KEY_BYTES, SALT_BYTES } from "./ciphers.js";
import {
  type Header,
  KINDS,
  MAGIC,
  MAX_SLOTS,
  SALT_AT,
  SLOT_NONCE,
  START_BYTES,
  slotKey,
  VERSION,
  WRAPPED_AT,
} from "./header.js";
import { formatKey, type UserKey } from "./key.js";
import { encrypt, NODE_CIPHERS } from "./node-ciphers.js";
import { nonceOf, objectKey, SEGMENT_BYTES, storedLength } from "./segments.js";

/** scrypt's N is 2 to this power, which takes 128 MiB. */
const COST = 17;

/** Returns a new key for encrypted remotes and images. Whoever loses it loses the data. */
export function generateKey(): string {
  return formatKey(randomBytes(KEY_BYTES), NODE_CIPHERS);
}

export async function newSlot(master: Uint8Array, key: UserKey): Promise<Uint8Array> {
  const start = Buffer.alloc(WRAPPED_AT);
  start.set([KINDS[key.kind], key.kind === "passphrase" ? COST : 0]);
  start.writeUIntLE(Math.max(0, Date.now()), 2, 6);
  start.set(randomBytes(SALT_BYTES), SALT_AT);
  return Buffer.concat([start, ...encrypt(await slotKey(start, key, NODE_CIPHERS), SLOT_NONCE, master)]);
}

export function headerOf(slots: Uint8Array[]): Header {
  if (slots.length > MAX_SLOTS) {
    const message = `A remote or an image is limited to ${MAX_SLOTS} keys.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "keys", max: MAX_SLOTS });
  }
  const start = Buffer.alloc(START_BYTES);
  start.write(MAGIC);
  start.writeUInt16LE(slots.length, start.writeUInt16LE(VERSION, MAGIC.length));
  const content = Buffer.concat([start, ...slots]);
  return { bytes: Buffer.concat([content, NODE_CIPHERS.sha256(content)]), slots };
}

/** A new master key, and the header that has it for each of these keys. */
export async function newMasterKey(keys: readonly UserKey[]): Promise<{ master: Uint8Array; header: Header }> {
  const master = randomBytes(KEY_BYTES);
  const slots: Uint8Array[] = [];
  for (const key of keys) slots.push(await newSlot(master, key));
  return { master, header: headerOf(slots) };
}

/** Encrypts the segments of one write of an object, in order. The first that is not full is the last. */
function segmentWriter(master: Uint8Array, name: string): (plain: Uint8Array) => Uint8Array[] {
  const salt = randomBytes(SALT_BYTES);
  const key = objectKey(master, salt, name, NODE_CIPHERS);
  let number = 0;
  return (plain) => [salt, ...encrypt(key, nonceOf(number++, plain.length), plain)];
}

export function encryptObject(master: Uint8Array, name: string, plain: Uint8Array): Uint8Array {
  const [next, stored] = [segmentWriter(master, name), allocate(storedLength(plain.length))];
  for (let [from, to] = [0, 0]; from <= plain.length; from += SEGMENT_BYTES) {
    for (const part of next(plain.subarray(from, from + SEGMENT_BYTES))) {
      stored.set(part, to);
      to += part.length;
    }
  }
  return stored;
}

export async function* encryptStream(
  master: Uint8Array,
  name: string,
  blocks: AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  const [next, segment] = [segmentWriter(master, name), new Uint8Array(SEGMENT_BYTES)];
  let filled = 0;
  for await (const block of blocks) {
    const parts: Uint8Array[] = [];
    for (let at = 0; at < block.length; ) {
      const part = block.subarray(at, at + SEGMENT_BYTES - filled);
      segment.set(part, filled);
      at += part.length;
      filled = (filled + part.length) % SEGMENT_BYTES;
      if (filled === 0) parts.push(...next(segment));
    }
    if (parts.length > 0) yield Buffer.concat(parts);
  }
  yield Buffer.concat(next(segment.subarray(0, filled)));
}
