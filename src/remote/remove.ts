import { quote, VarveError } from "../errors.js";
import { shortId } from "../tree/names.js";
import { MAX_DOCUMENT_BYTES } from "./documents.js";
import { RECORDS } from "./keys.js";
import type { Link } from "./link.js";
import { idOf, notOnRemote } from "./records.js";
import { readTags } from "./tags.js";

async function refuseIfTagged(link: Link, id: string): Promise<void> {
  const names = (await readTags(link)).filter(({ snapshot }) => snapshot === id).map(({ name }) => name);
  if (names.length === 0) return;
  const { url } = link.site;
  const message = `${shortId(id)} is tagged ${names.map(quote).join(", ")} on ${url}. Move or remove the tags first.`;
  throw new VarveError("SNAPSHOT_IN_USE", message, { reason: "tagged", remote: url, snapshot: id, tags: names });
}

/** No other record depends on this one, so deleting it is all. It is not parsed, so that a damaged one can go too. */
export async function removeRecord(link: Link, ref: string): Promise<{ id: string }> {
  const { id } = await idOf(link, ref);
  const key = RECORDS + id;
  const found = await link.get(key, MAX_DOCUMENT_BYTES);
  if (!found) throw notOnRemote(link, ref);
  await refuseIfTagged(link, id);
  try {
    await link.remove([key]);
    // A host that has tagged it since the first look may have found it still there.
    await refuseIfTagged(link, id);
  } catch (error) {
    await link.forCleanup().swap(key, found.bytes, null);
    throw error;
  }
  return { id };
}
