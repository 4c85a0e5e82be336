/**
 * Random histories, played on a store and on a naive oracle, which must agree after every step.
 *
 *   VARVE_MODEL_SEED     another seed
 *   VARVE_MODEL_RUNS     the number of histories for each variant
 *   VARVE_MODEL_SHRINK   set it to cut a failing history down, which takes minutes
 */
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { test } from "vitest";
import { DRIVER, mountsIn, scratch } from "../support/sandbox.js";
import { anyStep, takeStep } from "./steps.js";
import { World } from "./world.js";

const { VARVE_MODEL_SEED = 1, VARVE_MODEL_RUNS, VARVE_MODEL_SHRINK } = process.env;

/** The options of the store, and of every workspace. */
const VARIANTS = [
  { name: "without threads", runs: 8, store: { threads: 0 }, workspace: { driver: DRIVER } },
  { name: "on workers", runs: 3, store: { threads: 2 }, workspace: { driver: DRIVER } },
];

async function play(root, variant, steps) {
  const world = new World(root, variant);
  try {
    await world.reopen();
    await world.addWorkspace(null, false);
    for (const step of steps) {
      const edits = step.kind.startsWith("edit") ? step.edits.map(({ kind }) => kind) : [];
      world.log.push([step.kind, ...edits].join(" "));
      await takeStep(world, step);
      await world.check(step.n);
    }
  } catch (cause) {
    throw new Error(`The store and the oracle part after:\n${world.log.join("\n")}`, { cause });
  } finally {
    await world.store?.close();
    for (const mount of mountsIn(root)) execFileSync("umount", [mount]);
    rmSync(root, { recursive: true });
  }
}

test.for(VARIANTS)(
  "a store agrees with plain copies through any history, $name",
  { timeout: VARVE_MODEL_RUNS || VARVE_MODEL_SHRINK ? 0 : 600_000 },
  async (variant) => {
    const root = scratch();
    const histories = fc.array(anyStep, { maxLength: 80, size: "max" });
    await fc.assert(
      fc.asyncProperty(fc.noBias(histories), (steps) => play(mkdtempSync(join(root, "run-")), variant, steps)),
      {
        seed: Number(VARVE_MODEL_SEED) * VARIANTS.length + VARIANTS.indexOf(variant),
        numRuns: Number(VARVE_MODEL_RUNS ?? variant.runs),
        endOnFailure: !VARVE_MODEL_SHRINK,
      },
    );
  },
);
