/**
 * Creates a git repository under files that already exist. `git clone` would add a remote that pushes to the
 * source, refuse another user's repository, and not hard-link the objects of a shallow one.
 */
import { lstat, mkdir, readdir, rm, writeFile } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import type { Repository } from "../../index.js";
import { within } from "../paths.js";
import { chownTree, copyIfPresent, linkObjects, plainStat } from "./files.js";
import { type Git, gitFor, readTree, succeeds } from "./run.js";

export interface CloneSource {
  gitDirectory: string;
  commonDirectory: string;
  /** The root of the workspace that contains the repository. */
  root: string;
}

/** The settings that `git status`, `git commit` and `git fetch` depend on. None of them names a program. */
const INHERITED =
  /^(user\.(name|email)|core\.(autocrlf|eol|filemode|symlinks|sparsecheckout(cone)?)|submodule\..+\.(url|active)|submodule\.active|remote\..+\.(url|pushurl|fetch|promisor|partialclonefilter))$/;
const MESSAGE = ["-m", "varve fork"];

async function settingsOf(git: Git, { gitDirectory, commonDirectory }: CloneSource): Promise<[string, string][]> {
  const settings: [string, string][] = [];
  for (const file of [join(commonDirectory, "config"), join(gitDirectory, "config.worktree")]) {
    if (!(await plainStat(file))?.isFile()) continue;
    for (const item of String(await git(["config", "--file", file, "--no-includes", "--list", "-z"])).split("\0")) {
      const [key = "", ...value] = item.split("\n");
      settings.push([key, value.length > 0 ? value.join("\n") : "true"]);
    }
  }
  return settings;
}

/** Whether a remote's URL is a path that could point into the source. */
function leadsTo({ root, commonDirectory }: CloneSource, url: string): boolean {
  const path = url.replace(/^file:\/\//, "");
  if (!isAbsolute(path)) return !/^[^/]+:/.test(path);
  const isMainWorktree = within(commonDirectory, join(path, ".git")) === "";
  return isMainWorktree || [root, commonDirectory].some((own) => within(own, path) !== undefined);
}

export async function hasCommit(source: CloneSource, commit: string | null, signal: AbortSignal): Promise<boolean> {
  const git = gitFor({ gitDirectory: source.gitDirectory, signal });
  return commit === null || succeeds(git(["cat-file", "-e", `${commit}^{commit}`]));
}

async function fill(
  git: Git,
  source: CloneSource,
  target: string,
  head: Repository,
  signal: AbortSignal,
): Promise<void> {
  const { gitDirectory, commonDirectory } = source;
  const inSource = gitFor({ gitDirectory, signal });
  const settings = await settingsOf(inSource, source);
  const format = settings.findLast(([key]) => key === "extensions.objectformat")?.[1] ?? "sha1";
  await git(["init", "--quiet", "--template=", `--object-format=${format}`]);
  for (const [key, value] of settings) {
    if (!INHERITED.test(key) || (key.endsWith("url") && key.startsWith("remote.") && leadsTo(source, value)))
      continue;
    await git(["config", key.startsWith("core.") ? "--replace-all" : "--add", "--", key, value]);
  }

  // List the refs before linking the objects, so that no ref points to an object that was not linked.
  const kinds = ["refs/heads", "refs/tags", "refs/remotes"];
  const listed = await inSource(["for-each-ref", "--format=%(symref) %(refname) %(objectname)", ...kinds]);
  for (const path of ["objects", "lfs/objects"])
    await linkObjects(join(commonDirectory, path), join(target, path), signal);
  for (const path of ["shallow", "info/exclude", "info/attributes"])
    await copyIfPresent(commonDirectory, target, path);
  await copyIfPresent(gitDirectory, target, "info/sparse-checkout");
  // Objects that the source reads from its own alternates are copied in later, by the repack in `cloneUnder`.
  const alternates = join(target, "objects/info/alternates");
  if (await plainStat(join(commonDirectory, "objects/info/alternates")))
    await writeFile(alternates, `${join(commonDirectory, "objects")}\n`);

  // The recorded branch may have been replaced by branches whose names conflict with it, as "a/b" does with "a".
  const own = `refs/heads/${head.branch}/`;
  const clashes = (ref: string): boolean =>
    head.branch !== null && (own.startsWith(`${ref}/`) || ref.startsWith(own));
  const refs = [...listed.toString("latin1").matchAll(/^ (\S+) ([0-9a-f]+)$/gm)]
    .filter(([, ref = ""]) => !clashes(Buffer.from(ref, "latin1").toString()))
    .map(([, ref, hash]) => `create ${ref} ${hash}\n`);
  await git(["update-ref", ...MESSAGE, "--stdin"], Buffer.from(refs.join(""), "latin1"));
  if (head.branch !== null) await git(["symbolic-ref", "HEAD", `refs/heads/${head.branch}`]);
  if (head.commit !== null)
    await git(["update-ref", ...MESSAGE, ...(head.branch === null ? ["--no-deref"] : []), "HEAD", head.commit]);
}

/** With `keepsIndex`, what is staged in the source is staged in the copy. A failure leaves no `.git`. */
export async function cloneUnder(
  worktree: string,
  source: CloneSource,
  head: Repository,
  { keepsIndex, signal }: { keepsIndex: boolean; signal: AbortSignal },
): Promise<void> {
  const target = join(worktree, ".git");
  const git = gitFor({ gitDirectory: target, worktree, signal });
  // Any `.git` here is the fork's own copy of a pointer file, whose target is missing.
  await rm(target, { recursive: true, force: true });
  await mkdir(target);
  try {
    await fill(git, source, target, head, signal);
    const indexes = (await readdir(source.gitDirectory)).filter((name) => /^(index$|sharedindex\.)/.test(name));
    if (keepsIndex) for (const name of indexes) await copyIfPresent(source.gitDirectory, target, name);
    else await readTree(git, head.commit);
    const alternates = join(target, "objects/info/alternates");
    if (await plainStat(alternates)) await git(["repack", "-a", "-d", "-q"]).then(() => rm(alternates));
    const owner = await lstat(source.gitDirectory);
    if (process.geteuid?.() === 0 && owner.uid !== 0) await chownTree(target, owner);
  } catch (error) {
    await rm(target, { recursive: true, force: true });
    throw error;
  }
}
