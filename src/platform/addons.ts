import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { VarveError } from "../errors.js";

/** Loads a CommonJS package on first use. An `import` would make Node parse the package to find its exports. */
export const load: (id: string) => unknown = createRequire(import.meta.url);

/** Resolves a path in dist/. Every bundle that contains this code is at the top of that directory. */
const inDist = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

function missing(addon: string, message: string, cause?: unknown): VarveError {
  return new VarveError("UNSUPPORTED", message, { reason: "missing-addon", addon }, { cause });
}

/** Runs the first step that needs an addon. `advice` gives the error message if the addon cannot be loaded. */
function withAddon<Result>(addon: string, advice: () => string, step: () => Result): Result {
  try {
    return step();
  } catch (cause) {
    const { code, message = "" } = cause as Partial<NodeJS.ErrnoException>;
    if (code !== "ERR_DLOPEN_FAILED" && code !== "MODULE_NOT_FOUND" && !/bindings file/.test(message)) throw cause;
    // `require` reports a missing file when the process is out of descriptors. This call throws the real error.
    closeSync(openSync(process.execPath, "r"));
    throw missing(addon, advice(), cause);
  }
}

/** The name that scripts/release.js gives to the addon for this process. */
function target(): string {
  const machine = `${process.platform}-${process.arch}`;
  if (process.platform !== "linux") return machine;
  // A system may have both C libraries, so check which one is loaded. `process.report` says so too, but is slow.
  const isMusl = existsSync("/proc/self/maps") && readFileSync("/proc/self/maps", "latin1").includes("/ld-musl-");
  return `${machine}-${isMusl ? "musl" : "glibc"}`;
}

/** A build from source has an addon for its own machine, and a release has one for each target. */
export function ownAddonPath(): string {
  const built = inDist("varve.node");
  return existsSync(built) ? built : inDist(`prebuilt/${target()}.node`);
}

export function loadOwnAddon(): unknown {
  if (process.platform !== "linux" && process.platform !== "darwin") {
    const message = `varve runs on Linux and macOS, and not on ${process.platform}.`;
    throw new VarveError("UNSUPPORTED", message, { reason: "platform" });
  }
  const advice = (): string =>
    `This copy of varve has no native addon that loads on ${target()}. To compile one, run "npm ci && npm pack" in a clone of varve on this machine, and install the package that it makes.`;
  return withAddon("varve", advice, () => load(ownAddonPath()));
}

/** Runs the first step that needs SQLite. better-sqlite3 12 has an addon only if its install script has run. */
export function withSqlite<Result>(step: (exported: unknown) => Result): Result {
  const addon = "better-sqlite3";
  const advice = (): string =>
    `The native addon ${addon} is not built for this Node.js. Allow its install script, and rebuild: npm approve-scripts ${addon} && npm rebuild (for a global install, install again with --allow-scripts=${addon}).`;
  return withAddon(addon, advice, () => {
    // pnpm installs the newest version whatever Node.js it needs, and loading that version would crash with no
    // message.
    if (Number.parseInt(process.versions.node, 10) < 22) {
      const { version } = load(`${addon}/package.json`) as { version: string };
      if (!version.startsWith("12.")) {
        throw missing(addon, `${addon} ${version} needs Node.js 22 or later. Use that, or install ${addon}@12.`);
      }
    }
    return step(load(addon));
  });
}
