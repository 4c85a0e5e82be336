/** Finds the repositories that a snapshot records. The cost depends on the size of the change, not of the tree. */
import type { Repository } from "../../api/snapshots.js";
import { diffTrees } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import {
  comparePaths,
  fromText,
  join,
  nameOf,
  type Path,
  parentOf,
  ROOT,
  toText,
} from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import type { Saved } from "../../store/catalog/snapshots.js";
import type { Context } from "../../store/context.js";
import type { Captured } from "../capture/capture.js";
import type { DirectoryHandle } from "../directory.js";
import { GitFiles } from "./files.js";
import { readRepository } from "./head.js";
import { DOT_GIT, hasDotGit, MAX_REPOSITORIES } from "./names.js";

async function* changedDotGits(objects: ObjectSource, base: Tree, { tree, over }: Captured): AsyncGenerator<Path> {
  if (over?.base.hash === base.hash) return yield* over.dotGits;
  const differences = diffTrees(objects, base, tree, {
    descend: ({ path, after }) => after?.type === "directory" && nameOf(path) !== DOT_GIT,
  });
  for await (const { path, after } of differences) if (after && nameOf(path) === DOT_GIT) yield path;
}

/** Omits the `repositories` key if there are none. */
export async function recordRepositories(
  context: Context,
  objects: ObjectSource,
  handle: DirectoryHandle | undefined,
  parent: Saved | undefined,
  captured: Captured,
): Promise<Pick<Saved, "repositories">> {
  const { tree, leftOut } = captured;
  if (!handle) return {};
  const paths = new Set([ROOT, ...(parent?.repositories ?? []).map(({ path }) => fromText(path))]);
  for (const path of leftOut.keys()) if (nameOf(path) === DOT_GIT) paths.add(parentOf(path));
  const files = new GitFiles(context, handle);
  const repositories: Repository[] = [];
  try {
    for await (const path of changedDotGits(objects, rootsOf(parent).files, captured)) paths.add(parentOf(path));
  } catch {
    // A revert away from a damaged snapshot must still work.
  }
  for (const path of [...paths].filter((each) => !hasDotGit(each)).sort(comparePaths)) {
    if (repositories.length === MAX_REPOSITORIES) break;
    const found = await readRepository(files, path);
    // A repository of the parent snapshot may since have been excluded entirely. Also, a fork's tree keeps a `.git`
    // pointer that was removed from its directory.
    const saved = found ? path : join(path, DOT_GIT);
    const { commit = null, branch = null } = found ?? {};
    if (saved === ROOT || (await lookup(objects, tree, saved).catch(() => undefined)))
      repositories.push({ path: toText(path), commit, branch });
    await context.timeSlice.yieldIfOver();
  }
  return repositories.length > 0 ? { repositories } : {};
}
