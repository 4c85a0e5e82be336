/** Puts HEAD, its branch and the index where a snapshot has them. The files stay, and so do the commits, in the reflog. */
import { existsSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { shown } from "../../display/text.js";
import type { Repository } from "../../index.js";
import { type Git, gitFor, readTree, succeeds } from "./run.js";

const MESSAGE = ["-m", "varve revert"];

/** What shows that a command has stopped halfway. Left so, the next commit would go on with it. */
const UNFINISHED = {
  "rebase-merge": "rebase",
  "rebase-apply/applying": "am",
  "rebase-apply": "rebase",
  MERGE_HEAD: "merge",
  CHERRY_PICK_HEAD: "cherry-pick",
  REVERT_HEAD: "revert",
  sequencer: "cherry-pick",
};

async function moveRefs(git: Git, { commit, branch }: Repository, tip: string | undefined): Promise<void> {
  const detach = (at: string): Promise<unknown> => git(["update-ref", ...MESSAGE, "--no-deref", "HEAD", at]);
  if (branch === null) return void (await detach(commit as string));
  const ref = `refs/heads/${branch}`;
  if (commit !== null) await git(["update-ref", ...MESSAGE, "--no-deref", ref, commit]);
  else if (tip) {
    // A branch's reflog goes with it, so HEAD's must have its commits.
    await detach(tip);
    await git(["update-ref", "--no-deref", "-d", ref]);
  }
  await git(["symbolic-ref", ...MESSAGE, "HEAD", ref]);
}

export async function moveHead(
  worktree: string,
  gitDirectory: string,
  [now, wanted]: [Repository, Repository],
  signal: AbortSignal,
): Promise<void> {
  const { uid, gid } = await lstat(gitDirectory);
  // Root would leave files that the owner cannot change, and write wherever the owner's symlinks lead.
  const owner = process.geteuid?.() === 0 && uid !== 0 ? { uid, gid } : undefined;
  const git = gitFor({ gitDirectory, worktree, signal, owner });
  const { commit, branch } = wanted;
  await git(["rev-parse", "--git-dir"]);
  if (commit !== null && !(await succeeds(git(["cat-file", "-e", `${commit}^{commit}`]))))
    throw new Error("it does not have that commit");
  const format = "--format=%(refname)%00%(objectname)%00%(worktreepath)";
  const listed = branch === null ? "" : String(await git(["for-each-ref", format, `refs/heads/${branch}`]));
  const rows = listed.split("\n").map((line) => line.split("\0"));
  const [, tip, checkedOutAt] = rows.find(([ref]) => ref === `refs/heads/${branch}`) ?? [];
  if (checkedOutAt && now.branch !== branch)
    throw new Error(`that branch is checked out at ${shown(checkedOutAt)}`);

  await readTree(git, commit);
  for (const [marker, command] of Object.entries(UNFINISHED))
    if (existsSync(join(gitDirectory, marker))) await git([command, "--quit"]);
  if (now.commit !== commit || now.branch !== branch) await moveRefs(git, wanted, tip);
}
