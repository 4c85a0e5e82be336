/**
 * A removal replaces a record with a tombstone, by compare-and-swap. A delete would not do: most servers ignore a
 * condition on it, so one that arrives late could hit the record of a later push.
 */
import { quote, VarveError } from "../../errors.js";
import { newId } from "../../platform/ids.js";
import { shortId } from "../../tree/names.js";
import type { ListedObject } from "./bucket.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, TOMBSTONE } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { newName, PROBE, RECORDS, TABLES, WRONG_ETAG } from "./keys.js";
import { readRecordKey } from "./records.js";
import { findInHistories, findRecord, idOf, notOnRemote } from "./refs.js";
import { checkConditions, contention, MAX_ROUNDS } from "./state.js";
import { cancelPendingMoves, readTags } from "./tags.js";

async function refuseIfTagged(client: Client, id: string): Promise<void> {
  const names = (await readTags(client)).filter(({ snapshot }) => snapshot === id).map(({ name }) => name);
  if (names.length === 0) return;
  const { url } = client.remote;
  const message = `${shortId(id)} is tagged ${names.map(quote).join(", ")} on ${url}. Move or remove the tags first.`;
  throw new VarveError("SNAPSHOT_IN_USE", message, {
    reason: "tagged",
    remote: url,
    snapshot: id,
    holders: [],
    tags: names,
  });
}

async function noRecord(epoch: Epoch, id: string, ref: string): Promise<VarveError> {
  const holder = (await findInHistories(epoch, id))?.within?.id;
  if (holder === undefined) return notOnRemote(epoch.client, ref);
  const { url } = epoch.client.remote;
  const message = `${shortId(id)} is part of the history of ${shortId(holder)} on ${url}, and goes when that is removed.`;
  return new VarveError("SNAPSHOT_IN_USE", message, {
    reason: "in-history",
    remote: url,
    snapshot: id,
    holders: [],
    holder,
  });
}

/** Removes a snapshot's record, even a damaged one, and with it its history. No other record depends on it. */
export async function removeRecord(epoch: Epoch, ref: string): Promise<{ id: string }> {
  const { client } = epoch;
  // Records need to be read only to resolve `~N`.
  const { id } = String(ref).includes("~") ? (await findRecord(epoch, ref)).snapshot : await idOf(epoch, ref);
  let found = await readRecordKey(client, id);
  if (!found.record && !found.damage) throw await noRecord(epoch, id, ref);
  await checkConditions(client);
  const token = newId();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    // After this, a tag can come to name the snapshot only by a new claim, which would make the swap fail.
    await cancelPendingMoves(client, found.record?.claims ?? []);
    await refuseIfTagged(client, id);
    const tombstone = TOMBSTONE.encode({ token }, client.remote.codec);
    if (await client.swap(RECORDS + id, tombstone, found.etag)) return { id };
    found = await readRecordKey(client, id);
    if (!found.record && !found.damage) return { id };
    // This removal's answer may have been lost, and the snapshot pushed again since. That push must stand.
    if (found.record?.replaces === token) return { id };
  }
  throw contention(client);
}

/** The probe is named as a table, so that a later gc deletes it if this one does not. */
async function honoursConditionalDeletes({ client, number }: Epoch): Promise<boolean> {
  const key = TABLES + newName("table", number);
  await client.put(key, PROBE);
  const isUnderstood = await client.remove(key, WRONG_ETAG);
  const isKept = (await client.get(key, MAX_DOCUMENT_BYTES)) !== undefined;
  if (isKept) await client.remove(key);
  return isUnderstood && isKept;
}

/** Deletes the listed tombstones, if the server can be relied on to spare a record that has replaced one. */
export async function deleteTombstones(epoch: Epoch, listed: readonly ListedObject[]): Promise<void> {
  const { client } = epoch;
  if (listed.length === 0) return;
  if (client.remote.singleWriter) return client.removeMany(listed.map(({ name }) => RECORDS + name));
  if (await honoursConditionalDeletes(epoch))
    await client.map(listed, ({ name, etag }) => client.remove(RECORDS + name, etag));
}
