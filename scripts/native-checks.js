// What the checks of the C++ share.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildAddon, filesIn } from "./build-native.js";

export const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

const CHECKS = inProject("node_modules/.cache/varve-checks");

/**
 * All of native/ as two translation units, since most of the time for a small file goes to its headers. Files in one
 * unit must not share a private name, as the scan and the other jobs do.
 */
export function unifiedSources() {
  const files = filesIn(inProject("native"), /\.cc$/);
  const isFirst = (file) => /\/native\/(binding\/|jobs\/scan)/.test(file);
  mkdirSync(CHECKS, { recursive: true });
  return [files.filter(isFirst), files.filter((file) => !isFirst(file))].map((group, number) => {
    // clang's analyzer follows the includes only of a file with this name. The hash is for the cache of objects.
    const path = join(CHECKS, `UnifiedSource${number}.cc`);
    const hashOf = (file) => createHash("sha256").update(readFileSync(file)).digest("hex");
    writeFileSync(path, group.map((file) => `#include "${file}"  // NOLINT: ${hashOf(file)}\n`).join(""));
    return path;
  });
}

/** Builds the addon with warnings as errors and with `sanitizers`, such as "thread". Returns its path. */
export async function buildSanitized(sanitizers) {
  const path = join(CHECKS, `${sanitizers.replaceAll(",", "-")}.node`);
  const flags = ["-Werror", "-O1", "-g1", "-fno-omit-frame-pointer", "-D_GLIBCXX_ASSERTIONS"];
  flags.push(`-fsanitize=${sanitizers}`, "-fno-sanitize-recover=all");
  // Node.js exports its own copies of some templates, which the sanitizers cannot see into.
  flags.push("-Wl,-Bsymbolic");
  await buildAddon(path, { flags, sources: unifiedSources() });
  return path;
}

/** The environment in which Node.js loads `addon` in place of the built one. `runtime` is GCC's, such as "asan". */
export function environmentFor(addon, runtime) {
  const library = execFileSync("c++", [`-print-file-name=lib${runtime}.so`], { encoding: "utf8" }).trim();
  const hook = JSON.stringify(inProject("test/support/other-addon.cjs"));
  return { ...process.env, LD_PRELOAD: library, NODE_OPTIONS: `--require ${hook}`, VARVE_TEST_ADDON: addon };
}
