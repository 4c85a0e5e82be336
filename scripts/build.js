// Builds dist/: type declarations from tsc, and the code as a few bundles. Node takes over 100 ms to load the source
// module by module, and every CLI call and every worker thread would pay that.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { buildInspector } from "./build-inspector.js";
import { buildAddon } from "./build-native.js";
import { pruneTypes } from "./prune-types.js";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Finding these in node_modules would take longer than loading them, at each start of a process or a thread. */
const INLINED = ["commander", "diff", "jsonc-parser", "lru-cache", "mrmime"];
/** Of the code that is compiled into the addon, or inlined. */
const LICENCES = {
  zstd: "zstd-napi/deps/zstd/LICENSE",
  "node-addon-api": "node-addon-api/LICENSE.md",
  "node-api-headers": "node-api-headers/LICENSE",
  commander: "commander/LICENSE",
  diff: "diff/LICENSE",
  "jsonc-parser": "jsonc-parser/LICENSE.md",
  "lru-cache": "lru-cache/LICENSE.md",
  mrmime: "mrmime/license",
};

/** `entries` gives each bundle's source by its name. */
function bundle(entries, format, define = {}) {
  const extension = format === "cjs" ? "cjs" : "js";
  const isInlined = (id) => format === "cjs" && INLINED.includes(id.split("/")[0]);
  return build({
    input: Object.fromEntries(Object.entries(entries).map(([name, path]) => [name, inProject(`src/${path}.ts`)])),
    cwd: inProject(""),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id) && !isInlined(id),
    transform: { define },
    // Lets an entry keep the code that it shares with lazy chunks. Only the entry is in the command's code cache.
    preserveEntrySignatures: format === "cjs" ? "allow-extension" : "exports-only",
    // The CommonJS build of jsonc-parser loads its parts in a way that a bundler cannot follow.
    resolve: { mainFields: ["module", "main"] },
    output: {
      dir: inProject("dist"),
      format,
      strict: true,
      comments: false,
      // The script that src/cli/start.ts makes cannot call `import()`.
      dynamicImportInCjs: false,
      entryFileNames: `[name].${extension}`,
      chunkFileNames: `[name]-[hash].${extension}`,
    },
  });
}

rmSync(inProject("dist"), { recursive: true, force: true });
for (const project of ["", "src/inspector/page"]) {
  execFileSync(process.execPath, [inProject("node_modules/typescript/bin/tsc"), "-p", inProject(project)], {
    stdio: "inherit",
  });
}
await buildAddon(inProject("dist/varve.node"));
for (const [name, file] of Object.entries(LICENCES)) {
  cpSync(inProject(`node_modules/${file}`), inProject(`dist/licenses/${name}.txt`));
}
pruneTypes(inProject("dist"), ["index", "s3", "agent/index"]);
// `store` is not exported by the package. It lets tests put their seams under the very code that is shipped.
await bundle({ index: "index", s3: "s3", "agent/index": "agent/index", store: "open-store" }, "esm");
// What starts a thread or a process is CommonJS, which Node loads in half the time, and holds only what it needs.
await bundle({ worker: "worker" }, "cjs");
await bundle({ helper: "helper" }, "cjs");
await bundle({ hook: "cli/hooks/request" }, "cjs");
await bundle({ command: "cli/main" }, "cjs");
const hash = createHash("sha256")
  .update(readFileSync(inProject("dist/command.cjs")))
  .digest("hex");
await bundle({ cli: "cli/start" }, "cjs", { BUNDLE_HASH: JSON.stringify(hash.slice(0, 12)) });
chmodSync(inProject("dist/cli.cjs"), 0o755);
writeFileSync(inProject("dist/inspector.html"), await buildInspector(inProject("src/inspector/page")));
