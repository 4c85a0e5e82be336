/** Checks snapshots object by object. A whole store is checked pack by pack, in `repair/`. */
import type { Problem, VerifyOptions } from "../api/repair.js";
import type { SnapshotRow } from "../catalog/snapshots.js";
import { Audit, type AuditOptions, readingChunks } from "../layers/audit.js";
import { wrongLength } from "../layers/content.js";
import { cancellable } from "../objects/object.js";
import { meter } from "../platform/progress.js";
import type { Storage } from "../storage/storage.js";
import { rootsOf } from "../tree/holds.js";
import { presenceCheck } from "./census.js";

/** A `checkChunk` that makes sure of each chunk's place without reading it. */
export function findingChunks(storage: Storage): AuditOptions["checkChunk"] {
  const sizeOf = presenceCheck(storage);
  return ({ hash, length }) => {
    if (sizeOf(hash) !== length) throw wrongLength();
    return undefined;
  };
}

/** The caller keeps the snapshots from gc. */
export async function auditSnapshots(
  storage: Storage,
  rows: readonly SnapshotRow[],
  options: VerifyOptions,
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
  return problems;
}
