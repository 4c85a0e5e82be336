/** Looks for damage from the bottom up: in the catalog, in the packs, and then in all that needs their objects. */
import type { Problem, VerifyOptions, VerifyResult } from "../api/repair.js";
import { corrupt } from "../errors.js";
import { presenceCheck } from "../gc/inventory.js";
import { withoutGc } from "../gc/lock.js";
import { keptByWorkspaces } from "../gc/roots.js";
import { Audit } from "../layers/audit.js";
import { wrongLength } from "../layers/content.js";
import type { Roots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { cancellable, type Hash, type HashMap } from "../objects/object.js";
import type { Storage } from "../storage/storage.js";
import { allSnapshots } from "../tree/store-forest.js";
import { type CatalogReport, catalogFault, checkCatalog } from "./check-catalog.js";
import { directoryFaults } from "./directory.js";
import { PackReports, Survey } from "./survey.js";

/** A larger catalog takes more than a slice of the host's thread to check. */
const INLINE_CATALOG_BYTES = 512 * 1024;

/** A snapshot, or other content that the store must keep whole. */
export interface Subject {
  snapshot: string | null;
  /** How a message names one that is no snapshot. */
  label?: string;
  roots: Roots;
}

function storeProblem(message: string): Problem {
  return { snapshot: null, area: null, path: null, message };
}

export async function allSubjects(storage: Storage): Promise<Subject[]> {
  const { catalog, context } = storage;
  const subjects: Subject[] = [];
  const kept = catalog.sql.read(() => keptByWorkspaces(catalog, false));
  await context.pace.each(await allSnapshots(storage), (row) =>
    subjects.push({ snapshot: row.id, roots: rootsOf(row) }),
  );
  return [...subjects, ...kept.map(({ label, saved }) => ({ snapshot: null, label, roots: rootsOf(saved) }))];
}

/** The subjects that are not whole, with their problems. It reads pages, and takes `lost` at its word for chunks. */
export async function findDamaged(
  storage: Storage,
  subjects: readonly Subject[],
  signal: AbortSignal | undefined,
  lost?: HashMap<string>,
): Promise<Map<Subject, Problem[]>> {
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
  const damaged = new Map<Subject, Problem[]>();
  for (const subject of subjects) {
    const problems = await audit.problemsOf(subject.snapshot, subject.roots);
    for (const problem of subject.label ? problems : []) problem.message += `, in ${subject.label}`;
    if (problems.length > 0) damaged.set(subject, problems);
    await storage.context.pace.breathe();
  }
  return damaged;
}

export function examineCatalog({ pool, catalog }: Storage): Promise<CatalogReport> {
  return pool.run(checkCatalog, null, { heavy: catalog.sql.size() > INLINE_CATALOG_BYTES });
}

/** The caller keeps gc from running. */
export async function findProblems(storage: Storage, options: VerifyOptions): Promise<Problem[]> {
  const { faults, unrecorded } = await examineCatalog(storage);
  // Nothing else can be judged by a catalog that is wrong.
  if (faults.length > 0) return faults.map(storeProblem);
  // Before the survey, which then covers every pack that they need.
  const subjects = await allSubjects(storage);
  // The trees are walked while the workers read the packs, and once more only if those turn out damaged.
  const surveying = Survey.take(storage, new PackReports(storage, options), options);
  const walking = findDamaged(storage, subjects, options.signal);
  await Promise.allSettled([surveying, walking]);
  const survey = await surveying;
  const isClean = survey.damagedPacks.size === 0 && survey.wrongRows === 0;
  const damaged = await (isClean ? walking : findDamaged(storage, subjects, options.signal, survey.lost));
  const problems = [...damaged.values()].flat();
  // Damage that affects nothing yet still counts, since the next snapshot could deduplicate against it.
  const others = [...survey.damagedPacks.values()]
    .map(({ message }) => message)
    .filter((message) => !problems.some((problem) => problem.message.startsWith(message)));
  others.push(...unrecorded.map((id) => `the record of the snapshot ${id} cannot be read`));
  if (survey.wrongRows > 0) others.push("the catalog does not agree with the packs");
  others.push(...(await directoryFaults(storage)));
  return [...problems, ...others.map(storeProblem)];
}

export async function verifyStore(storage: Storage, options: VerifyOptions): Promise<VerifyResult> {
  try {
    const problems = await storage.fence.pass(() =>
      withoutGc(storage, options.signal, () => findProblems(storage, options)),
    );
    return { ok: problems.length === 0, problems };
  } catch (error) {
    const fault = catalogFault(error);
    if (fault === undefined) throw error;
    return { ok: false, problems: [storeProblem(fault)] };
  }
}
