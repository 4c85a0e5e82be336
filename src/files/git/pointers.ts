/**
 * Finds the pointer files through which git, run in a copy, would reach the original's repository or working tree.
 */
import { realpathSync, writeFileSync } from "node:fs";
import { posix } from "node:path";
import { using } from "../../platform/files.js";
import { attempt } from "../set-metadata.js";
import type { GitFiles } from "./files.js";
import { CONFIG_FILES, ownerOf, pathIn, pointerIn, WORKTREE_LINE, worktreeIn } from "./layout.js";
import { MAX_REPOSITORIES } from "./names.js";

/** What `git-new-workdir` and Android's `repo` share between repositories by symlinks. */
const SHARED = ["HEAD", "config", "index", "logs", "logs/refs", "objects", "packed-refs", "refs"];
const MAX_MODULE_DEPTH = 16;

export interface Pointer {
  path: string;
  /** For a config file, only the `core.worktree` setting is removed. */
  isConfig?: true;
}

/** Resolves a pointer as git would. This follows symlinks, but reads no file. */
function destination(from: string, target: string): string | undefined {
  try {
    return realpathSync.native(
      Buffer.from(target.startsWith("/") ? target : `${from}/${target}`, "latin1"),
      "latin1",
    );
  } catch {
    // An absolute path that does not exist on the host may be the path at which a sandbox sees its files.
    return target.startsWith("/") ? undefined : posix.resolve(from, target);
  }
}

function outside(files: GitFiles, from: string, target: string | undefined): string | undefined {
  const reached = target === undefined ? undefined : destination(from, target);
  return reached !== undefined && files.relative(reached) === undefined ? reached : undefined;
}

/** The git directories of submodules, whose names may have slashes. */
function* modulesIn(files: GitFiles, directory: string, depth: number): Generator<string> {
  for (const name of depth < MAX_MODULE_DEPTH ? files.names(directory, MAX_REPOSITORIES) : []) {
    const path = `${directory}/${name}`;
    if (!files.stat(`${path}/HEAD`)) yield* modulesIn(files, path, depth + 1);
    else yield* [path, ...modulesIn(files, `${path}/modules`, depth + 1)];
  }
}

function* pointersOfOne(files: GitFiles, git: string): Generator<Pointer> {
  if (outside(files, git, pathIn(files, `${git}/commondir`))) yield { path: `${git}/commondir` };
  for (const path of SHARED.map((name) => `${git}/${name}`))
    if (outside(files, posix.dirname(path), files.readLink(path))) yield { path };
  for (const path of CONFIG_FILES.map((name) => `${git}/${name}`))
    if (outside(files, git, worktreeIn(files, path))) yield { path, isConfig: true };
  for (const name of files.names(`${git}/worktrees`, MAX_REPOSITORIES)) {
    const linked = `${git}/worktrees/${name}`;
    const dotGit = outside(files, linked, pathIn(files, `${linked}/gitdir`));
    const back = dotGit && pointerIn(files, dotGit);
    const isOurs = dotGit && back && posix.resolve(dotGit, "..", back) === linked;
    // Without this file git forgets the worktree, and eventually prunes its other files.
    if (dotGit && !isOurs) yield { path: `${linked}/gitdir` };
    if (outside(files, linked, pathIn(files, `${linked}/commondir`))) yield { path: `${linked}/commondir` };
  }
}

export function* pointersOfGitDirectory(files: GitFiles, git: string): Generator<Pointer> {
  for (const each of [git, ...modulesIn(files, `${git}/modules`, 0)]) yield* pointersOfOne(files, each);
}

export function* pointersOfWorktree(files: GitFiles, worktree: string): Generator<Pointer> {
  const path = `${worktree}/.git`;
  const target = pointerIn(files, path);
  const git = outside(files, worktree, target);
  if (git === undefined) yield* pointersOfGitDirectory(files, destination(worktree, target ?? path) ?? path);
  else if (ownerOf(files, git) !== worktree) yield { path };
}

/** Keeps the parent directory's mode and mtime, so that the directory does not appear changed. */
export function removePointer(files: GitFiles, { path, isConfig }: Pointer): void {
  const config = isConfig && files.text(path)?.replace(new RegExp(WORKTREE_LINE, "gim"), "");
  files.inParent(path, (parent, name) => {
    const [before, old] = [parent.stat(), parent.statOf(name)];
    if (!old) return;
    const isReadOnly = !(before.mode & 0o200);
    if (isReadOnly) parent.chmod(before.mode | 0o200);
    parent.remove(name, false);
    if (config !== undefined) {
      using(parent.createFile(name, old.mode), (file) => {
        writeFileSync(file.descriptor, config, "latin1");
        attempt(() => file.chown(old.uid, old.gid));
      });
    }
    if (isReadOnly) parent.chmod(before.mode);
    attempt(() => parent.setMtime(before.mtime, before.mtimeNs));
  });
}
