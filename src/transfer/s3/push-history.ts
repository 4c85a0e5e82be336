/** Works out what a push with history writes: the history itself, and the objects of the snapshots in it. */
import type { Extent } from "../../layers/content.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { cancellable, type Hash } from "../../layers/packs/object.js";
import { objectsBeyond, oneByOne, topsOf } from "../../layers/walk.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Storage } from "../../store/storage.js";
import { MAX_ANCESTORS } from "../../tree/ancestry.js";
import { withStats } from "../../tree/stats.js";
import { type StoredHistory, workspaceManifestOf } from "../history.js";
import { type SnapshotManifest, toManifest } from "../manifest.js";
import type { HistoryContent } from "./history-format.js";

export async function contentOf(
  storage: Storage,
  history: StoredHistory,
  options: { config?: boolean },
): Promise<HistoryContent> {
  const manifestOf = async (row: SnapshotRow, ancestors: string[]): Promise<SnapshotManifest> =>
    toManifest(row, ancestors, (await withStats(storage, row)).stats, options);
  const chain: SnapshotManifest[] = [];
  for (const row of history.chain) {
    chain.push(await manifestOf(row, row.absentAncestors ?? []));
    await storage.context.timeSlice.yieldIfOver();
  }
  const ids = new Set(chain.map(({ id }) => id));
  const workspace = await workspaceManifestOf(storage, history, options);
  if (!history.default || ids.has(history.default.id)) return { chain, default: null, workspace };
  const ancestors: string[] = [];
  for (const id of storage.catalog.snapshots.lineageOf(history.default.id)) {
    if (ancestors.length < MAX_ANCESTORS || ids.has(id)) ancestors.push(id);
    if (ids.has(id)) break;
  }
  return { chain, default: await manifestOf(history.default, ancestors), workspace };
}

/** Adds the ancestors that only the remote has, so that a host with part of a history does not cut it short. */
export function withEarlierAncestors(own: HistoryContent, earlier: HistoryContent): HistoryContent {
  const idsOf = ({ chain }: HistoryContent): Set<string> => new Set(chain.map(({ id }) => id));
  const [ours, theirs] = [idsOf(own), idsOf(earlier)];
  const waiting = earlier.chain.toReversed();
  const chain: SnapshotManifest[] = [];
  for (const snapshot of own.chain) {
    for (let next = waiting.at(-1); next && !ours.has(next.id); next = waiting.at(-1)) {
      // If neither chain has both snapshots, only their times can tell which came first.
      if (!theirs.has(snapshot.id) && next.createdAt > snapshot.createdAt) break;
      chain.push(waiting.pop() as SnapshotManifest);
    }
    if (waiting.at(-1)?.id === snapshot.id) waiting.pop();
    chain.push(snapshot);
  }
  const keepsDefault = !own.workspace && earlier.default && !ours.has(earlier.default.id);
  const other = keepsDefault ? earlier.default : own.default;
  return {
    chain,
    default: chain.some(({ id }) => id === other?.id) ? null : other,
    workspace: own.workspace ?? earlier.workspace,
  };
}

/** The objects of the snapshots that are not `there`. Each is compared with a neighbour that is there, or will be. */
export async function objectsToSend(
  storage: Storage,
  { chain, default: other }: HistoryContent,
  isThere: (snapshot: SnapshotManifest) => boolean,
  signal: AbortSignal,
): Promise<Extent[]> {
  const read = oneByOne(cancellable(storage.objects, signal));
  const found = new Map<Hash, Extent>();
  const add = async (
    snapshot: SnapshotManifest | null | undefined,
    neighbour?: SnapshotManifest,
  ): Promise<void> => {
    if (!snapshot || isThere(snapshot)) return;
    for (const object of await objectsBeyond(read, topsOf(rootsOf(neighbour)), topsOf(rootsOf(snapshot))))
      found.set(object.hash, object);
  };
  const start = Math.max(0, chain.findLastIndex(isThere));
  await add(chain[start]);
  for (let at = start + 1; at < chain.length; at++) await add(chain[at], chain[at - 1]);
  for (let at = start - 1; at >= 0; at--) await add(chain[at], chain[at + 1]);
  await add(other, chain.at(-1));
  return [...found.values()];
}
