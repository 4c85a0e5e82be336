import { expect, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { needsPrograms, needsRoot } from "../support/needs.js";
import { scratch } from "../support/sandbox.js";

test("a store of 0.1.0 loses nothing if its migration is killed", async (context) => {
  needsRoot(context);
  needsPrograms(context, "strace");
  const figures = await runApart("upgrade", { seed: 1, scale: "quick", scratch: scratch(), log() {} });
  expect(figures).toEqual({ "kills in the store": 4 });
});
