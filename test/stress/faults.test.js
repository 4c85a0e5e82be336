import { expect, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { needsPrograms, needsRoot } from "../support/needs.js";
import { scratch } from "../support/sandbox.js";

test("under a fault, a call gives a typed error or the right answer, loses nothing, and works again", async (context) => {
  needsRoot(context);
  needsPrograms(context, "strace", "minio");
  const figures = await runApart("faults", { seed: 1, scale: "quick", scratch: scratch(), log() {} });
  for (const name of ["failingCalls", "fewDescriptors", "noBlocks", "refused", "endured"])
    expect(figures[name], name).toBeGreaterThan(0);
}, 600_000);
