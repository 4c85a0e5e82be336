import { expect, it } from "vitest";
import { warnOfGaps, warnOfRecovery, warnOfUnapplied } from "../../src/cli/warnings.ts";

function told(warnOf, record) {
  const lines = [];
  warnOf({ warn: (line) => lines.push(line), note: (line) => lines.push(line) }, record);
  return lines;
}

it("lists the first few files that kept changing, and counts the rest", () => {
  const unstable = Array.from({ length: 1200 }, (_, index) => ({ path: `log-${index}`, area: "state" }));
  const lines = told(warnOfGaps, { skipped: [], unstable });
  expect(lines).toHaveLength(12);
  expect([lines[0], lines[1], lines[11]]).toEqual([
    "1,200 files kept changing; saved as read:",
    "  state:log-0",
    "  and 1,190 more",
  ]);
});

it("names what a host could not apply", () => {
  const lines = told(warnOfUnapplied, [{ path: "bin/su", area: "files", fields: ["owner", "mode"] }]);
  expect(lines[1]).toBe("  bin/su (owner, mode)");
});

it("tells what a recovery did, and how to get at what it set aside", () => {
  const at = "2026-03-01T12:00:00.000Z";
  const finished = told(warnOfRecovery, { kind: "revert-finished", at, undoPoint: "0123456789ab", suspect: [] });
  expect(finished.join("\n")).toMatch(/interrupted revert.*\n.*varve undo 01234567/);
  const suspect = [{ path: "a", area: "files" }];
  const rebooted = told(warnOfRecovery, { kind: "reboot-checked", at, undoPoint: null, suspect });
  expect(rebooted).toEqual([expect.stringContaining("reboot"), "  a"]);
});
