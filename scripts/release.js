// Cross-compiles the addon for every target, and packs them all with dist/. It publishes nothing.
// Usage, with zig 0.15 on the PATH: npm run release
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildAddon } from "./build-native.js";
import { pack } from "./pack.js";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Our names, and zig's. Node.js 20 itself needs glibc 2.28, and `mknodat` came with macOS 13. */
const TARGETS = {
  "linux-x64-glibc": "x86_64-linux-gnu.2.28",
  "linux-arm64-glibc": "aarch64-linux-gnu.2.28",
  "linux-x64-musl": "x86_64-linux-musl",
  "linux-arm64-musl": "aarch64-linux-musl",
  "darwin-x64": "x86_64-macos.13.0",
  "darwin-arm64": "aarch64-macos.13.0",
};
/** zig links these into each addon. */
const RUNTIMES = ["libcxx", "libcxxabi", "libunwind"];

function zigLibraries() {
  try {
    return execFileSync("zig", ["env"], { encoding: "utf8" }).match(/lib_dir\W+"([^"]+)"/)[1];
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
    console.error("A release needs zig on the PATH. conda-forge has it, as zig.");
    process.exit(1);
  }
}

const libraries = zigLibraries();
const added = Object.fromEntries(
  RUNTIMES.map((name) => [`licenses/${name}.txt`, join(libraries, name, "LICENSE.TXT")]),
);
for (const [target, triple] of Object.entries(TARGETS)) {
  console.error(`Building ${target}`);
  const output = inProject(`node_modules/.cache/varve-release/${target}.node`);
  const compiler = ["zig", "c++", "-target", triple, "-g0"];
  await buildAddon(output, { compiler, platform: target.split("-")[0], flags: ["-s"] });
  added[`prebuilt/${target}.node`] = output;
}
console.log(pack(inProject(""), added));
