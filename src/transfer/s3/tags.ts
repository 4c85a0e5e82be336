/**
 * A tag is one key, updated by compare-and-swap. Removing a tag also writes the key, since few servers support
 * conditional deletes.
 */

import * as check from "../../api/check.js";
import type { Tag, TagOptions } from "../../api/remote.js";
import { quote, VarveError } from "../../errors.js";
import { isId, newId } from "../../platform/ids.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, TAG, type TagRecord } from "./documents.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { RECORDS, TAGS } from "./keys.js";
import { checkConditions, readState } from "./state.js";

const TOKENS_KEPT = 32;

export function isTagName(name: unknown): name is string {
  return typeof name === "string" && /^[A-Za-z0-9][\w./-]{0,127}$/.test(name) && !isId(name);
}

export const tagName = check.rule(
  "up to 128 letters, digits and ._-/ that begin with a letter or a digit, and not an id",
  isTagName,
);

export const TAG_OPTIONS = {
  expect: check.orNull(check.rule("a snapshot's whole id, or null", isId)),
};

/** Slashes are replaced, because some servers cannot have both a key and keys below it. */
const keyOf = (name: string): string => TAGS + name.replaceAll("/", "~");

/** A tag at the time of one read. A damaged tag points to no snapshot, but can be overwritten. */
interface SeenTag extends TagRecord {
  name: string;
  etag: string | null;
  damage?: VarveError;
}

export async function readTag(client: Client, name: string): Promise<SeenTag> {
  const found = await client.get(keyOf(name), MAX_DOCUMENT_BYTES);
  const blank = { name, etag: found?.etag ?? null, snapshot: null, tokens: [] };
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

/** Changes a tag, unless another host has changed it since it was read. */
async function writeTag(
  client: Client,
  seen: SeenTag,
  snapshot: string | null,
  { expect }: TagOptions,
): Promise<SeenTag> {
  const { name } = seen;
  if (seen.snapshot === snapshot && !seen.damage) return seen;
  if (seen.damage && expect !== undefined) throw seen.damage;
  if (expect !== undefined && expect !== seen.snapshot) throw conflict(client, name, expect, seen.snapshot);
  const token = newId();
  const record = { snapshot, tokens: [token, ...seen.tokens].slice(0, TOKENS_KEPT) };
  const etag = await client.swap(keyOf(name), TAG.encode(record, client.remote.codec), seen.etag);
  if (etag !== undefined) return { ...record, name, etag };
  const now = await readTag(client, name);
  if (now.tokens.includes(token) || (now.snapshot === snapshot && !now.damage)) return now;
  throw conflict(client, name, seen.snapshot, now.snapshot);
}

/**
 * Writes the tag and then checks for the record. A removal deletes the record and then checks for tags, so if the
 * two race, at least one of them notices.
 */
export async function moveTag(client: Client, seen: SeenTag, id: string, options: TagOptions): Promise<Tag> {
  const moved = await writeTag(client, seen, id, options);
  const recordExists = async (snapshot: string | null): Promise<boolean> =>
    snapshot !== null && (await client.get(RECORDS + snapshot, MAX_DOCUMENT_BYTES)) !== undefined;
  if (await recordExists(id)) return { name: seen.name, snapshot: id };
  if (moved.snapshot === id) {
    const back = await writeTag(client, moved, seen.snapshot, {});
    // The earlier snapshot may have been removed while the tag did not point to it.
    if (back.snapshot === seen.snapshot && !(await recordExists(seen.snapshot)))
      await writeTag(client, back, null, {});
  }
  const { url } = client.remote;
  const message = `Another host removed ${id} from ${url} while it was being tagged. Push it again.`;
  throw new VarveError("REMOTE_CONFLICT", message, {
    reason: "removed",
    remote: url,
    tag: seen.name,
    snapshot: id,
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
