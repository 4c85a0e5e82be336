// Snapshots a copy of this project's node_modules beside a busy database, breaks it, reverts it, and forks it three ways.
// Then it applies the best fork.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openStore } from "varve";
import { audit, startBank } from "./bank.js";

const BANK = "bank.db";
const inProject = (path) => fs.realpathSync(fileURLToPath(new URL(`../../${path}`, import.meta.url)));
const megabytes = (bytes) => `${(bytes / 1e6).toFixed(1)} MB`;

/** Runs a step, and prints its time and what `describe` says of its result. */
async function step(title, work, describe) {
  const started = performance.now();
  const result = await work();
  const time = `${Math.round(performance.now() - started)} ms`;
  console.log(`${title.padEnd(20)}${time.padStart(9)}   ${describe(result)}`);
  return result;
}

/** A hash of every name, mode and byte below a directory, made without varve in order to check it. */
function fingerprint(directory) {
  const hash = createHash("sha256");
  for (const name of fs.readdirSync(directory).sort()) {
    if (name.startsWith(BANK)) continue;
    const path = join(directory, name);
    const stat = fs.lstatSync(path);
    hash.update(`${name}\0${stat.mode}\0`);
    if (stat.isDirectory()) hash.update(fingerprint(path));
    else hash.update(stat.isSymbolicLink() ? fs.readlinkSync(path) : fs.readFileSync(path));
  }
  return hash.digest("hex");
}

/** What a careless agent might do. Any program can work in a workspace: it is a plain directory. */
function breakThings(path) {
  fs.rmSync(join(path, "vitest"), { recursive: true });
  fs.renameSync(join(path, "commander"), join(path, "commander.old"));
  fs.writeFileSync(join(path, "diff", "package.json"), "{ broken");
  fs.chmodSync(join(path, "mrmime", "package.json"), 0o400);
}

async function countChanges(workspace) {
  const counts = { added: 0, modified: 0, deleted: 0 };
  for await (const { kind } of workspace.changes()) counts[kind]++;
  return counts;
}

async function demonstrate(store, root) {
  const path = join(root, "main");
  fs.cpSync(inProject("node_modules"), path, { recursive: true, verbatimSymlinks: true });
  const original = fingerprint(path);
  const checked = (directory) => {
    if (fingerprint(directory) !== original) throw new Error(`${directory} differs from the original.`);
    return "every byte as in the original";
  };
  console.log(
    `Working on a copy of node_modules in ${root},\nwhere another process is writing a SQLite database.\n`,
  );
  const stopBank = await startBank(join(path, BANK));

  const main = await store.workspaces.create({ name: "main", path });
  const base = await step(
    "snapshot",
    () => main.snapshot({ name: "after-setup" }),
    ({ stats, storedBytes }) =>
      `${stats.files} files, ${megabytes(stats.bytes)}, stored in ${megabytes(storedBytes)}`,
  );

  breakThings(main.path);
  await step(
    "status, once broken",
    () => countChanges(main),
    ({ added, modified, deleted }) => `${added} added, ${modified} modified, ${deleted} deleted`,
  );
  await step(
    "revert, too early",
    () =>
      main.revert(base.id).then(
        () => Promise.reject(new Error("An open database was replaced.")),
        ({ code, details }) => ({ code, ...details }),
      ),
    ({ code, paths, processes }) => `${code}: pid ${processes[0].pid} has ${paths[0]} open`,
  );
  await stopBank();
  await step(
    "revert",
    () => main.revert(base.id),
    () => checked(main.path),
  );

  for (const name of ["try-1", "try-2", "try-3"]) {
    const fork = await step(
      `fork ${name}`,
      () => store.workspaces.create({ name, from: base.id, path: join(root, name) }),
      (workspace) => `${checked(workspace.path)}; ${audit(join(workspace.path, BANK))}`,
    );
    fs.appendFileSync(join(fork.path, "commander", "index.js"), `// ${name}\n`);
    await step(
      "  edit, snapshot",
      () => fork.snapshot({ name }),
      ({ stats, storedBytes }) => `${stats.modified} modified, stored in ${storedBytes} bytes`,
    );
  }
  console.log(`\nAfter the edits in its forks, main has ${checked(main.path)}.\n\n$ varve tree`);
  execFileSync(process.execPath, [inProject("dist/cli.cjs"), "--store", store.path, "tree"], {
    cwd: main.path,
    stdio: "inherit",
  });

  console.log("\nSay that try-2 wins, and that main has meanwhile edited the same file.\n");
  const file = join(main.path, "commander", "index.js");
  const edited = `// main\n${fs.readFileSync(file, "utf8")}`;
  fs.writeFileSync(file, edited);
  await step(
    "apply try-2",
    () => main.apply("try-2"),
    ({ changes }) => {
      if (fs.readFileSync(file, "utf8") !== `${edited}// try-2\n`) throw new Error(`${file} lacks an edit.`);
      return `${changes.length} paths changed; commander/index.js has both edits`;
    },
  );
}

const root = fs.mkdtempSync(join(tmpdir(), "varve-demo-"));
try {
  const store = await openStore(join(root, "store"));
  await demonstrate(store, root).finally(() => store.close());
} finally {
  fs.rmSync(root, { recursive: true, force: true });
}
