/** The library runs no git, so its forks go without whatever would lead to the source. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { open, summary } from "../support/sandbox.js";
import { home, KINDS } from "./support.js";

async function workspace(context, setup, settings) {
  const made = home(context, setup);
  const store = await open(join(made.root, "store"));
  return { ...made, store, ws: await store.workspaces.create({ path: join(made.root, "app"), ...settings }) };
}

const POINTERS = [
  ...["linked worktree", "submodule that is the workspace", "separate git directory"].map((kind) => [
    kind,
    ...KINDS[kind],
  ]),
  ["linked worktree further down", "repo main; git -C main worktree add -q ../app/a/b -b topic", "a/b"],
  ["symlink", 'repo main; mkdir app; cp main/first app; ln -s "$PWD/main/.git" app/.git', ""],
];

test.for(POINTERS)(
  "the pointer of a %s stays out of every fork, and that is no change",
  async ([, setup, path], context) => {
    const { root, sh, store, ws } = await workspace(context, setup);
    const { id, digest } = await ws.snapshot();
    const expectApart = async (fork) => {
      expect(existsSync(join(fork.path, path, ".git"))).toBe(false);
      expect(await summary(fork.changes())).toEqual([]);
      expect(await fork.unapplied()).toEqual([{ path: join(path, ".git"), area: "files", fields: ["entry"] }]);
    };
    await expectApart(await ws.fork({ path: join(root, "live") }));
    const fork = await store.workspaces.create({ from: id, path: join(root, "fork") });
    await expectApart(fork);
    const again = await fork.snapshot();
    expect(again.digest).toBe(digest);
    await expectApart(await store.workspaces.create({ from: again.id, path: join(root, "second") }));
    await expectApart(await fork.fork({ path: join(root, "third") }));
    await fork.revert(null);
    await fork.revert(id);
    await expectApart(fork);
    await store.workspaces.destroy(fork.id, { deleteFiles: true });

    await ws.revert(null);
    await ws.revert(id);
    sh(join("app", path), "git status");
  },
);

test("a live fork leaves out a pointer in an excluded directory too", async (context) => {
  const setup = "repo main; git -C main worktree add -q ../app/trees/a";
  const { ws } = await workspace(context, setup, { exclude: ["trees"] });
  const fork = await ws.fork();
  expect(["first", ".git"].map((name) => existsSync(join(fork.path, "trees/a", name)))).toEqual([true, false]);
});

test.for([
  [
    "linked worktrees",
    "git worktree add -q ../linked",
    "git worktree repair; git worktree remove -f ../linked || true",
  ],
  [
    "core.worktree",
    'mkdir ../linked; git config core.worktree "$HOME/linked"',
    "commit forked; git reset -q --hard",
  ],
  [
    "core.worktree, in the config of thousands of branches",
    `mkdir ../linked; git config core.worktree "$HOME/linked"; seq -f '[branch "b%g"] remote = origin' 9000 >> .git/config`,
    "commit forked; git reset -q --hard",
  ],
])("git in a fork does not reach the source's %s", async ([, setup, work], context) => {
  const { root, sh, store, ws } = await workspace(context, `repo app; cd app; ${setup}`);
  const seen = () => sh("", "ls -A linked; cat linked/.git 2>&1 || true");
  const before = seen();
  await ws.fork({ path: join(root, "live") });
  await store.workspaces.create({ from: (await ws.snapshot()).id, path: join(root, "fork") });
  for (const fork of ["live", "fork"]) sh(fork, work);
  expect(seen()).toBe(before);
});

test("a pointer that leads nowhere on the host, as at a sandbox's own path, stays", async (context) => {
  const { ws } = await workspace(context, 'mkdir -p app/sub; echo "gitdir: $HOME/in-sandbox/x" > app/sub/.git');
  expect(existsSync(join((await ws.fork()).path, "sub/.git"))).toBe(true);
});
