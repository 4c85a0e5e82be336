// Compiles src/ into a clean dist/.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

rmSync(inProject("dist"), { recursive: true, force: true });
execFileSync(process.execPath, [inProject("node_modules/typescript/bin/tsc"), "-p", inProject("")], {
  stdio: "inherit",
});
if (existsSync(inProject("dist/cli/main.js"))) chmodSync(inProject("dist/cli/main.js"), 0o755);
