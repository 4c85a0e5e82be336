// Runs the tests of the addon and the watcher against the last build, with an addon under the address and undefined-behaviour sanitizers.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildSanitized, environmentFor, inProject } from "./native-checks.js";

const addon = await buildSanitized("address,undefined");
// In files, a report counts even if its process was expected to fail.
const reports = mkdtempSync(join(tmpdir(), "varve-sanitizers-"));
const log = `log_path=${join(reports, "report")}`;
const env = {
  ...environmentFor(addon, "asan"),
  // Node.js frees little at its exit. The fuzzers look for leaks.
  ASAN_OPTIONS: `${log}:detect_leaks=0`,
  UBSAN_OPTIONS: `${log}:print_stacktrace=1`,
};
const suites = ["test/native", "test/watch/watch.test.js"];
const vitest = [inProject("node_modules/vitest/vitest.mjs"), "run", ...suites, ...process.argv.slice(2)];
const { status } = spawnSync(process.execPath, vitest, { cwd: inProject(""), env, stdio: "inherit" });
const found = readdirSync(reports).map((name) => readFileSync(join(reports, name), "utf8"));
rmSync(reports, { recursive: true });
for (const report of found) console.error(report);
process.exitCode = status === 0 && found.length === 0 ? 0 : 1;
