/**
 * Looks for damage from the bottom up: in the catalog, in the packs, and then in the trees that use their objects.
 */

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

/** The caller must keep gc from running. */
export async function findProblems(storage: Storage, options: VerifyOptions): Promise<Problem[]> {
  const { faults, unrecorded } = await examineCatalog(storage);
  // The other checks depend on the catalog.
  if (faults.length > 0) return faults.map(storeProblem);
  // List the contents before checking the packs, so that the check covers every pack that they need.
  const contents = await allContents(storage);
  // The trees are walked while the workers read the packs, and once more only if those turn out damaged.
  const checking = PackCheck.take(storage, new PackReports(storage, options), options);
  const walking = findDamaged(storage, contents, options.signal);
  await Promise.allSettled([checking, walking]);
  const packCheck = await checking;
  const isClean = packCheck.damagedPacks.size === 0 && packCheck.wrongRows === 0;
  const damaged = await (isClean ? walking : findDamaged(storage, contents, options.signal, packCheck.lost));
  const problems = [...damaged.values()].flat();
  // Damage that affects nothing yet still counts, since the next snapshot could deduplicate against it.
  const others = [...packCheck.damagedPacks.values()]
    .map(({ message }) => message)
    .filter((message) => !problems.some((problem) => problem.message.startsWith(message)));
  others.push(...unrecorded.map((id) => `the record of the snapshot ${id} cannot be read`));
  if (packCheck.wrongRows > 0) others.push("the catalog does not agree with the packs");
  others.push(...(await directoryFaults(storage)), ...staleMountFaults(storage));
  if (options.full)
    others.push(...(await findDamagedLayers(storage, options.signal)).map(({ message }) => message));
  return [...problems, ...others.map(storeProblem)];
}

export async function verifyStore(storage: Storage, options: VerifyOptions): Promise<VerifyResult> {
  const fault = await ownershipFault(storage.layout, storage.context.timeSlice);
  if (fault) return { ok: false, problems: [storeProblem(fault)] };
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
