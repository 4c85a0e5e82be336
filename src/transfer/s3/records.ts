import { corrupt } from "../../errors.js";
import { isId } from "../../platform/ids.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, RECORD, type RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { withDetails } from "./errors.js";
import { RECORDS } from "./keys.js";

const MAX_PROBES_AT_ONCE = 16;

export function decodeRecord({ remote }: Client, id: string, bytes: Uint8Array): RemoteRecord {
  try {
    const record = RECORD.decode(bytes, remote.codec);
    if (record.snapshot.id !== id) throw corrupt("a record is that of another snapshot");
    return record;
  } catch (error) {
    throw withDetails(error, { snapshot: id });
  }
}

/** Fetches the record with this id, even if it is dead. */
export async function fetchRecord(client: Client, id: string): Promise<RemoteRecord | undefined> {
  const found = await client.get(RECORDS + id, MAX_DOCUMENT_BYTES);
  return found && decodeRecord(client, id, found.bytes);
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

export async function recordIds(client: Client, prefix = "", minKeys?: number): Promise<string[]> {
  return (await client.list(RECORDS + prefix, minKeys)).map(({ name }) => prefix + name).filter(isId);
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
