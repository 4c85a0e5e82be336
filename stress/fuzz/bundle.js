import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";

const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const MEMORY_BUCKET = inProject("stress/fuzz/memory-bucket.js");

/** Builds the library with its parsers in reach, as `varve.mjs` in a new directory. `bug` is planted in that copy. */
export async function bundle(directory, bug) {
  mkdirSync(directory, { recursive: true });
  symlinkSync(inProject("node_modules"), join(directory, "node_modules"));
  symlinkSync(inProject("dist/varve.node"), join(directory, "varve.node"));
  const plant = (code, id) => {
    if (!bug || !id.endsWith(bug.file)) return null;
    assert(code.includes(bug.replace), `${bug.file} no longer has the code that the bug replaces.`);
    return code.replace(bug.replace, bug.by);
  };
  await build({
    input: inProject("stress/fuzz/internals.js"),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    plugins: [
      { name: "fuzz", transform: plant, resolveId: (id) => (id === "./s3-bucket.js" ? MEMORY_BUCKET : null) },
    ],
    output: { file: join(directory, "varve.mjs"), codeSplitting: false },
  });
}
