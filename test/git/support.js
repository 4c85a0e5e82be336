/** Real repositories of every kind, and a user's shell to work in them. */
import { join } from "node:path";
import { expect } from "vitest";
import { commandLine } from "../cli/run.js";
import { needsPrograms } from "../support/needs.js";
import { DRIVER, scratch, write } from "../support/sandbox.js";

const GITCONFIG = `
[user]
  name = Test
  email = test@example.com
[init]
  defaultBranch = main
[protocol "file"]
  allow = always
`;

/** `commit NAME` commits a new file; `repo DIR [FLAGS]` makes a repository with one commit. */
const FUNCTIONS = `set -e
  commit() { echo "$1" > "$1"; git add "$1"; git commit -qm "$1"; }
  repo() { git init -q "$@"; (cd "$1"; commit first); }
`;

export const INIT = `varve init --driver ${DRIVER}`;
export const FORK = `varve fork --driver ${DRIVER}`;

/** For each kind, the script that makes the directory `app`, and where in it the repository is. */
export const KINDS = {
  "top repository": ["repo app", ""],
  "nested repository": ["repo app; repo app/lib/inner; echo lib > app/.git/info/exclude", "lib/inner"],
  submodule: ["repo lib; repo app; cd app; git submodule -q add ../lib sub; git commit -qm sub", "sub"],
  "linked worktree": ["repo main; git -C main worktree add -q ../app -b topic", ""],
  "linked worktree in the tree": ["repo app/main; git -C app/main worktree add -q ../topic", "topic"],
  "worktree of a bare repository in the tree": [
    "repo up; git clone -q --bare up app/.bare; git -C app/.bare worktree add -q ../work main",
    "work",
  ],
  "submodule that is the workspace": ["repo lib; repo .; git submodule -q add ./lib app; git commit -qm sub", ""],
  "separate git directory": ['repo app --separate-git-dir "$PWD/elsewhere"', ""],
  "detached HEAD": ["repo app; git -C app checkout -q --detach", ""],
  "unborn branch": ["git init -q app; echo text > app/untracked", ""],
  "repository with packed refs": ["repo app; cd app; git checkout -qb é/x; git tag -am v1 v1; git gc -q", ""],
  "SHA-256 repository": ["repo app --object-format=sha256", ""],
  "shallow clone": ['repo up; (cd up; commit second); git clone -q --depth 1 "file://$PWD/up" app', ""],
  "clone that borrows its objects": ["repo up; git clone -q --shared up app", ""],
  "sparse checkout": ["repo app; cd app; mkdir a b; commit a/f; commit b/f; git sparse-checkout set a", ""],
};

/** A home directory in which `setup` has run. `sh` runs a script in one of its directories, and returns the output. */
export function home(context, setup) {
  needsPrograms(context, "git");
  const root = scratch();
  write(root, { ".gitconfig": GITCONFIG });
  const varve = (directory) => commandLine(root, join(root, directory));
  const attempt = (directory, script) => varve(directory).shell(`${FUNCTIONS}${script}`);
  const sh = (directory, script) => {
    const { status, stdout, stderr } = attempt(directory, script);
    expect(status, `${script}\n${stdout}${stderr}`).toBe(0);
    return stdout.trim();
  };
  const head = (directory) => ({
    commit: sh(directory, "git rev-parse -q --verify HEAD || true") || null,
    branch: sh(directory, "git symbolic-ref -q --short HEAD || true") || null,
  });
  /** All that git knows of a repository. */
  const state = (directory) =>
    sh(directory, "git for-each-ref; git status -sb; git worktree list; git reflog --all; git stash list");
  sh("", setup);
  return { root, sh, attempt, varve, head, state };
}
