import { closeSync, openSync } from "node:fs";
import { createRequire } from "node:module";
import { VarveError } from "../errors.js";

const ADDONS = ["better-sqlite3", "koffi", "zstd-napi"] as const;
type Addon = (typeof ADDONS)[number];

/** Loads a CommonJS package at the moment of its first use. `import` would have Node parse it for its exports first. */
export const load: (id: string) => unknown = createRequire(import.meta.url);

/** Runs the step that first needs a package's native code, which npm builds only if the package's script is allowed. */
export function withAddon<Result>(addon: Addon, step: () => Result): Result {
  try {
    return step();
  } catch (cause) {
    const { code, message = "" } = cause as Partial<NodeJS.ErrnoException>;
    if (code !== "ERR_DLOPEN_FAILED" && code !== "MODULE_NOT_FOUND" && !/bindings file|native Koffi/.test(message))
      throw cause;
    // To `require`, running out of descriptors looks like a missing file. This throws the true error.
    closeSync(openSync(process.execPath, "r"));
    const advice = `npm approve-scripts ${ADDONS.join(" ")} && npm rebuild`;
    throw new VarveError(
      "UNSUPPORTED",
      `The native addon ${addon} is not built for this Node.js. Allow its install script, and rebuild: ${advice} (for a global install, install again with --allow-scripts=${ADDONS.join(",")}).`,
      { reason: "missing-addon", addon },
      { cause },
    );
  }
}
