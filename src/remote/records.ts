/** Finding snapshots' records. */
import * as check from "../api/check.js";
import { corrupt, quote, VarveError } from "../errors.js";
import { isIdPrefix, MAX_MATCHES } from "../tree/names.js";
import { about } from "./damage.js";
import { MAX_DOCUMENT_BYTES, RECORD, type RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { isId, RECORDS } from "./keys.js";
import type { Link } from "./link.js";
import { isTagName, targetOf } from "./tags.js";

const MAX_PROBES_AT_ONCE = 16;

export function notOnRemote({ site }: Link, ref: string, why = "Name one by its id or by a tag."): VarveError {
  const message = `There is no snapshot ${quote(ref)} on ${site.url}. ${why}`;
  return new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "not-on-remote", ref, remote: site.url });
}

export function decodeRecord({ site }: Link, id: string, bytes: Uint8Array): RemoteRecord {
  try {
    const record = RECORD.decode(bytes, site.codec);
    if (record.snapshot.id !== id) throw corrupt("a record is that of another snapshot");
    return record;
  } catch (error) {
    throw about(error, { snapshot: id });
  }
}

/** The record under an id, even a void one. */
export async function fetchRecord(link: Link, id: string): Promise<RemoteRecord | undefined> {
  const found = await link.get(RECORDS + id, MAX_DOCUMENT_BYTES);
  return found && decodeRecord(link, id, found.bytes);
}

/** Undefined unless the record counts in this epoch. One from a later epoch sends the caller there. */
export async function ifValid(epoch: Epoch, record: RemoteRecord | undefined): Promise<RemoteRecord | undefined> {
  if (record && record.epoch > epoch.number)
    throw corrupt("a record is newer than the remote's state", { snapshot: record.snapshot.id });
  return record && (await epoch.validRecords([record]))[0];
}

export async function readRecord(epoch: Epoch, id: string): Promise<RemoteRecord | undefined> {
  return ifValid(epoch, await fetchRecord(epoch.link, id));
}

export async function recordIds(link: Link, prefix = "", enough?: number): Promise<string[]> {
  return (await link.list(RECORDS + prefix, enough)).map(({ name }) => prefix + name).filter(isId);
}

/** The id that a ref means, with no look at its record. */
export async function idOf(link: Link, ref: string): Promise<{ id: string; tag?: string }> {
  check.ref(ref, "ref");
  if (isId(ref)) return { id: ref };
  const target = isTagName(ref) ? await targetOf(link, ref) : null;
  if (target !== null) return { id: target, tag: ref };
  const ids =
    isIdPrefix(ref) && ref.length < 32 ? (await recordIds(link, ref, MAX_MATCHES)).slice(0, MAX_MATCHES) : [];
  const [id, second] = ids;
  if (id === undefined) throw notOnRemote(link, ref);
  if (second === undefined) return { id };
  const message = `${quote(ref)} could mean ${ids.join(", ")}. Use one of these ids.`;
  throw new VarveError("AMBIGUOUS_REF", message, { ref, matches: ids.map((match) => ({ id: match })) });
}

export async function findRecord(epoch: Epoch, ref: string): Promise<RemoteRecord> {
  const { id, tag } = await idOf(epoch.link, ref);
  const record = await readRecord(epoch, id);
  if (record) return record;
  // Another host may have moved the tag on, and removed what it named.
  if (tag && (await targetOf(epoch.link, tag)) !== id) return findRecord(epoch, ref);
  // Not "not found", which a caller may take for leave to start afresh.
  throw tag ? corrupt(`its snapshot ${id} is missing`, { tag, snapshot: id }) : notOnRemote(epoch.link, ref);
}

/** The first id of a lineage for which `read` finds something. It asks for more at a time as it goes. */
export async function nearest<Found>(
  link: Link,
  ids: readonly string[],
  read: (id: string) => Promise<Found | undefined>,
): Promise<Found | undefined> {
  for (let at = 0; at < ids.length; ) {
    const some = ids.slice(at, at + Math.min(at + 1, MAX_PROBES_AT_ONCE));
    const found = (await link.map(some, read)).find((each) => each !== undefined);
    if (found) return found;
    at += some.length;
  }
  return undefined;
}
