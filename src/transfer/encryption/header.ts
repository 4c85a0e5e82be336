/**
 * An encrypted image, and the state of an encrypted remote, begin with the master key, wrapped for each user's key.
 *
 *   header   "varveenc", u16 version, u16 number of slots, slots, SHA-256 of all before it
 *   slot     u8 kind, u8 scrypt's cost, u48 time of creation, salt, the encrypted master key and its tag
 */
import { corrupt, invalid, newerFormat, type VarveError } from "../../errors.js";
import { toByteString, toHex, viewOf } from "../../layers/encoding/bytes.js";
import { HASH_BYTES } from "../../layers/packs/object.js";
import { type Ciphers, KEY_BYTES, NONCE_BYTES, SALT_BYTES, TAG_BYTES } from "./ciphers.js";
import type { KeyKind, UserKey } from "./key.js";

export const MAGIC = "varveenc";
export const VERSION = 2;
export const START_BYTES = 12;
export const SALT_AT = 8;
export const WRAPPED_AT = SALT_AT + SALT_BYTES;
const SLOT_BYTES = WRAPPED_AT + KEY_BYTES + TAG_BYTES;
export const KINDS: Record<KeyKind, number> = { key: 1, passphrase: 2 };
/** With MAX_COST, this bounds the time and memory that a forged header can take: 16 times 256 MiB, in turn. */
export const MAX_SLOTS = 16;
const [MIN_COST, MAX_COST] = [15, 18];

/** The header is the only thing that a key is tried on, and each slot's key is used once. */
export const SLOT_NONCE = new Uint8Array(NONCE_BYTES);

export interface Header {
  bytes: Uint8Array;
  slots: Uint8Array[];
}

const hex = (bytes: Uint8Array): string => toHex(toByteString(bytes));

export function isEncrypted(start: Uint8Array): boolean {
  return toByteString(start.subarray(0, MAGIC.length)) === MAGIC;
}

/** `subject` is "The image" or a remote's URL. */
export function missingKey(subject: string): VarveError {
  return invalid(`${subject} is encrypted. Give its key or passphrase.`, { reason: "missing-key" });
}

export function notEncrypted(subject: string): VarveError {
  const message = `${subject} is not encrypted, and a key was given. It may have been replaced; if it is meant to be plain, leave the key out.`;
  return invalid(message, { reason: "not-encrypted" });
}

export function describeSlot(slot: Uint8Array): { id: string; kind: KeyKind; createdAt: number } {
  const view = viewOf(slot);
  return {
    id: hex(slot.subarray(SALT_AT, SALT_AT + 4)),
    kind: slot[0] === KINDS.key ? "key" : "passphrase",
    createdAt: view.getUint32(2, true) + 2 ** 32 * view.getUint16(6, true),
  };
}

/** `peek` returns the first `length` bytes, or fewer at the end. */
export async function readHeader(
  peek: (length: number) => Promise<Uint8Array> | Uint8Array,
  subject: string,
  ciphers: Ciphers,
): Promise<Header> {
  const start = await peek(START_BYTES);
  if (start.length < START_BYTES) throw corrupt("it is cut short");
  const [version, count] = [viewOf(start).getUint16(8, true), viewOf(start).getUint16(10, true)];
  if (version > VERSION) throw newerFormat(subject, version, VERSION);
  if (version < VERSION || count === 0 || count > MAX_SLOTS) throw corrupt("its list of keys is malformed");
  const end = START_BYTES + count * SLOT_BYTES;
  const bytes = await peek(end + HASH_BYTES);
  if (hex(ciphers.sha256(bytes.subarray(0, end))) !== hex(bytes.subarray(end)))
    throw corrupt("its list of keys does not match its checksum");
  const slots = Array.from({ length: count }, (_, at) =>
    bytes.subarray(START_BYTES + at * SLOT_BYTES, START_BYTES + (at + 1) * SLOT_BYTES),
  );
  const isSound = ([kind, cost = 0]: Uint8Array): boolean =>
    kind === KINDS.key ? cost === 0 : kind === KINDS.passphrase && cost >= MIN_COST && cost <= MAX_COST;
  if (!slots.every(isSound)) throw corrupt("its list of keys is malformed");
  return { bytes, slots };
}

/** The key that wraps the master key in a slot. Only the slot's first WRAPPED_AT bytes are read. */
export async function slotKey(slot: Uint8Array, key: UserKey, ciphers: Ciphers): Promise<Uint8Array> {
  const secret = await key.secretFor(slot.subarray(SALT_AT, WRAPPED_AT), slot[1] as number);
  return ciphers.derive(secret, slot.subarray(0, WRAPPED_AT), "varve slot");
}

export interface Unlocked {
  master: Uint8Array;
  /** The slot that the key opened. */
  slot: Uint8Array;
}

export async function tryKey({ slots }: Header, key: UserKey, ciphers: Ciphers): Promise<Unlocked | undefined> {
  for (const slot of slots.filter(([kind]) => kind === KINDS[key.kind])) {
    const master = ciphers.decrypt(await slotKey(slot, key, ciphers), SLOT_NONCE, slot.subarray(WRAPPED_AT));
    if (master) return { master, slot };
  }
  return undefined;
}

export async function unlock(header: Header, key: UserKey, subject: string, ciphers: Ciphers): Promise<Unlocked> {
  const unlocked = await tryKey(header, key, ciphers);
  if (unlocked) return unlocked;
  throw invalid(`${subject} cannot be opened with this ${key.kind}. Check that it is the right one.`, {
    reason: "wrong-key",
  });
}

/** The name that the bytes after a header are encrypted under, so that any change to the header shows. */
export function nameAfter({ bytes }: Header, what: string): string {
  return `${what} ${hex(bytes.subarray(-HASH_BYTES))}`;
}
