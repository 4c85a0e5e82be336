import { join } from "node:path";
import { expect, test } from "vitest";
import { BUGS } from "../../stress/fuzz/bugs.js";
import { catchBug, run } from "../../stress/fuzz/index.js";
import { needsRoot } from "../support/needs.js";
import { scratch } from "../support/sandbox.js";

// The checks read each fork back, and its files may have any mode.
test("every parser meets inputs that are nearly right with a typed error or the right answer", async (context) => {
  needsRoot(context);
  const figures = await run({ seed: 1, scale: "quick", scratch: scratch(), log() {} });
  expect(figures.inputs).toBeGreaterThanOrEqual(4000);
});

test.for(Object.keys(BUGS))("the fuzzer notices when %s, and names the input", async (name, context) => {
  needsRoot(context);
  const report = await catchBug(name, 1, join(scratch(), "trial"));
  expect(report).toMatch(new RegExp(`replay\\.js 1 ${BUGS[name].target} \\d+$`));
});
