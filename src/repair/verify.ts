/** Looks for damage from the bottom up: in the catalog, in the packs, and then in all that needs their objects. */

import type { Problem, VerifyOptions, VerifyResult } from "../api/repair.js";
import { withoutGc } from "../gc/lock.js";
import { ownershipFault } from "../store/owner.js";
import type { Storage } from "../store/storage.js";
import { catalogFault, examineCatalog } from "./check-catalog.js";
import { findDamagedLayers } from "./check-layers.js";
import { PackCheck } from "./check-packs.js";
import { allContents, findDamaged } from "./contents.js";
import { directoryFaults } from "./directory.js";
import { PackReports } from "./pack-reports.js";
import { staleMountFaults } from "./replace-layers.js";

export function storeProblem(message: string): Problem {
  return { snapshot: null, area: null, path: null, message };
}

/** The caller keeps gc from running. */
export async function findProblems(storage: Storage, options: VerifyOptions): Promise<Problem[]> {
  const { faults, unrecorded } = await examineCatalog(storage);
  // Nothing else can be judged by a catalog that is wrong.
  if (faults.length > 0) return faults.map(storeProblem);
  // Before the survey, which then covers every pack that they need.
  const subjects = await allContents(storage);
  // The trees are walked while the workers read the packs, and once more only if those turn out damaged.
  const surveying = PackCheck.take(storage, new PackReports(storage, options), options);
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
  others.push(...(await directoryFaults(storage)), ...staleMountFaults(storage));
  if (options.full)
    others.push(...(await findDamagedLayers(storage, options.signal)).map(({ message }) => message));
  return [...problems, ...others.map(storeProblem)];
}

export async function verifyStore(storage: Storage, options: VerifyOptions): Promise<VerifyResult> {
  const stray = await ownershipFault(storage.layout, storage.context.timeSlice);
  if (stray) return { ok: false, problems: [storeProblem(stray)] };
  try {
    const problems = await storage.catalogLock.shared(() =>
      withoutGc(storage, options.signal, () => findProblems(storage, options)),
    );
    return { ok: problems.length === 0, problems };
  } catch (error) {
    const fault = catalogFault(error);
    if (fault === undefined) throw error;
    return { ok: false, problems: [storeProblem(fault)] };
  }
}
