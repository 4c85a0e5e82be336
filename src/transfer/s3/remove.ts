import { quote, unlessDamage, VarveError } from "../../errors.js";
import { newId } from "../../platform/ids.js";
import { shortId } from "../../tree/names.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, RECORD } from "./documents.js";
import { RECORDS } from "./keys.js";
import { decodeRecord } from "./records.js";
import { findRecord, idOf, lookingFor, notOnRemote } from "./refs.js";
import { readTags } from "./tags.js";

async function refuseIfTagged(client: Client, id: string): Promise<void> {
  const names = (await readTags(client)).filter(({ snapshot }) => snapshot === id).map(({ name }) => name);
  if (names.length === 0) return;
  const { url } = client.remote;
  const message = `${shortId(id)} is tagged ${names.map(quote).join(", ")} on ${url}. Move or remove the tags first.`;
  throw new VarveError("SNAPSHOT_IN_USE", message, { reason: "tagged", remote: url, snapshot: id, tags: names });
}

/** Re-encodes a record so that it gets another ETag, which a delete that is still in flight will not match. */
function withNewToken(client: Client, id: string, bytes: Uint8Array): Uint8Array {
  try {
    return RECORD.encode({ ...decodeRecord(client, id, bytes), token: newId() }, client.remote.codec);
  } catch (error) {
    return unlessDamage(error) ?? bytes;
  }
}

/** Deletes a snapshot's record, even a damaged one. No other record depends on it, so nothing else changes. */
export async function removeRecord(client: Client, ref: string): Promise<{ id: string }> {
  // Records need to be read only to resolve `~N`.
  const { id } = String(ref).includes("~")
    ? await lookingFor(client, ref, async (epoch) => (await findRecord(epoch, ref)).snapshot)
    : await idOf(client, ref);
  const key = RECORDS + id;
  const found = await client.get(key, MAX_DOCUMENT_BYTES);
  if (!found) throw notOnRemote(client, ref);
  await refuseIfTagged(client, id);
  try {
    // The delete is conditional, since an abandoned attempt may reach the server after another push of this id.
    await client.remove(key, found.etag);
    // Another host may have tagged the snapshot since the first check, and seen the record before the delete.
    await refuseIfTagged(client, id);
  } catch (error) {
    await client.forCleanup().swap(key, withNewToken(client, id, found.bytes), null);
    throw error;
  }
  return { id };
}
