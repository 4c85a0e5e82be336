// Packs what is in dist/ with prebuilt addons, in place of the one that was built for this machine.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** This machine, named as src/platform/addons.ts names it, but by Node's own account of its C library. */
export function thisTarget() {
  const machine = `${process.platform}-${process.arch}`;
  if (process.platform !== "linux") return machine;
  return `${machine}-${process.report.getReport().header.glibcVersionRuntime ? "glibc" : "musl"}`;
}

/** `added` maps paths in dist/ to the files to put there. Returns the path of the tarball. */
export function pack(destination, added = { [`prebuilt/${thisTarget()}.node`]: inProject("dist/varve.node") }) {
  const copy = mkdtempSync(join(tmpdir(), "varve-pack-"));
  try {
    // Without `prepare`, npm builds nothing here, and asks no user to approve a script.
    const { scripts, allowScripts, devDependencies, ...manifest } = JSON.parse(
      readFileSync(inProject("package.json"), "utf8"),
    );
    writeFileSync(join(copy, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
    for (const path of ["dist", "README.md", "LICENSE"]) {
      cpSync(inProject(path), join(copy, path), { recursive: true });
    }
    rmSync(join(copy, "dist/varve.node"));
    for (const [path, file] of Object.entries(added)) cpSync(file, join(copy, "dist", path));
    const flags = ["--offline", "--silent", "--cache", "cache", "--pack-destination", resolve(destination)];
    return resolve(destination, execFileSync("npm", ["pack", ...flags], { cwd: copy, encoding: "utf8" }).trim());
  } finally {
    rmSync(copy, { recursive: true });
  }
}
