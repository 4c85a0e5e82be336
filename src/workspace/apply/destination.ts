/** What an apply makes of the live files. Nothing here writes in the workspace. */
import type { OnConflict } from "../../api/apply.js";
import type { KeptPath } from "../../api/workspaces.js";
import { matcherOf } from "../../capture/excludes.js";
import { missingDirectory } from "../../capture/place.js";
import type { Saved, SnapshotRow } from "../../catalog/snapshots.js";
import type { WorkspaceRow } from "../../catalog/workspaces.js";
import { graft } from "../../checkout/plan.js";
import { ancestorsOf, fromText, type Path, Scope, toText } from "../../encoding/paths.js";
import { lookup } from "../../layers/directory.js";
import type { Entry } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { mergeTrees } from "../../layers/merge.js";
import type { Conflict, Sides } from "../../layers/merge-entries.js";
import { pathNotFound } from "../../layers/view.js";
import { formatReferences, parseReferences } from "../../relocate/references.js";
import type { Draft } from "../../storage/draft.js";
import type { Storage } from "../../storage/storage.js";
import { shortId } from "../../tree/names.js";
import { activeOf, type Live, openArea } from "../live.js";
import { withReferences } from "../references.js";
import type { Bases } from "./base.js";
import { mergedReferences, type Side, withOurRoots } from "./references.js";
import { FileTexts } from "./texts.js";

export interface MergeRequest {
  theirs: SnapshotRow;
  regions: Bases["regions"];
  paths: Path[] | undefined;
  onConflict: OnConflict;
  now: number;
}

export interface Outcome {
  saved: Saved;
  conflicts: Conflict[];
  kept: KeptPath[];
  /** False if it may name content that only the draft has: merged, or unsaved in the workspace. */
  isStored: boolean;
}

async function sideOf(storage: Storage, snapshot: SnapshotRow | undefined): Promise<Side> {
  const references = parseReferences((await withReferences(storage, snapshot))?.references);
  return { tree: rootsOf(snapshot).files, references };
}

async function baseOf(storage: Storage, draft: Draft, [first, ...rest]: Bases["regions"]): Promise<Side> {
  const base = await sideOf(storage, first?.[1]);
  for (const [path, snapshot] of rest) {
    const [{ tree, references }, region] = [await sideOf(storage, snapshot), new Scope([path])];
    base.tree = await graft(draft, base.tree, tree, [path]);
    for (const each of base.references.keys()) if (region.includes(each)) base.references.delete(each);
    for (const [each, root] of references) if (region.includes(each)) base.references.set(each, root);
  }
  return base;
}

/** Why a capture with these rules and findings would not hold a path. */
function gapsOf(
  rules: Saved,
  found: ReadonlyMap<Path, KeptPath["reason"]>,
): (path: Path, entry?: Entry) => KeptPath["reason"] | undefined {
  const excludes = matcherOf(rules);
  return (path, entry) => {
    for (const at of found.size > 0 ? [path, ...ancestorsOf([path])] : []) if (found.has(at)) return found.get(at);
    return excludes(path, entry?.type === "directory") ? "excluded" : undefined;
  };
}

export async function mergeInto(
  storage: Storage,
  row: WorkspaceRow,
  { theirs, regions, paths, onConflict, now }: MergeRequest,
  { draft, live, commit }: { draft: Draft; live: Live; commit(): Promise<void> },
): Promise<Outcome> {
  const place = openArea(storage, row, "files");
  // A revert would rebuild it. Here it would pass for one in which everything was deleted.
  if (!place) throw missingDirectory(row.path);
  const sides: Sides<Side> = {
    base: await baseOf(storage, draft, regions),
    ours: { tree: live.roots.files, references: parseReferences(live.saved.references) },
    theirs: await sideOf(storage, theirs),
  };
  const skipped = theirs.skipped.filter(({ area }) => area === "files");
  const ourGaps = gapsOf(live.saved, live.files.uncovered);
  const theirGaps = gapsOf(theirs, new Map(skipped.map(({ path, reason }) => [fromText(path), reason])));
  for (const path of paths ?? []) {
    const found = await Promise.all(Object.values(sides).map(({ tree }) => lookup(draft, tree, path)));
    if (!found.some(Boolean) && !ourGaps(path)) throw pathNotFound(path, "the snapshot, its base or the workspace");
  }

  const [home, saved] = [fromText(row.path), rootsOf(activeOf(storage, row)).files];
  const texts = new FileTexts(storage, draft, { place, saved, references: sides.ours.references, commit });
  const { tree, conflicts, leftOut, renamed } = await mergeTrees(
    draft,
    await withOurRoots(draft, texts, sides, home),
    {
      scope: new Scope(paths),
      leavesOut: {
        ours: (path, entry) => !!ourGaps(path, entry),
        theirs: (path, entry) => !!theirGaps(path, entry),
      },
      mergeFile: texts.merger(onConflict, fromText(theirs.name ?? shortId(theirs.id))),
      onConflict,
      now,
    },
  );
  const own = new Set(live.saved.repositories?.map(({ path }) => path));
  return {
    saved: {
      ...live.saved,
      roots: formatRoots({ ...live.roots, files: tree }),
      trusted: live.saved.trusted && theirs.trusted,
      references: formatReferences(await mergedReferences(draft, sides, tree, renamed, home)).references,
      // Only those that come along are checked for pointers that lead git out of the workspace.
      repositories: theirs.repositories?.filter(({ path }) => !own.has(path)),
      directory: undefined,
    },
    conflicts,
    isStored: !texts.hasWritten && live.roots.files.hash === saved.hash,
    kept: leftOut.map((path) => ({ path: toText(path), area: "files", reason: ourGaps(path) ?? "excluded" })),
  };
}
