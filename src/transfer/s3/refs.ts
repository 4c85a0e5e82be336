/** What a ref means on a remote: an id, a tag or an id prefix, perhaps with `~N`. */
import * as check from "../../api/check.js";
import type { Ref } from "../../api/common.js";
import { corrupt, quote, VarveError } from "../../errors.js";
import { isIdPrefix, MAX_MATCHES, parsesOf, tooFewAncestors } from "../../tree/names.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { Histories, recordWithin } from "./histories.js";
import { isTagName } from "./keys.js";
import { nearest, readRecord, recordIds } from "./records.js";
import { type AGAIN, acrossEpochs, readState } from "./state.js";
import { targetOf } from "./tags.js";

export function notOnRemote({ remote }: Client, ref: string, why = "Name one by its id or by a tag."): VarveError {
  const message = `There is no snapshot ${quote(ref)} on ${remote.url}. ${why}`;
  return new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "not-on-remote", ref, remote: remote.url });
}

/** A prefix of this length that a record matches is taken to match nothing in a history, which is slow to search. */
const SURE_PREFIX = 8;

/** Resolves a ref to an id, without reading the record. */
export async function idOf(epoch: Epoch, ref: string): Promise<{ id: string; tag?: string }> {
  const { client } = epoch;
  check.ref(ref, "ref");
  if (ref.length === 32 && isIdPrefix(ref)) return { id: ref };
  const target = isTagName(ref) ? await targetOf(client, ref) : null;
  if (target !== null) return { id: target, tag: ref };
  if (!isIdPrefix(ref) || ref.length > 32) throw notOnRemote(client, ref);
  const all = await recordIds(client, ref);
  if (all.length === 0 || ref.length < SURE_PREFIX) {
    const { found, damage } = await Histories.of(epoch).search((id) => id.startsWith(ref));
    for (const { snapshot } of found) if (!all.includes(snapshot.id)) all.push(snapshot.id);
    if (all.length === 0) throw damage ?? notOnRemote(client, ref);
  }
  const ids = all.slice(0, MAX_MATCHES);
  if (ids.length === 1) return { id: ids[0] as string };
  const message = `${quote(ref)} could mean ${ids.join(", ")}. Use one of these ids.`;
  throw new VarveError("AMBIGUOUS_REF", message, { ref, matches: ids.map((match) => ({ id: match })) });
}

/** The snapshot with this id, if it has no record and a history holds it. */
export async function findInHistories(epoch: Epoch, id: string): Promise<RemoteRecord | undefined> {
  const { found, damage } = await Histories.of(epoch).search((each) => each === id);
  if (found.length === 0 && damage) throw damage;
  return found[0];
}

/** The nearest ancestor that the remote has. */
export async function nearestAncestor(epoch: Epoch, record: RemoteRecord): Promise<RemoteRecord | undefined> {
  const { id, ancestors } = record.snapshot;
  const histories = Histories.of(epoch);
  const history = await histories.get(record);
  const parent = history?.parentOf(id);
  if (history && parent) return recordWithin(record, history, parent);
  const own = await nearest(epoch.client, ancestors, (each) => readRecord(epoch, each));
  const nearer = own ? ancestors.slice(0, ancestors.indexOf(own.snapshot.id)) : ancestors;
  if (nearer.length === 0) return own;
  const { found } = await histories.search((each) => nearer.includes(each));
  return found.sort((a, b) => nearer.indexOf(a.snapshot.id) - nearer.indexOf(b.snapshot.id))[0] ?? own;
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
  const { id, tag } = await idOf(epoch, ref);
  // A tagged snapshot always has a record.
  const record = (await readRecord(epoch, id)) ?? (tag ? undefined : await findInHistories(epoch, id));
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
