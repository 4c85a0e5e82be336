/** Lists the content that the store must keep, and finds which of it is damaged. */
import type { Problem } from "../api/repair.js";
import { corrupt } from "../errors.js";
import { presenceCheck } from "../gc/inventory.js";
import { keptByWorkspaces } from "../gc/roots.js";
import { Audit } from "../layers/audit.js";
import { wrongLength } from "../layers/content.js";
import type { Roots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { cancellable, type Hash, type HashMap } from "../layers/packs/object.js";
import type { Storage } from "../store/storage.js";
import { allSnapshots } from "../tree/store-graph.js";

/** A snapshot, or other content that the store must keep, such as an undo point or a pause. */
export interface StoredContent {
  snapshot: string | null;
  /** The name to use in messages, if this is not a snapshot. */
  label?: string;
  roots: Roots;
}

export async function allContents(storage: Storage): Promise<StoredContent[]> {
  const { catalog, context } = storage;
  const contents: StoredContent[] = [];
  const kept = catalog.sql.read(() => keptByWorkspaces(catalog, false));
  await context.timeSlice.each(await allSnapshots(storage), (row) =>
    contents.push({ snapshot: row.id, roots: rootsOf(row) }),
  );
  return [...contents, ...kept.map(({ label, saved }) => ({ snapshot: null, label, roots: rootsOf(saved) }))];
}

/**
 * Returns the damaged contents with their problems. Pages are read; for chunks it relies on the catalog and `lost`.
 */
export async function findDamaged(
  storage: Storage,
  contents: readonly StoredContent[],
  signal: AbortSignal | undefined,
  lost?: HashMap<string>,
): Promise<Map<StoredContent, Problem[]>> {
  const unlessLost = (hash: Hash): Hash => {
    const why = lost?.get(hash);
    if (why !== undefined) throw corrupt(why);
    return hash;
  };
  const objects = cancellable(storage.objects, signal);
  const sizeOf = presenceCheck(storage);
  const audit = new Audit({
    objects: { get: (hash) => objects.get(unlessLost(hash)) },
    checkChunk({ hash, length }) {
      if (sizeOf(unlessLost(hash)) !== length) throw wrongLength();
      return undefined;
    },
  });
  // Cached objects would hide damage on disk.
  storage.objects.forget();
  const damaged = new Map<StoredContent, Problem[]>();
  for (const content of contents) {
    const problems = await audit.problemsOf(content.snapshot, content.roots);
    for (const problem of content.label ? problems : []) problem.message += `, in ${content.label}`;
    if (problems.length > 0) damaged.set(content, problems);
    await storage.context.timeSlice.yieldIfOver();
  }
  return damaged;
}
