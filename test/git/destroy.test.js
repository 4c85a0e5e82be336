import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, chownSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readDisk } from "../support/disk.js";
import { needs, needsRoot } from "../support/needs.js";
import { directoryOnly, open, refusal, sandbox, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";
import { home } from "./support.js";

const SETUP = `repo app; cd app; git init -q --bare ../up; git remote add origin ../up
  mkdir data; echo 1 > data/old; echo 1 > .env; head -c 2000 /dev/zero > large`;
const SETTINGS = { exclude: [".git", ".env", "data", "node_modules", "dist", "*.o", "cache"], maxFileSize: 1000 };

/** What is done in a fork, and the path that destroy then refuses to lose. */
const WORK = [
  ["true"],
  ["touch .git/index; git status; git log; git gc -q; git checkout -qb other; git tag v1"],
  ["git commit -q --allow-empty -m new; git push -q origin HEAD"],
  ["mkdir -p node_modules/a dist cache; touch node_modules/a/b dist/c d.o cache/CACHEDIR.TAG cache/e"],
  ["rm .env data/old"],
  ["git commit -q --allow-empty -m new", ".git"],
  ["git commit -q --allow-empty -m new; git reset -q HEAD~; git gc -q", ".git"],
  ["git update-ref refs/other/x $(git commit-tree -m new HEAD^{tree}); git pack-refs --all", ".git"],
  ["echo 2 > data/new; git stash -qu -- data/new", ".git"],
  ["repo node_modules/patched; cd node_modules/patched; commit patch", "node_modules/patched/.git"],
  ["echo 2 > .env", ".env"],
  ["mkdir data/a; touch -d 2001-01-01 data/a/new", "data/a/new"],
  ["echo 2 >> large", "large"],
];

test.for(WORK)("in a live fork, after %s", async ([work, path], context) => {
  const { root, sh } = home(context, SETUP);
  const store = await open(join(root, "store"));
  const ws = await store.workspaces.create({ path: join(root, "app"), ...SETTINGS });
  await ws.snapshot();
  const fork = await ws.fork({ path: join(root, "fork") });
  sh("fork", work);
  const destroy = () => store.workspaces.destroy(fork.id, { deleteFiles: true });
  if (path) {
    const before = [await fork.info(), readDisk(fork.path)];
    expect((await refusal(destroy(), "UNSAVED_CHANGES")).details).toMatchObject({ path, excluded: true });
    expect([await fork.info(), readDisk(fork.path)]).toEqual(before);
    await store.workspaces.destroy(fork.id, { deleteFiles: true, discard: true });
  } else await destroy();
  expect(existsSync(fork.path)).toBe(false);
});

test.for([".git/HEAD", ".env"])(
  "in a workspace that is no fork, %s is the only copy until it is marked",
  async (path) => {
    const { store, ws } = await sandbox({ file: "", [path]: "" }, SETTINGS);
    await ws.snapshot();
    await refusal(store.workspaces.destroy("main", { deleteFiles: true }), "UNSAVED_CHANGES");
    await ws.markCopied();
    await store.workspaces.destroy("main", { deleteFiles: true });
  },
);

test("where .git is saved, git status is no unsaved change, and a commit is", async (context) => {
  const { root, sh } = home(context, "repo app");
  const store = await open(join(root, "store"));
  const { id } = await (await store.workspaces.create({ path: join(root, "app") })).snapshot();
  for (const name of ["a", "b"]) await store.workspaces.create({ from: id, name, path: join(root, name) });
  sh("", "git -C a status; git -C b commit -q --allow-empty -m new");
  await store.workspaces.destroy("a", { deleteFiles: true });
  await refusal(store.workspaces.destroy("b", { deleteFiles: true }), "UNSAVED_CHANGES");
});

async function expectWhole({ store, ws }, as = (call) => call()) {
  const before = readDisk(ws.path);
  await as(() => refusal(store.workspaces.destroy("main", { deleteFiles: true, discard: true }), "IO"));
  expect([(await store.workspaces.list()).length, readDisk(ws.path)]).toEqual([1, before]);
}

test.for(["main/b", "."])(
  "a user's destroy that root's directory %s would stop deletes nothing",
  async (path, context) => {
    needsRoot(context);
    directoryOnly(context);
    const made = await userSandbox({ "a/f": "", "b/f": "", "c/f": "" });
    chownSync(join(made.root, path), 0, 0);
    chmodSync(join(made.root, path), 0o755);
    await expectWhole(made, asUser);
  },
);

test("nor does one that an immutable file would stop", async (context) => {
  directoryOnly(context);
  const made = await sandbox({ "a/f": "", "b/f": "", "c/f": "" });
  const file = join(made.ws.path, "b/f");
  needs(context, spawnSync("chattr", ["+i", file]).status === 0, "the right to make a file immutable");
  onTestFinished(() => execFileSync("chattr", ["-R", "-f", "-i", made.root]));
  await expectWhole(made);
});

test("a user's own read-only directories stop nothing", async (context) => {
  directoryOnly(context);
  const { store, ws } = await userSandbox();
  await asUser(async () => {
    write(ws.path, { "a/f": "", "b/f": "" });
    for (const [path, mode] of Object.entries({ a: 0, b: 0o500, "": 0o500 })) chmodSync(join(ws.path, path), mode);
    await store.workspaces.destroy("main", { deleteFiles: true, discard: true });
  });
  expect(existsSync(ws.path)).toBe(false);
});
