/** What a push can build on. */

import { unlessDamage } from "../../errors.js";
import type { Extent } from "../../layers/content.js";
import type { Hash } from "../../layers/packs/object.js";
import { totalLength } from "../../layers/walk.js";
import { batches } from "../../platform/task-group.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { KINDS } from "./keys.js";
import { listPacks, readPackIndex } from "./packs.js";
import { addEntries, encodeEntries, INDEX_WIDTH, type Places } from "./table-format.js";
import { readRun, writeRun } from "./tables.js";

/** Less than this is sent sooner than it is searched for. */
const BULK_BYTES = 1024 * 1024;
/** A search reads the indexes of so many packs, and of one more for each BULK_BYTES that it may save. */
const MIN_PACKS_SEARCHED = 32;
const PACKS_PER_STEP = 8;
/** 29 KiB: the entries of about ten small pushes. */
const MAX_INLINE_ENTRIES = 512;

export function isBulk(objects: readonly Extent[]): boolean {
  return objects.length > MAX_INLINE_ENTRIES || totalLength(objects) > BULK_BYTES;
}

/** Finds objects in the newest large packs, which are those of a push that was cut short and of other hosts' recent ones. */
async function searchPacks(epoch: Epoch, objects: readonly Extent[]): Promise<Places> {
  const { link } = epoch;
  const { pace } = link.site;
  const found: Places = new Map();
  const budget = MIN_PACKS_SEARCHED + Math.floor(totalLength(objects) / BULK_BYTES);
  const listed = objects.length > 0 ? await listPacks(link, KINDS.bulk, budget) : [];
  const packs = await epoch.validPacks(listed.slice(0, budget));
  if (packs.length === 0) return found;
  const lacking = new Set<Hash>();
  await pace.each(objects, ({ hash }) => lacking.add(hash));
  for (const some of batches(packs, PACKS_PER_STEP)) {
    if (lacking.size === 0) break;
    for (const places of await link.map(some, (pack) => readPackIndex(link, pack).catch(unlessDamage)))
      await pace.each(places ?? [], ([hash, place]) => lacking.delete(hash) && found.set(hash, place));
  }
  return found;
}

function without(objects: readonly Extent[], places: Places): readonly Extent[] {
  return places.size === 0 ? objects : objects.filter(({ hash }) => !places.has(hash));
}

/** The objects that the remote lacks, and the places of those that the new record's own index must name. */
export async function findCopies(
  epoch: Epoch,
  base: RemoteRecord | undefined,
  objects: readonly Extent[],
): Promise<{ lacking: readonly Extent[]; found: Places }> {
  const indexed = await epoch.indexOf(base ? [base] : []).locate(objects.map(({ hash }) => hash));
  const unindexed = without(objects, indexed);
  const found = await searchPacks(epoch, unindexed);
  return { lacking: without(unindexed, found), found };
}

/**
 * The base's index with more places. The newest stay in the record, so that a host which has the base pulls without
 * a lookup. The rest are merged as in an LSM tree, so that a record has few runs, and most pushes write none.
 */
export async function extendIndex(
  { link, number }: Epoch,
  base: RemoteRecord | undefined,
  added: Places,
): Promise<Pick<RemoteRecord, "inline" | "runs">> {
  const { inline = new Uint8Array(0), runs = [] } = base?.epoch === number ? base : {};
  const encode = (places: Places): Uint8Array => encodeEntries([...places.keys()], places);
  if (added.size + inline.length / INDEX_WIDTH <= MAX_INLINE_ENTRIES)
    return { inline: encode(addEntries(added, inline)), runs };
  const isSmall = added.size <= MAX_INLINE_ENTRIES;
  const merged = addEntries(isSmall ? new Map() : added, inline);
  const older = [...runs];
  for (let [next] = older; next && next.entries < 2 * merged.size; [next] = older) {
    await readRun(link, next, merged);
    older.shift();
  }
  return { inline: encode(isSmall ? added : new Map()), runs: [await writeRun(link, number, merged), ...older] };
}
