import type { LongCall } from "../api/common.js";
import { corrupt, damageIn, failure } from "../errors.js";
import { Audit, readingChunks } from "../layers/audit.js";
import { rootsOf } from "../layers/entry-codec.js";
import { cancellable } from "../layers/packs/object.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Storage } from "../store/storage.js";

/**
 * A frame records no paths, so this finds a file that the damage affects in the snapshots, which the caller holds.
 */
export async function withAffectedPath(
  storage: Storage,
  rows: readonly SnapshotRow[],
  error: unknown,
  action: string,
  { signal }: LongCall,
): Promise<unknown> {
  if (damageIn(error) === undefined) return error;
  // The cache may have an intact copy of an object that is damaged on disk.
  storage.objects.forget();
  const objects = cancellable(storage.objects, signal);
  const audit = new Audit({ objects, checkChunk: readingChunks(objects, () => {}) });
  for (const row of rows) {
    const [problem] = await audit.problemsOf(row.id, rootsOf(row));
    if (problem) {
      const { message, snapshot, area, path } = problem;
      return failure(corrupt(message, { snapshot, area }, error), action, path ?? undefined);
    }
    await storage.context.timeSlice.yieldIfOver();
  }
  return error;
}
