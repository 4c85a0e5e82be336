/**
 * Resets HEAD, its branch and the index to what a snapshot recorded. Files are not touched, and later commits stay
 * in the reflog.
 */
import { existsSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { shown } from "../../display/text.js";
import type { Repository } from "../../index.js";
import { type Git, gitFor, readTree, succeeds } from "./run.js";

const MESSAGE = ["-m", "varve revert"];

/**
 * Maps each marker of an unfinished git operation to its command. If a marker stayed, the next commit would
 * continue that operation.
 */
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
    // Deleting a branch deletes its reflog, so record its tip in HEAD's reflog first.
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
  // Run as the owner. As root, git would create files that the owner cannot change, and follow the owner's
  // symlinks.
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
