import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FORK, home, INIT, KINDS } from "./support.js";

describe.for(Object.entries(KINDS))("a %s", ([, [setup, path]]) => {
  const [source, fork, second] = ["app", "fork", "second"].map((name) => join(name, path));

  test("is recorded, and a fork of the snapshot gets its own at that commit", (context) => {
    const { sh, varve, head, state } = home(context, setup);
    const [then, status] = [head(source), sh(source, "git status -s")];
    sh("app", INIT);
    expect(varve("app").json("snapshot", "s").repositories).toContainEqual({ path, ...then });
    sh(source, "commit later");
    const before = state(source);

    sh("app", `${FORK} s --to ../fork`);
    expect([head(fork), sh(fork, "git status -s")]).toEqual([then, status]);
    expect(sh("fork", "[ ! -e .git ] || git status -s")).toBe(status);
    expect(sh("fork", "varve status")).toMatch(/no unsaved|nothing|clean/i);
    sh(fork, "commit forked; git push -q 2>/dev/null || true");
    expect(state(source)).toBe(before);
    expect(varve("").fails(1, "workspace", "destroy", "fork", "--delete-files")).toContain("--discard");

    sh("fork", `varve snapshot t; ${FORK} t --to ../second`);
    expect(head(second)).toEqual(head(fork));
    sh(source, `git fetch -q "$HOME/${fork}" HEAD; git cat-file -e ${head(fork).commit}`);
    sh("", "rm -rf up lib; varve workspace destroy fork --delete-files --discard");
    sh(second, "git fsck --no-dangling; git status");
    sh("", "varve workspace destroy second --delete-files");
  });

  test("is not reached by a commit in a live fork, which then needs --discard", (context) => {
    const { sh, varve, head, state } = home(context, setup);
    sh(source, "echo 1 > staged; git add staged");
    sh("app", `${INIT}; varve snapshot`);
    const before = state(source);
    sh("app", "varve fork --to ../fork; varve fork --to ../second");
    expect([head(fork), sh(fork, "git status -s")]).toEqual([head(source), sh(source, "git status -s")]);
    sh(fork, "git commit -qm forked; git worktree repair; git gc -q");
    expect(state(source)).toBe(before);
    expect(varve("").fails(1, "workspace", "destroy", "fork", "--delete-files")).toMatch(
      /commits in.*\n.*--discard/,
    );
    sh(second, "git status");
    sh("", "varve workspace destroy second --delete-files");
  });

  test("loses no commit to a revert, and goes back and forth with --git", (context) => {
    const { sh, varve, head } = home(context, setup);
    sh("app", `${INIT}; varve snapshot s`);
    const [then, status] = [head(source), sh(source, "git status -s")];
    sh(source, "commit later");
    const later = head(source);
    expect(varve("app").run("revert", "s").stderr).toMatch(/HEAD of the repository.*--git/);
    sh("app", "varve cleanup --empty; varve undo");
    expect([head(source), sh(source, "git status -s")]).toEqual([later, status]);

    expect(sh("app", "varve revert s --git --dry-run")).toContain("Would move HEAD");
    expect(head(source)).toEqual(later);
    expect(sh("app", "varve revert s --git")).toContain("Moved HEAD");
    expect([head(source), sh(source, "git status -s")]).toEqual([then, status]);
    sh(source, `git gc -q --prune=now; git cat-file -e ${later.commit}`);
    sh("app", "varve undo --git");
    expect([head(source), sh(source, "git status -s")]).toEqual([later, status]);
  });
});
