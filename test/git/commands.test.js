import { chmodSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { needsRoot } from "../support/needs.js";
import { directoryOnly } from "../support/sandbox.js";
import { FORK, home, INIT } from "./support.js";

const saved = (context, flags = "", more = "") => {
  const made = home(context, `repo app; cd app; ${more}\n${INIT} ${flags}`);
  made.sh("app", "varve snapshot s");
  return made;
};

describe("a fork", () => {
  test("shares its objects by hard links, and has no remote that is the source", (context) => {
    directoryOnly(context);
    const remotes =
      'git remote add origin https://example.invalid/r; git remote add self "$PWD"; git remote add dot .';
    const { sh } = saved(context, "", remotes);
    expect(sh("app", "varve workspace create --from s --path ../fork")).toContain("Made the repository");
    expect(sh("fork", "find .git/objects -type f -links 1; git config --get-regexp 'remote.*url'")).toBe(
      "remote.origin.url https://example.invalid/r",
    );
  });

  test.for([
    ["the source is gone", "rm -rf .git"],
    ["the source has lost the commit", "rm -rf .git; git init -q; commit other"],
  ])("says that it has no repository where %s", ([, work], context) => {
    const { root, sh, attempt } = saved(context);
    sh("app", work);
    const { status, stderr } = attempt("app", `${FORK} s --to ../fork`);
    expect([status, readdirSync(join(root, "fork"))]).toEqual([0, ["first"]]);
    expect(stderr).toContain("The fork lacks the repository: no available workspace has");
  });

  test("says so where the source's directory has moved", (context) => {
    directoryOnly(context);
    const { sh, attempt } = saved(context);
    sh("", "mv app moved");
    expect(attempt("moved", "varve fork s --to ../fork").stderr).toMatch(
      /the directory of "app" is missing.*varve workspace edit/,
    );
  });

  test("is not what a workspace from another host is called", (context) => {
    const { sh, attempt } = saved(context);
    sh("app", "varve export s --history -o ../image");
    const { stderr } = attempt("", "varve --store other import image --to there");
    expect(stderr).toMatch(/^warning: The workspace lacks the repository: .*git clone/);
    expect(stderr).not.toContain("fork");
  });

  test("says so where git is not installed", (context) => {
    const { root, varve } = saved(context);
    const { status, stderr } = varve("app").with({ PATH: root }).run("fork", "s", "--to", "../fork");
    expect([status, stderr]).toEqual([0, expect.stringContaining("git is not installed")]);
  });

  test("of a repository's subdirectory says what git will find there", (context) => {
    const { sh } = home(context, `repo top; mkdir top/app; cd top/app; commit f; ${INIT}`);
    expect(sh("top/app", "varve snapshot s >&2; varve fork s --to ../../fork 2>&1")).toContain("only a part of");
    expect(sh("top/app", "varve fork --to ../fork 2>&1")).toContain("is inside the repository");
  });

  test("of a snapshot that saved a pointer keeps its own repository through a revert", (context) => {
    const { sh, head, state } = home(
      context,
      `repo main; git -C main worktree add -q ../app; cd app; ${INIT} --with-git`,
    );
    const before = state("main");
    expect(sh("app", `varve snapshot s; ${FORK} s --to ../fork 2>&1; ${FORK} s --to ../idle`)).not.toContain(
      "warning",
    );
    sh("fork", "commit forked");
    const forked = head("fork");
    sh("fork", "varve revert s");
    expect([head("fork"), state("main")]).toEqual([forked, before]);
    sh("", "varve workspace destroy idle --delete-files");
  });

  test("gets nothing of another repository that a pointer names", (context) => {
    const { root, sh } = home(
      context,
      `repo other; mkdir app; cd app; echo "gitdir: $HOME/other/.git" > .git; ${INIT}`,
    );
    expect(sh("app", "varve fork --to ../fork 2>&1")).toContain("cannot be read");
    expect(readdirSync(join(root, "fork"))).toEqual([]);
  });
});

test("no program that a repository or a GIT_ variable names is run", (context) => {
  const { root, sh } = saved(context);
  sh(
    "app",
    `commit later; printf '#!/bin/sh\\ntouch "$HOME/ran"\\n' > ../mark; chmod +x ../mark
    for hook in reference-transaction post-index-change post-checkout; do cp ../mark .git/hooks/$hook; done
    for key in core.fsmonitor filter.x.clean filter.x.smudge core.pager; do git config $key "$HOME/mark"; done
    echo '* filter=x' > .git/info/attributes
    export GIT_INDEX_FILE="$HOME/ran" GIT_TRACE="$HOME/ran"
    ${FORK} s --to ../fork; varve revert s --git`,
  );
  sh("fork", "git status");
  expect(existsSync(join(root, "ran"))).toBe(false);
});

test("what root makes in a user's repository and in its fork is the user's", (context) => {
  needsRoot(context);
  const { root, sh } = home(context, `repo app; chown -R 65534:65534 app; cd app; ${INIT}`);
  chmodSync(root, 0o755);
  sh(
    "app",
    "varve snapshot s; git -c safe.directory='*' commit -q --allow-empty -m later; chown -R 65534:65534 .git",
  );
  expect(sh("app", `${FORK} s --to ../fork; varve revert s --git`)).toMatch(/Made the repository.*Moved HEAD/s);
  expect(sh("", "find app/.git fork/.git ! -uid 65534")).toBe("");
});

describe("revert --git", () => {
  test("brings back a deleted branch, and ends a merge that has stopped", (context) => {
    const { sh, head } = saved(context);
    const then = head("app");
    sh("app", "git checkout -qb a; commit f; git checkout -qb b main; echo b > f; git add f; git commit -qm b");
    sh("app", "git branch -D main; git merge a || true; varve revert s --git");
    expect([head("app"), sh("app", "git status -s; ls .git | grep MERGE_HEAD || true")]).toEqual([then, ""]);
  });

  test("leaves a branch that another worktree has checked out, and fails", (context) => {
    const { sh, varve, head } = saved(context);
    sh("app", "commit later; git checkout -qb other; git worktree add -q ../linked main");
    const before = [head("app"), head("linked")];
    expect(varve("app").fails(1, "revert", "s", "--git")).toMatch(/files are reverted.*checked out at/);
    expect([head("app"), head("linked")]).toEqual(before);
  });

  test("takes no paths, and a revert of some paths says nothing of HEAD", (context) => {
    const { sh, varve } = saved(context);
    sh("app", "commit later");
    varve("app").fails(2, "revert", "s", "--git", "--", "later");
    expect(varve("app").run("revert", "s", "--", "later").stderr).toBe("");
  });
});

test("--agent-excludes leaves out .git, but not beside --with-git", (context) => {
  const { varve } = home(context, "mkdir a b");
  expect(varve("a").json("init", "--agent-excludes").exclude).toEqual([".git", "node_modules", ".env*"]);
  expect(varve("b").json("init", "--agent-excludes", "--with-git").exclude).toEqual(["node_modules", ".env*"]);
});

test.for(["cd inner; commit later", "repo new/deep"])(
  "with only the top .git excluded, no revert follows %s",
  (work, context) => {
    const { sh, varve } = saved(context, "--with-git -x /.git", "repo inner");
    sh("app", work);
    const commits = () => sh("app", "find . -path '*/.git/objects/*' -type f | sort");
    const before = commits();
    for (const line of ["revert s", "cleanup --to active"])
      expect(varve("app").fails(1, ...line.split(" "))).toContain("varve workspace edit -x .git");
    sh("app", "varve workspace edit -x .git; varve revert s");
    expect(commits()).toBe(before);
  },
);

test("a bare repository is saved and forked, and a revert that rewinds it says so", (context) => {
  const { sh } = saved(context, "", "git clone -q --bare . hub.git");
  sh("app", `commit later; git push -q ./hub.git main; ${FORK} s --to ../fork`);
  expect(sh("fork/hub.git", "git log --format=%s")).toBe("first");
  expect(sh("app", "varve revert s 2>&1")).toContain("The bare repository hub.git");
  expect(sh("app", "varve undo >&2; git -C hub.git log -1 --format=%s")).toBe("later");
});

describe("a benchmark leaves no trace of a run", () => {
  const RUN =
    "commit answer; git tag t; git checkout -qb b; echo 2 > answer; git stash -q; echo lost | git hash-object -w --stdin";
  const objects = "git cat-file --batch-all-objects --batch-check";

  test("by a revert, where .git is saved", (context) => {
    const { sh, state } = saved(context, "--with-git");
    const before = [state("app"), sh("app", objects)];
    expect(sh("app", `${RUN}; varve revert s --no-undo --yes 2>&1`)).not.toContain("warning");
    expect([state("app"), sh("app", objects)]).toEqual(before);
  });

  test("by a new fork for each", (context) => {
    const { sh, state } = saved(context);
    sh("app", `${FORK} s --to ../run`);
    const before = [state("run"), sh("run", objects)];
    sh("run", RUN);
    sh("app", `varve workspace destroy run --delete-files --discard --yes; ${FORK} s --to ../run`);
    expect([state("run"), sh("run", objects)]).toEqual(before);
  });
});

describe("cleanup", () => {
  test("empties a workspace only with --empty", (context) => {
    const { root, sh, varve } = home(context, `mkdir app; touch app/f; cd app; ${INIT}`);
    for (const flags of [[], ["--yes"], ["--to", "active"]])
      expect(varve("app").fails(2, "cleanup", ...flags)).toContain("--empty");
    expect(sh("app", "varve cleanup --dry-run")).toContain("D f\nWould revert to the empty state");
    expect(readdirSync(join(root, "app"))).toEqual(["f"]);
    sh("app", "varve cleanup --empty");
    expect(readdirSync(join(root, "app"))).toEqual([]);
  });

  test("changes nothing in a dry run, and moves HEAD with --git", (context) => {
    const { sh, varve, head } = saved(context);
    const then = head("app");
    sh("app", "varve default s; commit later; varve snapshot t");
    const seen = () => [head("app"), sh("app", "ls; varve tree; varve undo --list")];
    const before = seen();
    expect(varve("app").json("cleanup", "-n", "--git", "--delete-snapshots")).toMatchObject({
      dryRun: true,
      removed: [],
    });
    expect(seen()).toEqual(before);
    sh("app", "varve cleanup --git");
    expect(head("app")).toEqual(then);
  });
});
