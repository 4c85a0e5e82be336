/**
 * A tag is one key, updated by compare-and-swap. Removing a tag also writes the key, since few servers support
 * conditional deletes.
 *
 * No write spans a tag and a record, so a move first adds a claim to the snapshot's record. A removal that has read
 * the claim cancels the move, and one that has not fails to replace the record. So a tag never comes to name a
 * removed snapshot, wherever either host stalls or dies.
 */

import * as check from "../../api/check.js";
import type { Tag, TagOptions } from "../../api/remote.js";
import { quote, VarveError } from "../../errors.js";
import { isId, newId } from "../../platform/ids.js";
import type { Client } from "./client.js";
import { type Claim, MAX_DOCUMENT_BYTES, RECORD, TAG, type TagRecord } from "./documents.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { isTagName, RECORDS, TAGS } from "./keys.js";
import { ifValid, readRecordKey } from "./records.js";
import {
  AGAIN,
  acrossEpochs,
  checkConditions,
  contention,
  isCurrentEpoch,
  MAX_ROUNDS,
  readState,
  rereadState,
} from "./state.js";

const TOKENS_KEPT = 32;

export const TAG_OPTIONS = {
  expect: check.orNull(check.rule("a snapshot's whole id, or null", isId)),
};

/** Slashes are replaced, because some servers cannot have both a key and keys below it. */
const keyOf = (name: string): string => TAGS + name.replaceAll("/", "~");

/** A tag at the time of one read. A damaged tag points to no snapshot, but can be overwritten. */
export interface SeenTag extends TagRecord {
  version: number;
  name: string;
  etag: string | null;
  damage?: VarveError;
}

export async function readTag(client: Client, name: string): Promise<SeenTag> {
  const found = await client.get(keyOf(name), MAX_DOCUMENT_BYTES);
  const blank = { name, etag: found?.etag ?? null, snapshot: null, tokens: [], version: 0 };
  try {
    return { ...blank, ...(found && TAG.decode(found.bytes, client.remote.codec)) };
  } catch (error) {
    return { ...blank, damage: damageOrThrow(withDetails(error, { tag: name })) };
  }
}

export async function targetOf(client: Client, name: string): Promise<string | null> {
  const { snapshot, damage } = await readTag(client, name);
  if (damage) throw damage;
  return snapshot;
}

export async function readTags(client: Client): Promise<SeenTag[]> {
  const names = (await client.list(TAGS)).map(({ name }) => name.replaceAll("~", "/")).filter(isTagName);
  return client.map(names.sort(), (name) => readTag(client, name));
}

export async function listTags(client: Client): Promise<Tag[]> {
  return (await readTags(client)).flatMap(({ name, snapshot, damage }) => {
    if (damage) throw damage;
    return snapshot === null ? [] : [{ name, snapshot }];
  });
}

function conflict({ remote }: Client, tag: string, expected: string | null, found: string | null): VarveError {
  const now = found === null ? "does not exist" : `names ${found}`;
  const message = `Another host has changed the tag ${quote(tag)} on ${remote.url}: it now ${now}. Check that change, and set the tag again to override it.`;
  return new VarveError("REMOTE_CONFLICT", message, {
    reason: "tag-moved",
    remote: remote.url,
    tag,
    expected,
    found,
  });
}

function swapTag(
  client: Client,
  seen: SeenTag,
  snapshot: string | null,
  token = newId(),
): Promise<string | undefined> {
  const record = { snapshot, tokens: [token, ...seen.tokens].slice(0, TOKENS_KEPT), version: seen.version + 1 };
  return client.swap(keyOf(seen.name), TAG.encode(record, client.remote.codec), seen.etag);
}

/** Changes a tag, unless another host has moved it since it was read. `prepare` is called before each write. */
async function writeTag(
  client: Client,
  first: SeenTag,
  snapshot: string | null,
  { expect }: TagOptions,
  prepare?: (seen: SeenTag) => Promise<void>,
): Promise<void> {
  const { name } = first;
  if (first.snapshot === snapshot && !first.damage) return;
  if (first.damage && expect !== undefined) throw first.damage;
  if (expect !== undefined && expect !== first.snapshot) throw conflict(client, name, expect, first.snapshot);
  const token = newId();
  for (let round = 0, seen = first; round < MAX_ROUNDS; round++) {
    await prepare?.(seen);
    if (await swapTag(client, seen, snapshot, token)) return;
    seen = await readTag(client, name);
    if (seen.tokens.includes(token) || (seen.snapshot === snapshot && !seen.damage)) return;
    // A removal that cancels a move rewrites the tag as it is.
    if (seen.snapshot !== first.snapshot || seen.damage)
      throw conflict(client, name, first.snapshot, seen.snapshot);
  }
  throw contention(client);
}

function covers(claims: readonly Claim[], { name, version }: SeenTag): boolean {
  return claims.some((claim) => claim.tag === name && claim.version > version);
}

/** A record's claims, with one for the next write of this tag. */
export function withClaim(claims: Claim[] = [], seen: SeenTag): Claim[] {
  if (covers(claims, seen)) return claims;
  return [...claims.filter(({ tag }) => tag !== seen.name), { tag: seen.name, version: seen.version + 1 }];
}

function removedMeanwhile({ remote: { url } }: Client, id: string, tag: string): VarveError {
  const message = `Another host removed ${id} from ${url} while it was being tagged. Push it again.`;
  return new VarveError("REMOTE_CONFLICT", message, { reason: "removed", remote: url, tag, snapshot: id });
}

async function addClaim(client: Client, id: string, seen: SeenTag): Promise<void> {
  await acrossEpochs(await rereadState(client), async (epoch) => {
    const found = await readRecordKey(client, id);
    if (found.damage) throw found.damage;
    const record = await ifValid(epoch, found.record);
    if (!record) throw removedMeanwhile(client, id, seen.name);
    if (!covers(record.claims ?? [], seen)) {
      const claimed = RECORD.encode({ ...record, claims: withClaim(record.claims, seen) }, client.remote.codec);
      if (!(await client.swap(RECORDS + id, claimed, found.etag))) return AGAIN;
    }
    // This is the check that ends a push: a record that was written under the gc lock may still turn out dead.
    return (await isCurrentEpoch(epoch)) ? undefined : AGAIN;
  });
}

/** `claims` are those that the snapshot's record is known to have. */
export async function moveTag(
  client: Client,
  first: SeenTag,
  id: string,
  options: TagOptions,
  claims: readonly Claim[] = [],
): Promise<Tag> {
  await writeTag(client, first, id, options, async (seen) => {
    if (seen !== first || !covers(claims, seen)) await addClaim(client, id, seen);
  });
  return { name: first.name, snapshot: id };
}

/** Makes the claimed writes fail that have not happened yet, by writing their tags first. */
export async function cancelPendingMoves(client: Client, claims: readonly Claim[]): Promise<void> {
  await client.map(claims, async ({ tag, version }) => {
    const seen = await readTag(client, tag);
    // If this write is refused, another has changed the ETag, which does as well.
    if (seen.version < version && !seen.damage) await swapTag(client, seen, seen.snapshot);
  });
}

export async function removeTag(client: Client, name: string, options: TagOptions): Promise<Tag> {
  const seen = (await readState(client)) && (await readTag(client, name));
  if (!seen || (seen.snapshot === null && !seen.damage)) {
    const message = `There is no tag ${quote(name)} on ${client.remote.url}. List the tags to see their names.`;
    throw new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "not-on-remote", ref: name });
  }
  await checkConditions(client);
  await writeTag(client, seen, null, options);
  return { name, snapshot: seen.snapshot ?? "" };
}
