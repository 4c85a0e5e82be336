/** The repositories that a snapshot records. The cost is that of the change, not of the tree. */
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

/** The layer that made the tree, where there is one, is cheaper to search than the tree. */
async function* changedDotGits(objects: ObjectSource, base: Tree, { tree, over }: Captured): AsyncGenerator<Path> {
  const layer = over?.base.hash === base.hash ? over.layer : undefined;
  if (layer) return yield* layer.pathsNamed(DOT_GIT);
  const differences = diffTrees(objects, base, tree, {
    descend: ({ path, after }) => after?.type === "directory" && nameOf(path) !== DOT_GIT,
  });
  for await (const { path, after } of differences) if (after && nameOf(path) === DOT_GIT) yield path;
}

/** Nothing where there are none, so that such a record is as it always was. */
export async function recordRepositories(
  context: Context,
  objects: ObjectSource,
  place: DirectoryHandle | undefined,
  parent: Saved | undefined,
  captured: Captured,
): Promise<Pick<Saved, "repositories">> {
  const { tree, leftOut } = captured;
  if (!place) return {};
  const paths = new Set([ROOT, ...(parent?.repositories ?? []).map(({ path }) => fromText(path))]);
  for (const path of leftOut.keys()) if (nameOf(path) === DOT_GIT) paths.add(parentOf(path));
  const files = new GitFiles(context, place);
  const repositories: Repository[] = [];
  try {
    for await (const path of changedDotGits(objects, rootsOf(parent).files, captured)) paths.add(parentOf(path));
  } catch {
    // A revert away from a damaged snapshot must still work.
  }
  for (const path of [...paths].filter((each) => !hasDotGit(each)).sort(comparePaths)) {
    if (repositories.length === MAX_REPOSITORIES) break;
    const found = await readRepository(files, path);
    // The parent's may have been excluded whole since. And a fork carries forward a pointer that it has left out.
    const saved = found ? path : join(path, DOT_GIT);
    const { commit = null, branch = null } = found ?? {};
    if (saved === ROOT || (await lookup(objects, tree, saved).catch(() => undefined)))
      repositories.push({ path: toText(path), commit, branch });
    await context.timeSlice.yieldIfOver();
  }
  return repositories.length > 0 ? { repositories } : {};
}
