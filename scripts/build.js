// Builds dist/: type declarations from tsc, and the code as a few bundles. Node takes over 100 ms to load the source
// module by module, and every CLI call and every worker thread would pay that.
import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { buildInspector } from "./build-inspector.js";
import { buildAddon } from "./build-native.js";
import { pruneTypes } from "./prune-types.js";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

function bundle(entries, format) {
  const extension = format === "cjs" ? "cjs" : "js";
  return build({
    input: Object.fromEntries(entries.map((name) => [name.replace("/main", ""), inProject(`src/${name}.ts`)])),
    cwd: inProject(""),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    output: {
      dir: inProject("dist"),
      format,
      strict: true,
      comments: false,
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
pruneTypes(inProject("dist"), ["index", "s3", "agent/index"]);
// `store` is not exported by the package. It lets tests put their seams under the very code that is shipped.
await bundle(["index", "s3", "agent/index", "store"], "esm");
// What starts a thread or a process is CommonJS, which Node loads in half the time, and holds only what it needs.
await bundle(["worker"], "cjs");
await bundle(["helper"], "cjs");
await bundle(["cli/main"], "cjs");
chmodSync(inProject("dist/cli.cjs"), 0o755);
writeFileSync(inProject("dist/inspector.html"), await buildInspector(inProject("src/inspector/page")));
