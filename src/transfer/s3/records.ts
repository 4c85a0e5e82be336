import { corrupt, type VarveError } from "../../errors.js";
import { isId } from "../../platform/ids.js";
import type { ListedObject } from "./bucket.js";
import type { Client } from "./client.js";
import {
  isTombstone,
  MAX_DOCUMENT_BYTES,
  RECORD,
  type RemoteRecord,
  TOMBSTONE,
  TOMBSTONE_BYTES,
} from "./documents.js";
import type { Epoch } from "./epoch.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { RECORDS } from "./keys.js";

const MAX_PROBES_AT_ONCE = 16;

/** What a record's key holds: a record, even a dead one; a tombstone; damage; or nothing. */
export interface RecordKey {
  etag: string | null;
  record?: RemoteRecord;
  /** The tombstone's token. */
  tombstone?: string;
  damage?: VarveError;
}

export async function readRecordKey(client: Client, id: string): Promise<RecordKey> {
  const found = await client.get(RECORDS + id, MAX_DOCUMENT_BYTES);
  if (!found) return { etag: null };
  const { bytes, etag } = found;
  const { codec } = client.remote;
  try {
    if (isTombstone(bytes)) return { etag, tombstone: TOMBSTONE.decode(bytes, codec).token };
    const record = RECORD.decode(bytes, codec);
    if (record.snapshot.id !== id) throw corrupt("a record is that of another snapshot");
    return { etag, record };
  } catch (error) {
    return { etag, damage: damageOrThrow(withDetails(error, { snapshot: id })) };
  }
}

/** Fetches the record with this id, even if it is dead. */
export async function fetchRecord(client: Client, id: string): Promise<RemoteRecord | undefined> {
  const { record, damage } = await readRecordKey(client, id);
  if (damage) throw damage;
  return record;
}

/**
 * Returns the record if it is valid in this epoch. A record from a later epoch throws a damage error, which makes
 * `acrossEpochs` retry in the new epoch.
 */
export async function ifValid(epoch: Epoch, record: RemoteRecord | undefined): Promise<RemoteRecord | undefined> {
  if (record && record.epoch > epoch.number)
    throw corrupt("a record is newer than the remote's state", { snapshot: record.snapshot.id });
  return record && (await epoch.validRecords([record]))[0];
}

export async function readRecord(epoch: Epoch, id: string): Promise<RemoteRecord | undefined> {
  return ifValid(epoch, await fetchRecord(epoch.client, id));
}

/** Lists the keys of the ids that begin with `prefix`, each named by its whole id. */
export async function listRecordKeys(
  client: Client,
  prefix = "",
): Promise<Record<"records" | "tombstones", ListedObject[]>> {
  const listed = (await client.list(RECORDS + prefix))
    .map((key) => ({ ...key, name: prefix + key.name }))
    .filter(({ name }) => isId(name));
  return {
    records: listed.filter(({ size }) => size !== TOMBSTONE_BYTES),
    tombstones: listed.filter(({ size }) => size === TOMBSTONE_BYTES),
  };
}

export async function recordIds(client: Client, prefix?: string): Promise<string[]> {
  return (await listRecordKeys(client, prefix)).records.map(({ name }) => name);
}

/** Returns the result for the first of `ids` for which `read` finds something. It reads in growing batches. */
export async function nearest<Found>(
  client: Client,
  ids: readonly string[],
  read: (id: string) => Promise<Found | undefined>,
): Promise<Found | undefined> {
  for (let at = 0; at < ids.length; ) {
    const some = ids.slice(at, at + Math.min(at + 1, MAX_PROBES_AT_ONCE));
    const found = (await client.map(some, read)).find((each) => each !== undefined);
    if (found) return found;
    at += some.length;
  }
  return undefined;
}
