/** What a ref means on a remote: an id, a tag or an id prefix, perhaps with `~N`. */
import * as check from "../../api/check.js";
import type { Ref } from "../../api/common.js";
import { corrupt, quote, VarveError } from "../../errors.js";
import { isId } from "../../platform/ids.js";
import { isIdPrefix, MAX_MATCHES, parsesOf, tooFewAncestors } from "../../tree/names.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { isTagName } from "./keys.js";
import { nearest, readRecord, recordIds } from "./records.js";
import { type AGAIN, acrossEpochs, readState } from "./state.js";
import { targetOf } from "./tags.js";

export function notOnRemote({ remote }: Client, ref: string, why = "Name one by its id or by a tag."): VarveError {
  const message = `There is no snapshot ${quote(ref)} on ${remote.url}. ${why}`;
  return new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "not-on-remote", ref, remote: remote.url });
}

/** Resolves a ref to an id, without reading the record. */
export async function idOf(client: Client, ref: string): Promise<{ id: string; tag?: string }> {
  check.ref(ref, "ref");
  const isPrefix = isIdPrefix(ref) && ref.length < 32;
  if (isId(ref)) return { id: ref };
  const target = isTagName(ref) ? await targetOf(client, ref) : null;
  if (target !== null) return { id: target, tag: ref };
  const ids = isPrefix ? (await recordIds(client, ref)).slice(0, MAX_MATCHES) : [];
  const [id, second] = ids;
  if (id === undefined) throw notOnRemote(client, ref);
  if (second === undefined) return { id };
  const message = `${quote(ref)} could mean ${ids.join(", ")}. Use one of these ids.`;
  throw new VarveError("AMBIGUOUS_REF", message, { ref, matches: ids.map((match) => ({ id: match })) });
}

/** The nearest ancestor that the remote has. */
export function nearestAncestor(epoch: Epoch, { snapshot }: RemoteRecord): Promise<RemoteRecord | undefined> {
  return nearest(epoch.client, snapshot.ancestors, (id) => readRecord(epoch, id));
}

export async function findRecord(epoch: Epoch, ref: string): Promise<RemoteRecord> {
  // No tag has a "~", so only the shortest base can mean anything.
  const [base, generations] = [...parsesOf(ref)].at(-1) as [string, number];
  let record = await findNamed(epoch, base);
  const seen = new Set<string>();
  while (seen.size < generations) {
    seen.add(record.snapshot.id);
    const parent = await nearestAncestor(epoch, record);
    if (!parent) throw tooFewAncestors(ref, base, seen.size - 1);
    if (seen.has(parent.snapshot.id))
      throw corrupt("a snapshot is its own ancestor", { snapshot: parent.snapshot.id });
    record = parent;
  }
  return record;
}

async function findNamed(epoch: Epoch, ref: string): Promise<RemoteRecord> {
  const { id, tag } = await idOf(epoch.client, ref);
  const record = await readRecord(epoch, id);
  if (record) return record;
  // Another host may have moved the tag and removed the snapshot that it pointed to.
  if (tag && (await targetOf(epoch.client, tag)) !== id) return findNamed(epoch, ref);
  // A dangling tag is reported as damage, because a caller may respond to "not found" by starting from scratch.
  throw tag ? corrupt(`its snapshot ${id} is missing`, { tag, snapshot: id }) : notOnRemote(epoch.client, ref);
}

/** Runs `work`, a lookup of `ref`, across epochs. Throws SNAPSHOT_NOT_FOUND if the remote is empty. */
export async function lookingFor<Result>(
  client: Client,
  ref: Ref,
  work: (epoch: Epoch) => Promise<Result | typeof AGAIN>,
): Promise<Result> {
  const first = await readState(client);
  if (!first) throw notOnRemote(client, String(ref), "Nothing has been pushed there.");
  return acrossEpochs(first, work);
}
