import type { Problem, VerifyOptions, VerifyResult } from "../api/repair.js";
import type { SnapshotRow } from "../catalog/snapshots.js";
import { Audit, type AuditOptions, readingChunks } from "../layers/audit.js";
import { wrongLength } from "../layers/content.js";
import { cancellable } from "../objects/object.js";
import { meter } from "../platform/progress.js";
import type { Storage } from "../storage/storage.js";
import { rootsOf } from "../tree/holds.js";
import { allSnapshots } from "../tree/store-forest.js";
import { presenceCheck } from "./census.js";
import { withoutGc } from "./collect.js";
import { type Kept, keptByWorkspaces } from "./roots.js";

/** A `checkChunk` that makes sure of each chunk's place without reading it. */
function findingChunks(storage: Storage): AuditOptions["checkChunk"] {
  const sizeOf = presenceCheck(storage);
  return ({ hash, length }) => {
    if (sizeOf(hash) !== length) throw wrongLength();
    return undefined;
  };
}

/** The caller keeps the snapshots, and any other content, from gc. */
export async function auditSnapshots(
  storage: Storage,
  rows: readonly SnapshotRow[],
  options: VerifyOptions,
  others: readonly Kept[] = [],
): Promise<Problem[]> {
  // What the cache holds says nothing of the disk.
  storage.objects.forget();
  const objects = cancellable(storage.objects, options.signal);
  const checkChunk = options.full
    ? readingChunks(objects, meter(options, "verify", "bytes"))
    : findingChunks(storage);
  const audit = new Audit({ objects, checkChunk });
  const problems: Problem[] = [];
  for (const row of rows) {
    problems.push(...(await audit.problemsOf(row.id, rootsOf(row))));
    await storage.context.pace.breathe();
  }
  for (const { label, saved } of others) {
    for (const problem of await audit.problemsOf(null, rootsOf(saved)))
      problems.push({ ...problem, message: `${problem.message}, in ${label}` });
    await storage.context.pace.breathe();
  }
  return problems;
}

export function verifyStore(storage: Storage, options: VerifyOptions): Promise<VerifyResult> {
  return withoutGc(storage, options.signal, async () => {
    const { catalog } = storage;
    const kept = catalog.sql.read(() => keptByWorkspaces(catalog, false));
    const problems = await auditSnapshots(storage, await allSnapshots(storage), options, kept);
    return { ok: problems.length === 0, problems };
  });
}
