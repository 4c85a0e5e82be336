import { expect, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { needsPrograms, needsRoot } from "../support/needs.js";
import { scratch } from "../support/sandbox.js";

test("a power loss leaves each call done or not done, and a missing sync is noticed", async (context) => {
  needsRoot(context);
  needsPrograms(context, "strace", "mkfs.ext4", "minio");
  const figures = await runApart("power", { seed: 1, scale: "quick", scratch: scratch(), log() {} });
  expect(figures.powerLosses).toBeGreaterThan(80);
  expect(figures.ofThemAfterAKill).toBeGreaterThan(0);
  expect(figures.syncsCaught).toBeGreaterThan(20);
  expect(figures.cutsOnExt4).toBeGreaterThan(1);
}, 600_000);
