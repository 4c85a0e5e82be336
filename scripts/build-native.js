// Compiles native/ and zstd into one addon, with nothing but a C++ compiler. Objects are kept by the hash of all that
// goes into them, so that a second build takes no time.
import { execFile, execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { createRequire } from "node:module";
import { availableParallelism } from "node:os";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const packageAt = (name) => dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));

const NATIVE = inProject("native");
const ZSTD = inProject("node_modules/zstd-napi/deps/zstd/lib");
const SQLITE = inProject("node_modules/better-sqlite3/deps/sqlite3");
const CACHE = inProject("node_modules/.cache/varve-native");

const COMMON_FLAGS = ["-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-pthread"];
export const CXX_FLAGS = [
  ...["-std=c++20", "-O2", "-Wall", "-Wextra", `-I${NATIVE}`],
  ...[ZSTD, SQLITE, packageAt("node-addon-api"), join(packageAt("node-api-headers"), "include")].map(
    (at) => `-isystem${at}`,
  ),
  ...["-DNAPI_VERSION=8", "-DNAPI_CPP_EXCEPTIONS", "-DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
];
// Only the two fastest strategies are used. Without the others, zstd compiles in half the time.
const UNUSED_STRATEGIES = ["GREEDY", "LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA"];
const ZSTD_FLAGS = [
  ...["-O3", "-DNDEBUG", "-DZSTD_TRACE=0", "-DZSTDLIB_VISIBLE=", "-DZSTDERRORLIB_VISIBLE="],
  ...UNUSED_STRATEGIES.map((name) => `-DZSTD_EXCLUDE_${name}_BLOCK_COMPRESSOR`),
];

export function filesIn(directory, pattern) {
  const names = readdirSync(directory, { recursive: true }).filter((name) => pattern.test(name));
  return names.sort().map((name) => join(directory, name));
}

function hashOf(parts, files) {
  // Without the project's own path, so that a copy of it elsewhere compiles nothing.
  const hash = createHash("sha256").update(parts.flat().join("\0").replaceAll(inProject(""), ""));
  for (const file of files) hash.update(readFileSync(file));
  return hash.digest("hex").slice(0, 16);
}

async function inParallel(items, work) {
  const queue = items.values();
  const serve = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: availableParallelism() }, serve));
}

/**
 * `compiler` is a command with its first arguments. `flags` go to the addon's own code and to the linker, and not to zstd.
 */
export async function buildAddon(output, options = {}) {
  const { compiler = (process.env.CXX ?? "c++").split(" "), platform = process.platform, flags = [] } = options;
  const [program, ...first] = compiler;
  // The name may have two words. Given a target too, zig would fail.
  const version = execFileSync(program, [...first.slice(0, 1), "--version"], { encoding: "utf8" });
  async function make(name, args, inputs) {
    const path = join(CACHE, `${hashOf([version, first, args], inputs)}-${name}`);
    if (existsSync(path)) return path;
    const { stderr } = await promisify(execFile)(program, [...first, ...args, "-o", `${path}.${process.pid}`]);
    process.stderr.write(stderr);
    renameSync(`${path}.${process.pid}`, path);
    return path;
  }

  const { sources = filesIn(NATIVE, /\.cc$/) } = options;
  const headers = filesIn(NATIVE, /\.h$/);
  const units = [
    ...sources.map((file) => ({ file, args: [...CXX_FLAGS, ...flags], needs: headers })),
    ...filesIn(ZSTD, /\.c$/).map((file) => ({
      file,
      args: ["-x", "c", ...ZSTD_FLAGS],
      needs: [join(ZSTD, "zstd.h")],
    })),
    ...filesIn(ZSTD, /\.S$/).map((file) => ({ file, args: ZSTD_FLAGS, needs: [] })),
  ];
  mkdirSync(CACHE, { recursive: true });
  await inParallel(units, async (unit) => {
    const { file, args, needs } = unit;
    unit.object = await make(`${basename(file)}.o`, [...COMMON_FLAGS, ...args, "-c", file], [file, ...needs]);
  });
  // Node-API and SHA-256 are found in the process that loads it. An `operator new` of its own must not be: what
  // Node's throws could not be caught by another C++ runtime.
  const linking =
    platform === "darwin" ? ["-undefined", "dynamic_lookup", "-Wl,-dead_strip"] : ["-Wl,--gc-sections,-Bsymbolic"];
  const objects = units.map(({ object }) => object);
  const addon = await make("varve.node", ["-shared", "-pthread", ...linking, ...flags, ...objects], []);
  mkdirSync(dirname(output), { recursive: true });
  copyFileSync(addon, output);
  return objects;
}
