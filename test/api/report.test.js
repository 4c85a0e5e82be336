import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { apiReport, REPORT } from "../../scripts/api-report.js";

const ADVICE =
  "The public surface has changed. If the rules at the top of test/api/report.md allow that, run: npm run api-report";

// Not a file snapshot, which `vitest -u` would rewrite along with all others.
test("the built package offers exactly what the report says", async () => {
  expect(await apiReport(), ADVICE).toBe(readFileSync(REPORT, "utf8"));
});
