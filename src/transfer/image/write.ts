/** Writes a varve image. The same snapshots in an unchanged store give the same bytes. */

import { createHash } from "node:crypto";
import type { ExportOptions } from "../../api/images.js";
import { unlessDamage } from "../../errors.js";
import { MarkSet } from "../../gc/mark.js";
import { contentRoot } from "../../gc/roots.js";
import { measure } from "../../layers/diff.js";
import { rootsOf } from "../../layers/entry-codec.js";
import type { Hash } from "../../layers/packs/object.js";
import { cancellable } from "../../layers/packs/object.js";
import { PackLayout, packHeader } from "../../layers/packs/pack.js";
import { objectsBeyond, oneByOne, topsOf, totalLength } from "../../layers/walk.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import { extractFrames } from "../../store/packs/extract.js";
import { footerOf } from "../../store/packs/footer.js";
import type { Storage } from "../../store/storage.js";
import { MAX_ANCESTORS } from "../../tree/ancestry.js";
import { withAffectedPath } from "../../tree/trace-damage.js";
import { type SnapshotManifest, toManifest } from "../manifest.js";
import { encodeHead } from "./container.js";
import type { ImageManifest } from "./manifest.js";

/** A larger difference may contain copies of the base's files, so the whole base is walked to leave those out. */
const SMALL_DIFFERENCE_BYTES = 128 * 1024;
const WARM_POOL_BYTES = 32 * 1024 * 1024;

/**
 * Returns up to MAX_ANCESTORS nearest ancestors, and ends with the first ancestor that is `known` to the receiver.
 * The search goes past that limit only if `known` has another snapshot than this one.
 */
async function ancestorsOf(
  { catalog, context }: Storage,
  id: string,
  known: ReadonlySet<string>,
  unwritten: ReadonlySet<string>,
): Promise<string[]> {
  const ancestors: string[] = [];
  for (const at of catalog.snapshots.lineageOf(id)) {
    // A manifest must not name a later snapshot as an ancestor, as forged snapshots that form a loop would.
    if (unwritten.has(at)) continue;
    if (known.has(at)) return [...ancestors, at];
    if (ancestors.length < MAX_ANCESTORS) ancestors.push(at);
    else if (known.size === 1) break;
    if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
  }
  return ancestors;
}

async function manifestOf(
  storage: Storage,
  rows: readonly SnapshotRow[],
  base: SnapshotRow | undefined,
  options: ExportOptions,
): Promise<ImageManifest> {
  const included = new Map(rows.map((row) => [row.id, row]));
  const known = new Set([...included.keys(), ...(base ? [base.id] : [])]);
  const unwritten = new Set(included.keys());
  const snapshots: SnapshotManifest[] = [];
  for (const row of rows) {
    const ancestors = await ancestorsOf(storage, row.id, known, unwritten);
    unwritten.delete(row.id);
    const stats = await measure(storage.objects, rootsOf(included.get(ancestors.at(-1) ?? "")), rootsOf(row));
    snapshots.push(toManifest(row, ancestors, stats, options));
    await storage.context.timeSlice.yieldIfOver();
  }
  return { snapshots, base: base ? { id: base.id, digest: base.digest } : null };
}

/**
 * The objects that the snapshots need and the base lacks, except snapshot records, which are in the manifest. Pages
 * come first, so that a truncated image can still be listed.
 */
async function objectsOf(
  storage: Storage,
  rows: readonly SnapshotRow[],
  base: SnapshotRow | undefined,
  options: ExportOptions,
): Promise<Hash[][]> {
  const [pages, chunks]: [Hash[], Hash[]] = [[], []];
  const add = (hash: Hash, isPage: boolean): number => (isPage ? pages : chunks).push(hash);
  const read = oneByOne(cancellable(storage.objects, options.signal));
  const tops = base ? (await storage.context.timeSlice.map(rows, (row) => topsOf(rootsOf(row)))).flat() : [];
  // Damage is ignored here, because the full walk below finds it again and names the snapshot.
  const difference = base && (await objectsBeyond(read, topsOf(rootsOf(base)), tops).catch(unlessDamage));
  if (difference && totalLength(difference) <= SMALL_DIFFERENCE_BYTES) {
    for (const { hash, isPage } of difference) add(hash, isPage);
    return [pages, chunks];
  }
  const marks = new MarkSet(storage);
  if (base) await marks.add(contentRoot(base), options);
  for (const row of rows) await marks.add(contentRoot(row), options, add);
  return [pages, chunks];
}

/** The caller holds the snapshots, and passes them each after its ancestors. */
export async function* writeImage(
  storage: Storage,
  rows: readonly SnapshotRow[],
  base: SnapshotRow | undefined,
  history: ImageManifest["history"],
  options: ExportOptions,
): AsyncGenerator<Uint8Array> {
  const { codec, timeSlice } = storage.context;
  const checksum = createHash("sha256");
  const checksummed = (bytes: Uint8Array): Uint8Array => {
    checksum.update(bytes);
    return bytes;
  };
  // The worker threads start while this thread walks the trees.
  if (!base && rows.some(({ stats }) => stats.bytes + stats.stateBytes > WARM_POOL_BYTES))
    storage.pool.startWorkers();
  const manifest = { ...(await manifestOf(storage, rows, base, options)), history };
  const head = await encodeHead(manifest, codec, () => timeSlice.yieldIfOver());
  const groups = await objectsOf(storage, rows, base, options);
  yield checksummed(head);
  yield checksummed(packHeader());
  const layout = new PackLayout();
  try {
    for await (const frame of extractFrames(storage, groups, options)) {
      layout.add(frame);
      yield checksummed(frame.bytes);
    }
  } catch (error) {
    throw await withAffectedPath(storage, rows, error, "export", options);
  }
  yield checksummed(await footerOf(storage, layout));
  yield checksum.digest();
}
