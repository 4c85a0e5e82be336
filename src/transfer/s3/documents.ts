/**
 * The documents on a remote: its state, a record for each snapshot, and the tags. All come from an untrusted
 * source, so every field is checked. Integers are little-endian.
 *
 *   header     8 bytes of magic, u16 version, u16 zero, u32 length of the JSON
 *   JSON
 *   entries    in a record: index entries, as in a table
 *   checksum   SHA-256 of all before it
 */

import * as check from "../../api/check.js";
import { corrupt, newerFormat, VarveError } from "../../errors.js";
import { toByteString, viewOf } from "../../layers/encoding/bytes.js";
import { type Codec, HASH_BYTES } from "../../layers/packs/object.js";
import { MAX_ANCESTORS } from "../../tree/ancestry.js";
import { checkDigest, manifestShape, type SnapshotManifest } from "../manifest.js";
import { hexHash, id, listOf, parseJson, shape, upTo } from "../shapes.js";
import { checked, withChecksum } from "./checksum.js";
import type { Keyring } from "./encrypted-bucket.js";
import type { History } from "./history-format.js";
import { MAX_EPOCH, tagName } from "./keys.js";
import { INDEX_WIDTH, MAX_TABLE_ENTRIES, type TableRef } from "./table-format.js";

const VERSION = 2;
const HEADER_BYTES = 16;
const TOMBSTONE_MAGIC = "varvedel";
export const MAX_DOCUMENT_BYTES = 16 * 1024 * 1024;
/** Each table of a record is at least twice as long as the one before it. */
const MAX_TABLES = 32;
export const MAX_HISTORIES = 32;

export interface State {
  /** How many gcs have finished. */
  epoch: number;
  /** The locations of all objects that the last gc kept. */
  index: TableRef[];
  /** The snapshots and packs that the last gc kept. */
  liveSet: TableRef | null;
  /** Whether a gc is about to begin the next epoch. */
  gcLocked: boolean;
  /** Set before the first push with history. Until then, a snapshot without a record need not be searched for. */
  hasHistories?: boolean;
  /** Of an encrypted remote. It is stored before the document, which it encrypts. */
  keyring?: Keyring;
  /** Random at every write, so that an ETag is never repeated. */
  token: string;
}

/** Announces a write that will point a tag at a record's snapshot, and give the tag this version. */
export interface Claim {
  tag: string;
  version: number;
}

export interface RemoteRecord {
  snapshot: SnapshotManifest;
  /** The epoch in which the record was written. In later epochs, `inline` and `tables` are ignored. */
  epoch: number;
  /** Index entries. `inline`, `tables` (newest first) and the state's index together locate all the objects. */
  inline: Uint8Array;
  tables: TableRef[];
  /** Random at every push. Any other write raises a claim, so an ETag is never repeated. */
  token: string;
  claims?: Claim[];
  /** The token of the last tombstone that the key held. A removal whose response was lost looks for its own. */
  replaces?: string;
  /**
   * The hash of the root of the snapshot's history, and then those of the histories that it replaced. A gc that
   * ran during the push may have kept one of those instead.
   */
  histories?: string[];
  /** Never stored. Set for a snapshot that has no record, but is in the history of the record `id`. */
  within?: { id: string; history: History };
}

export interface TagRecord {
  /** Null if the tag has been removed. */
  snapshot: string | null;
  /** The tokens of the latest writes, newest first. A writer whose response was lost looks for its own token. */
  tokens: string[];
  /** Counts the writes. Absent in format 1. */
  version?: number;
}

interface Format<Value> {
  encode(value: Value, codec: Codec): Uint8Array;
  decode(bytes: Uint8Array, codec: Codec): Value;
}

function encode(magic: string, value: object, codec: Codec, entries: Uint8Array = new Uint8Array(0)): Uint8Array {
  const json = Buffer.from(JSON.stringify(value));
  const header = Buffer.alloc(HEADER_BYTES);
  header.write(magic);
  header.writeUInt16LE(VERSION, 8);
  header.writeUInt32LE(json.length, 12);
  const content = Buffer.concat([header, json, entries]);
  if (content.length + HASH_BYTES > MAX_DOCUMENT_BYTES) {
    const message =
      "A snapshot's record on a remote is limited to 16 MiB. Exclude the paths that it lists as skipped.";
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "record", max: MAX_DOCUMENT_BYTES });
  }
  return withChecksum(content, codec);
}

function decode<Value>(
  magic: string,
  what: string,
  fields: check.Check,
  bytes: Uint8Array,
  codec: Codec,
): [Value, entries: Uint8Array] {
  const content = checked(bytes, codec, what);
  if (content.length < HEADER_BYTES || toByteString(content.subarray(0, 8)) !== magic)
    throw corrupt(`${what} does not start with its header`);
  const view = viewOf(content);
  const [version, end] = [view.getUint16(8, true), HEADER_BYTES + view.getUint32(12, true)];
  if (version > VERSION) throw newerFormat("The remote", version, VERSION);
  if (
    version === 0 ||
    view.getUint16(10) !== 0 ||
    end > content.length ||
    (content.length - end) % INDEX_WIDTH !== 0
  )
    throw corrupt(`${what} is malformed`);
  return [parseJson(content.subarray(HEADER_BYTES, end), fields, what), content.subarray(end)];
}

function plain<Value extends object>(magic: string, what: string, fields: check.Check): Format<Value> {
  return {
    encode: (value, codec) => encode(magic, value, codec),
    decode: (bytes, codec) => decode<Value>(magic, what, fields, bytes, codec)[0],
  };
}

const epoch = upTo(MAX_EPOCH);
const table = shape({ name: id, entries: upTo(MAX_TABLE_ENTRIES) });
const tables = listOf(table, MAX_TABLES);
const recordShape = shape(
  { snapshot: manifestShape, epoch, runs: tables, token: id },
  {
    claims: listOf(shape({ tag: tagName, version: check.count })),
    replaces: id,
    histories: listOf(hexHash, MAX_HISTORIES),
  },
);

// These stored keys are part of the format: `roster` is the live set, `sealed` the gc lock, and `runs` the tables.
type StoredState = Omit<State, "liveSet" | "gcLocked" | "keyring"> & { roster: TableRef | null; sealed: boolean };
type StoredRecord = Omit<RemoteRecord, "inline" | "tables" | "within"> & { runs: TableRef[] };

const storedState = plain<StoredState>(
  "varverem",
  "its state",
  shape(
    { epoch, index: tables, roster: check.orNull(table), sealed: check.flag, token: id },
    { hasHistories: check.flag },
  ),
);

export const STATE: Format<State> = {
  encode: ({ liveSet, gcLocked, keyring, ...state }, codec) =>
    storedState.encode({ ...state, roster: liveSet, sealed: gcLocked }, codec),
  decode(bytes, codec) {
    const { roster, sealed, ...state } = storedState.decode(bytes, codec);
    return { ...state, liveSet: roster, gcLocked: sealed };
  },
};

export const TAG = plain<TagRecord>(
  "varvetag",
  "a tag",
  shape({ snapshot: check.orNull(id), tokens: listOf(id) }, { version: check.count }),
);

/** What a removal leaves in place of a record. */
export const TOMBSTONE = plain<{ token: string }>(TOMBSTONE_MAGIC, "a record", shape({ token: id }));
/** Every record is longer, so a listing tells the two apart. */
export const TOMBSTONE_BYTES = HEADER_BYTES + JSON.stringify({ token: "0".repeat(32) }).length + HASH_BYTES;

export function isTombstone(bytes: Uint8Array): boolean {
  return toByteString(bytes.subarray(0, TOMBSTONE_MAGIC.length)) === TOMBSTONE_MAGIC;
}

export const RECORD: Format<RemoteRecord> = {
  encode: ({ inline, tables, within, ...record }, codec) =>
    encode("varverec", { ...record, runs: tables } satisfies StoredRecord, codec, inline),
  decode(bytes, codec) {
    const [{ runs, ...record }, inline] = decode<StoredRecord>("varverec", "a record", recordShape, bytes, codec);
    const { snapshot } = record;
    if (snapshot.ancestors.length > MAX_ANCESTORS || snapshot.ancestors.includes(snapshot.id))
      throw corrupt("a record's ancestors are malformed");
    checkDigest(snapshot, codec);
    return { ...record, inline, tables: runs };
  },
};
