import { quote, unlessDamage, VarveError } from "../../errors.js";
import { newId } from "../../platform/ids.js";
import { shortId } from "../../tree/names.js";
import type { Link } from "./client.js";
import { MAX_DOCUMENT_BYTES, RECORD } from "./documents.js";
import { RECORDS } from "./keys.js";
import { decodeRecord } from "./records.js";
import { findRecord, idOf, lookingFor, notOnRemote } from "./refs.js";
import { readTags } from "./tags.js";

async function refuseIfTagged(link: Link, id: string): Promise<void> {
  const names = (await readTags(link)).filter(({ snapshot }) => snapshot === id).map(({ name }) => name);
  if (names.length === 0) return;
  const { url } = link.site;
  const message = `${shortId(id)} is tagged ${names.map(quote).join(", ")} on ${url}. Move or remove the tags first.`;
  throw new VarveError("SNAPSHOT_IN_USE", message, { reason: "tagged", remote: url, snapshot: id, tags: names });
}

/** The same record under another ETag, which a delete that is still on its way does not match. */
function renewed(link: Link, id: string, bytes: Uint8Array): Uint8Array {
  try {
    return RECORD.encode({ ...decodeRecord(link, id, bytes), token: newId() }, link.site.codec);
  } catch (error) {
    return unlessDamage(error) ?? bytes;
  }
}

/** No other record depends on this one, so deleting it is all. A damaged one can go too. */
export async function removeRecord(link: Link, ref: string): Promise<{ id: string }> {
  // Only an ancestor's id takes the reading of records.
  const { id } = String(ref).includes("~")
    ? await lookingFor(link, ref, async (epoch) => (await findRecord(epoch, ref)).snapshot)
    : await idOf(link, ref);
  const key = RECORDS + id;
  const found = await link.get(key, MAX_DOCUMENT_BYTES);
  if (!found) throw notOnRemote(link, ref);
  await refuseIfTagged(link, id);
  try {
    // On a condition, since a try that was given up may yet reach the server, after another push of that id.
    await link.remove(key, found.etag);
    // A host that has tagged it since the first look may have found it still there.
    await refuseIfTagged(link, id);
  } catch (error) {
    await link.forCleanup().swap(key, renewed(link, id, found.bytes), null);
    throw error;
  }
  return { id };
}
