// Installs the package and its dependencies as a user would, with no install script, and snapshots, reverts and forks
// with it, all on the Node.js that runs this. Without a tarball, it packs the last build.
// Usage: node scripts/try-install.js [TARBALL]
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { pack } from "./pack.js";

const root = fs.mkdtempSync(join(tmpdir(), "varve-install-"));
process.on("exit", () => fs.rmSync(root, { recursive: true }));
const at = (path) => join(root, path);
// npm picks versions for the Node.js that it runs on, which is the first on the PATH.
const env = { ...process.env, PATH: dirname(process.execPath) + delimiter + process.env.PATH };
const run = (program, ...args) =>
  execFileSync(program, args, { cwd: at("project"), env, stdio: ["ignore", "ignore", "inherit"] });

fs.mkdirSync(at("project"));
const tarball = process.argv[2] ? resolve(process.argv[2]) : pack(root);
run("npm", "install", "--prefix", root, "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund", tarball);

const sqlite = at("node_modules/better-sqlite3");
const { version } = JSON.parse(fs.readFileSync(join(sqlite, "package.json"), "utf8"));
if (process.versions.node.startsWith("20.")) {
  assert.match(version, /^12\./);
  // Its script would compile for minutes what this clone has already.
  fs.rmSync(sqlite, { recursive: true });
  fs.symlinkSync(fileURLToPath(new URL("../node_modules/better-sqlite3", import.meta.url)), sqlite);
}

const varve = (...args) => run(at("node_modules/.bin/varve"), "--store", at("store"), ...args);
const content = Buffer.concat([randomBytes(4 << 20), Buffer.alloc(4 << 20, "a line that repeats\n")]);
fs.writeFileSync(at("project/file"), content);
varve("init", ".");
varve("snapshot", "first");
fs.writeFileSync(at("project/file"), "changed");
varve("revert", "first");
varve("fork", "first", "--to", at("by-command"));
fs.writeFileSync(
  at("main.mjs"),
  `import { openStore } from "varve";
  const store = await openStore("../store");
  await store.workspaces.create({ from: "first", path: "../by-library" });
  process.exitCode = (await store.verify()).ok ? 0 : 1;
  await store.close();`,
);
run(process.execPath, at("main.mjs"));
for (const copy of ["project", "by-command", "by-library"]) {
  assert(fs.readFileSync(at(`${copy}/file`)).equals(content), `${copy}/file differs`);
}
console.log(`The installed package works on Node.js ${process.versions.node}, with better-sqlite3 ${version}.`);
