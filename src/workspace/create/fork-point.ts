/**
 * A fork of unsaved work shares more with its source than any snapshot holds. Its initial files are therefore saved
 * as its fork point, which a later apply uses as the merge base.
 */

import { VarveError } from "../../errors.js";
import { batchCost, FILE_COST, type FileBatch, filesInBatch } from "../../files/scan/file-batches.js";
import { bothDirectories, diffTrees } from "../../layers/diff.js";
import type { Name, Path } from "../../layers/encoding/paths.js";
import { EMPTY_ROOTS, type Roots, sameMtime } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import type { VersionVector } from "../../store/catalog/version-vector.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { Draft } from "../../store/packs/draft.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { hasChanges } from "../../tree/comparison.js";
import { forkHead, liveVectorOf, vectorOf, withApplied } from "../../tree/vectors.js";
import type { LiveOptions } from "../capture.js";
import { captureLive } from "../capture.js";
import { commit } from "../commit.js";
import { activeOf } from "../directories.js";

/**
 * Keeps a cheap reflink fork from turning into a long snapshot. Above this cost, an apply needs an explicit base.
 */
const MAX_COST = 32 * 1024 * 1024;

const tooMuch = (): VarveError => new VarveError("LIMIT_EXCEEDED", "There is too much unsaved work to keep.", {});

function withinLimit(): LiveOptions["skipContentOf"] {
  let cost = 0;
  return () => async (batch) => {
    cost += batchCost(batch);
    if (cost > MAX_COST) throw tooMuch();
    return new Set<Name>();
  };
}

function idsOf({ heads, partial }: VersionVector): string {
  return JSON.stringify([heads.map(({ id }) => id), partial]);
}

/**
 * Lists the paths where the source may differ from its active snapshot. The source is scanned rather than the fork,
 * because only the source has an index.
 */
async function possiblyChangedPaths(storage: Storage, source: WorkspaceRow, base: Roots): Promise<Path[]> {
  const draft = new Draft(storage);
  const skipContentOf = () => async (batch: FileBatch) => new Set(filesInBatch(batch).map(({ name }) => name));
  const { roots } = await captureLive(storage, draft, source, base, { areas: ["files"], skipContentOf });
  const [changed, alike]: [Path[], Path[]] = [[], []];
  let cost = 0;
  for await (const difference of diffTrees(draft, base.files, roots.files, { descend: bothDirectories })) {
    const { path, before, after } = difference;
    if (bothDirectories(difference)) continue;
    const isAlike =
      before?.type === "file" && after?.type === "file" && before.size === after.size && sameMtime(before, after);
    (isAlike ? alike : changed).push(path);
    cost += FILE_COST + (after?.type === "file" ? after.size : 0);
    if (changed.length * FILE_COST > MAX_COST) throw tooMuch();
    await storage.context.timeSlice.yieldIfOver();
  }
  // When the index is cold, as after a reboot, too many files have the same size and mtime to read them all.
  return cost > MAX_COST ? changed : [...changed, ...alike];
}

/** Saves the fork's files as its fork point. Returns false if its active snapshot is sufficient as a base. */
async function saveForkPoint(
  storage: Storage,
  source: WorkspaceRow,
  fork: WorkspaceRow,
  vector: VersionVector,
): Promise<boolean> {
  const { id, createdAt, settings } = fork;
  const active = activeOf(storage, fork);
  const base = rootsOf(active);
  const hasApplied = idsOf(liveVectorOf(storage.catalog, source)) !== idsOf(vectorOf(active));
  const paths = await possiblyChangedPaths(storage, source, base);
  if (paths.length === 0 && !hasApplied) return false;
  const work = async (session?: WriteSession): Promise<boolean> => {
    const draft = new Draft(storage, session);
    // Capture the fork, since the source may have been written to since the copy.
    const live = await captureLive(storage, draft, fork, base, {
      areas: ["files"],
      paths,
      skipContentOf: withinLimit(),
    });
    if (!hasApplied && !(await hasChanges(draft, base, live.roots))) return false;
    if (!session) return true;
    const roots = { ...EMPTY_ROOTS, files: live.roots.files };
    const forkPoint = { ...live.saved, roots: formatRoots(roots), id, createdAt, vector, origin: fork.active };
    await draft.flush();
    await commit(storage, { id, patch: { forkPoint }, quotaBytes: await session.packLimit([roots]) }, session);
    return true;
  };
  return settings.undoLimit > 0 ? WriteSession.run(storage, { enforcesQuota: true }, work) : work();
}

/**
 * Records what a new fork shares with its source in both version vectors. The caller holds both workspace locks.
 */
export async function markForkPoint(
  storage: Storage,
  source: WorkspaceRow,
  fork: WorkspaceRow,
): Promise<WorkspaceRow> {
  const before = liveVectorOf(storage.catalog, source);
  // Without common history, an apply needs an explicit base anyway.
  if (before.heads.length === 0) return fork;
  const vector = withApplied(before, { heads: [forkHead(before, source, fork.id, fork.createdAt)] });
  // The fork is usable even if its fork point cannot be saved, as on a full disk. The new head then makes an apply
  // require an explicit base.
  const isNeeded = await saveForkPoint(storage, source, fork, vector).catch((error) => {
    if (error instanceof VarveError) return true;
    throw error;
  });
  if (!isNeeded) return fork;
  await commit(storage, { id: source.id, patch: { vector, lastForked: fork.id } });
  return commit(storage, { id: fork.id, patch: { vector } });
}
