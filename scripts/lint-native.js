// Checks the C++ with clang-format and clang-tidy. With --format, it only formats.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { CXX_FLAGS, filesIn } from "./build-native.js";
import { inProject, unifiedSources } from "./native-checks.js";

async function passes(program, ...args) {
  const [status] = await once(spawn(program, args, { stdio: "inherit" }), "close");
  return status === 0;
}

const files = ["native", "bench", "stress"].flatMap((folder) => filesIn(inProject(folder), /\.(cc|h)$/));
const format = (...args) =>
  passes("clang-format", `--style=file:${inProject("native/.clang-format")}`, ...args, ...files);
const tidy = (unit) =>
  passes("clang-tidy", "--quiet", `--config-file=${inProject("native/.clang-tidy")}`, unit, "--", ...CXX_FLAGS);

const checks = process.argv.includes("--format")
  ? [format("-i")]
  : [format("--dry-run", "--Werror"), ...unifiedSources().map(tidy)];
process.exitCode = (await Promise.all(checks)).includes(false) ? 1 : 0;
