/** All that the store must keep whole, and which of it is not. */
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

/** A snapshot, or other content that the store must keep whole. */
export interface StoredContent {
  snapshot: string | null;
  /** How a message names one that is no snapshot. */
  label?: string;
  roots: Roots;
}

export async function allContents(storage: Storage): Promise<StoredContent[]> {
  const { catalog, context } = storage;
  const subjects: StoredContent[] = [];
  const kept = catalog.sql.read(() => keptByWorkspaces(catalog, false));
  await context.timeSlice.each(await allSnapshots(storage), (row) =>
    subjects.push({ snapshot: row.id, roots: rootsOf(row) }),
  );
  return [...subjects, ...kept.map(({ label, saved }) => ({ snapshot: null, label, roots: rootsOf(saved) }))];
}

/** The subjects that are not whole, with their problems. It reads pages, and takes `lost` at its word for chunks. */
export async function findDamaged(
  storage: Storage,
  subjects: readonly StoredContent[],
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
  // What the cache holds says nothing of the disk.
  storage.objects.forget();
  const damaged = new Map<StoredContent, Problem[]>();
  for (const subject of subjects) {
    const problems = await audit.problemsOf(subject.snapshot, subject.roots);
    for (const problem of subject.label ? problems : []) problem.message += `, in ${subject.label}`;
    if (problems.length > 0) damaged.set(subject, problems);
    await storage.context.timeSlice.yieldIfOver();
  }
  return damaged;
}
