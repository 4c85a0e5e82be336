// Builds dist/: type declarations from tsc, and the code as a few bundles. Node takes over 100 ms to load the source
// module by module, and every CLI call and every worker thread would pay that.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { buildInspector } from "./build-inspector.js";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

// `store` is not exported by the package. It lets tests put their seams under the very code that is shipped.
const ENTRIES = ["index", "s3", "agent/index", "store", "worker", "cli/main"].filter((name) =>
  existsSync(inProject(`src/${name}.ts`)),
);

rmSync(inProject("dist"), { recursive: true, force: true });
for (const project of ["", "src/inspector/page"]) {
  execFileSync(process.execPath, [inProject("node_modules/typescript/bin/tsc"), "-p", inProject(project)], {
    stdio: "inherit",
  });
}
await build({
  input: Object.fromEntries(ENTRIES.map((name) => [name, inProject(`src/${name}.ts`)])),
  cwd: inProject(""),
  platform: "node",
  external: (id) => !id.startsWith(".") && !isAbsolute(id),
  output: { dir: inProject("dist"), format: "esm", chunkFileNames: "[name]-[hash].js" },
});
if (ENTRIES.includes("cli/main")) chmodSync(inProject("dist/cli/main.js"), 0o755);
writeFileSync(inProject("dist/inspector.html"), await buildInspector(inProject("src/inspector/page")));
