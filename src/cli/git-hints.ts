/**
 * Hints for git commands that varve lacks. Commander suggests by spelling, and would offer "remote" for "restore".
 */

const REVERT =
  '"varve revert REF" restores the files, and "varve revert @ -- PATH" drops the unsaved changes to a path.';
const APPLY = '"varve apply REF" merges what a snapshot changed into the files.';
const SNAPSHOT = '"varve snapshot NAME" saves all the files. Nothing has to be added first.';
const FORK =
  '"varve fork REF --to DIR" makes an independent copy, and "varve workspace list" lists the existing ones.';

export const GIT_COMMAND_HINTS: ReadonlyMap<string | undefined, string> = new Map(
  Object.entries({
    add: SNAPSHOT,
    archive: '"varve export REF -o FILE" writes a tar, a zip or an image.',
    blame: '"varve log -- PATH" lists the snapshots that changed a path.',
    branch: FORK,
    checkout: REVERT,
    "cherry-pick": APPLY,
    clean: '"varve revert @" drops the unsaved changes, new files included.',
    clone: FORK,
    commit: SNAPSHOT,
    config: '"varve workspace edit" changes the settings.',
    fetch: '"varve pull URL TAG" gets a snapshot from a remote, and changes no files.',
    "format-patch": '"varve diff A B --patch" prints a patch.',
    fsck: '"varve verify" checks the store for damage.',
    "ls-files": '"varve ls -R REF" lists the files of a snapshot.',
    "ls-tree": '"varve ls REF" lists a directory of a snapshot.',
    merge: APPLY,
    rebase: APPLY,
    reflog: '"varve undo --list" shows what reverts have replaced, and "varve tree" every snapshot.',
    reset: REVERT,
    restore: REVERT,
    stash: '"varve revert @" sets the unsaved changes aside, and "varve undo" brings them back.',
    switch: REVERT,
    tag: '"varve template set NAME REF" gives a snapshot a lasting name.',
    worktree: FORK,
  }),
);
