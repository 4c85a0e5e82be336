/**
 * Reads a repository's HEAD from its files. Running git would let the repository's config run commands on the host.
 */
import type { Repository } from "../../api/snapshots.js";
import type { LiveRepository } from "../../api/workspaces.js";
import { type Path, toText } from "../../layers/encoding/paths.js";
import type { GitFiles } from "./files.js";
import { directoriesOf, type GitDirectories, pathIn } from "./layout.js";
import { isBranch, isCommit } from "./names.js";

/** The same limit as git's. */
const MAX_SYMBOLIC_REFS = 5;

type Head = Omit<Repository, "path">;

/** Returns null if the branch does not exist yet, and undefined if that cannot be determined. */
async function readBranch(files: GitFiles, common: string, ref: string): Promise<string | null | undefined> {
  if (files.stat(`${common}/${ref}`)) return pathIn(files, `${common}/${ref}`);
  if (files.stat(`${common}/refs`)?.type !== "directory") return undefined;
  if (!files.stat(`${common}/packed-refs`)) return null;
  let value: string | null = null;
  const isRead = await files.scan(`${common}/packed-refs`, (lines) => {
    const end = lines.indexOf(` ${ref}\n`);
    if (end >= 0) value = lines.slice(lines.lastIndexOf("\n", end) + 1, end);
    return end >= 0;
  });
  return isRead ? value : undefined;
}

async function readHead(files: GitFiles, { git, common }: GitDirectories): Promise<Head | undefined> {
  let value: string | null | undefined = pathIn(files, `${git}/HEAD`);
  let branch: string | null = null;
  for (let depth = 0; value !== undefined && depth <= MAX_SYMBOLIC_REFS; depth++) {
    if (value === null) return { commit: null, branch };
    // Copy the string, since a slice would keep all of `packed-refs` in memory.
    if (isCommit(value)) return { commit: Buffer.from(value).toString(), branch };
    const name = /^ref: *refs\/heads\/(.+)$/.exec(value)?.[1] as Path | undefined;
    branch = name === undefined ? null : toText(name);
    if (!isBranch(branch)) break;
    value = await readBranch(files, common, `refs/heads/${name}`);
  }
  return undefined;
}

/** Returns undefined if the directory has no `.git`. It never throws. */
export async function readRepository(files: GitFiles, path: Path): Promise<LiveRepository | undefined> {
  const worktree = files.absolute(path);
  if (!files.stat(`${worktree}/.git`)) return undefined;
  const directories = directoriesOf(files, worktree);
  const head = directories && (await readHead(files, directories));
  if (!directories || !head)
    return { path: toText(path), commit: null, branch: null, gitDirectory: null, commonDirectory: null };
  const [gitDirectory, commonDirectory] = [toText(directories.git as Path), toText(directories.common as Path)];
  return { path: toText(path), ...head, gitDirectory, commonDirectory };
}
