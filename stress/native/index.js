/** Checks the addon's C++ with the thread sanitizer, and with fuzzers that coverage guides. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { buildSanitized, environmentFor, inProject } from "../../scripts/native-checks.js";
import { runFuzzers } from "./fuzzers.js";

const ROUNDS = { quick: 2, full: 20 };

/** The sanitizer does not see V8's atomics, and so finds races all over Node.js. Ours have an access by the addon. */
function isOurs(report, addon) {
  // Nor does it see libuv close a descriptor, whose number is then used again.
  if (report.includes("Location is file descriptor")) return false;
  // Such a report has no location if the descriptor is closed again by then.
  if (/#0 (open|openat|close) .*#0 (pipe2|socketpair) [^\n]*\n +#1 uv_/s.test(report)) return false;
  const stacks = report.split("\n\n").filter((stack) => !/^ +(Location is|Thread T\d|Mutex M\d+ \()/.test(stack));
  const callerIn = (stack) =>
    stack.split("\n").find((line) => /^ +#\d/.test(line) && !/\(lib[\w+]+\.so/.test(line));
  return stacks.some((stack) => callerIn(stack)?.includes(`(${basename(addon)}+`));
}

/** Resolves to the number of jobs of each kind. */
async function race({ seed, scale, scratch }) {
  const addon = await buildSanitized("thread");
  const { LD_PRELOAD, ...env } = environmentFor(addon, "tsan");
  env.TSAN_OPTIONS = `log_path=${join(scratch, "report")}:exitcode=0`;
  const settings = JSON.stringify({ seed, rounds: ROUNDS[scale], root: join(scratch, "store") });
  // It has names only for the code that was loaded before its first report.
  const racer = [
    "env",
    `LD_PRELOAD=${LD_PRELOAD} ${addon}`,
    process.execPath,
    inProject("stress/native/racer.js"),
    settings,
  ];
  // The sanitizer needs addresses that a recent kernel may otherwise give away.
  const { stdout } = await promisify(execFile)("setarch", ["--addr-no-randomize", ...racer], { env });
  const reports = readdirSync(scratch)
    .filter((name) => name.startsWith("report."))
    .flatMap((name) => readFileSync(join(scratch, name), "utf8").split(/^=+$/m))
    .filter((report) => isOurs(report, addon));
  assert(reports.length === 0, `The thread sanitizer has ${reports.length} reports. The first:${reports[0]}`);
  return JSON.parse(stdout);
}

export async function run(options) {
  const jobs = Object.entries(await race(options));
  options.log(`no race in these jobs: ${jobs.map(([name, count]) => `${count} ${name}`).join(", ")}`);
  return { jobs: jobs.reduce((sum, [, count]) => sum + count, 0), ...(await runFuzzers(options)) };
}
