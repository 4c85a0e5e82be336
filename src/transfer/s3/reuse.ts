/** Finds the objects and index entries on a remote that a push can reuse. */

import { unlessDamage } from "../../errors.js";
import type { Extent } from "../../layers/content.js";
import type { Hash } from "../../layers/packs/object.js";
import { totalLength } from "../../layers/walk.js";
import { batches } from "../../platform/task-group.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { KINDS } from "./keys.js";
import { listPacks, readPackIndex } from "./packs.js";
import { addEntries, encodeTableEntries, INDEX_WIDTH, type Locations } from "./table-format.js";
import { readTable, writeTable } from "./tables.js";

/** Below this size, uploading objects is faster than searching the remote for them. */
const BULK_BYTES = 1024 * 1024;
/** A search reads the indexes of this many packs, plus one for each BULK_BYTES that it may save. */
const MIN_PACKS_SEARCHED = 32;
const PACKS_PER_STEP = 8;
/** 29 KiB: the entries of about ten small pushes. */
const MAX_INLINE_ENTRIES = 512;

export function isBulk(objects: readonly Extent[]): boolean {
  return objects.length > MAX_INLINE_ENTRIES || totalLength(objects) > BULK_BYTES;
}

/** Searches the newest bulk packs, which are those of an interrupted push or of other hosts' recent pushes. */
async function searchPacks(epoch: Epoch, objects: readonly Extent[]): Promise<Locations> {
  const { client } = epoch;
  const { timeSlice } = client.remote;
  const found: Locations = new Map();
  const budget = MIN_PACKS_SEARCHED + Math.floor(totalLength(objects) / BULK_BYTES);
  const listed = objects.length > 0 ? await listPacks(client, KINDS.bulk, budget) : [];
  const packs = await epoch.validPacks(listed.slice(0, budget));
  if (packs.length === 0) return found;
  const missing = new Set<Hash>();
  await timeSlice.each(objects, ({ hash }) => missing.add(hash));
  for (const some of batches(packs, PACKS_PER_STEP)) {
    if (missing.size === 0) break;
    for (const locations of await client.map(some, (pack) => readPackIndex(client, pack).catch(unlessDamage)))
      await timeSlice.each(
        locations ?? [],
        ([hash, location]) => missing.delete(hash) && found.set(hash, location),
      );
  }
  return found;
}

function without(objects: readonly Extent[], locations: Locations): readonly Extent[] {
  return locations.size === 0 ? objects : objects.filter(({ hash }) => !locations.has(hash));
}

/** Returns the objects that the remote lacks, and the locations that the new record's own index must list. */
export async function findCopies(
  epoch: Epoch,
  base: RemoteRecord | undefined,
  objects: readonly Extent[],
): Promise<{ missing: readonly Extent[]; found: Locations }> {
  const indexed = await epoch.indexOf(base ? [base] : []).locate(objects.map(({ hash }) => hash));
  const unindexed = without(objects, indexed);
  const found = await searchPacks(epoch, unindexed);
  return { missing: without(unindexed, found), found };
}

/**
 * Adds locations to the base's index. The newest entries stay in the record, so that a host which has the base can
 * pull without a table lookup. The rest are merged as in an LSM tree, so that a record has few tables and most
 * pushes write none.
 */
export async function extendIndex(
  { client, number }: Epoch,
  base: RemoteRecord | undefined,
  added: Locations,
): Promise<Pick<RemoteRecord, "inline" | "tables">> {
  const { inline = new Uint8Array(0), tables = [] } = base?.epoch === number ? base : {};
  const encode = (locations: Locations): Uint8Array => encodeTableEntries([...locations.keys()], locations);
  if (added.size + inline.length / INDEX_WIDTH <= MAX_INLINE_ENTRIES)
    return { inline: encode(addEntries(added, inline)), tables };
  const isSmall = added.size <= MAX_INLINE_ENTRIES;
  const merged = addEntries(isSmall ? new Map() : added, inline);
  const older = [...tables];
  for (let [next] = older; next && next.entries < 2 * merged.size; [next] = older) {
    await readTable(client, next, merged);
    older.shift();
  }
  return {
    inline: encode(isSmall ? added : new Map()),
    tables: [await writeTable(client, number, merged), ...older],
  };
}
