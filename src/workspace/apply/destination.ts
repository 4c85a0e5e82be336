/** Computes the tree that an apply produces. Nothing here writes to the workspace. */

import type { OnConflict } from "../../api/apply.js";
import type { KeptPath } from "../../api/workspaces.js";
import { graft } from "../../files/checkout/plan.js";
import { missingDirectory } from "../../files/directory.js";
import { matcherOf } from "../../files/ignore/rules.js";
import { formatReferences, parseReferences } from "../../files/relocate/references.js";
import { lookup } from "../../layers/directory.js";
import { ancestorsOf, fromText, type Path, Scope, toText } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import type { Conflict, ThreeSides } from "../../layers/merge/entries.js";
import { mergeTrees } from "../../layers/merge/trees.js";
import { pathNotFound } from "../../layers/view.js";
import type { Saved, SnapshotRow } from "../../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import { type Base, isSnapshot } from "../../tree/merge-base.js";
import { shortId } from "../../tree/names.js";
import type { Live } from "../capture.js";
import { activeOf, openArea } from "../directories.js";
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
  /** Paths that one side leaves out. A later apply must measure them from the same base. */
  pending: Path[];
  /** False if the tree may refer to content that only the draft has: merged files, or unsaved ones. */
  isStored: boolean;
}

async function sideOf(storage: Storage, base: Base | undefined): Promise<Side> {
  const saved = base && isSnapshot(base) ? await withReferences(storage, base) : base;
  return { tree: rootsOf(base).files, references: parseReferences(saved?.references) };
}

async function baseOf(storage: Storage, draft: Draft, [first, ...rest]: [Path, Base | undefined][]): Promise<Side> {
  const base = await sideOf(storage, first?.[1]);
  const groups: [Path[], Base | undefined][] = [];
  for (const [path, each] of rest) {
    const last = groups.at(-1);
    if (last && last[1]?.id === each?.id) last[0].push(path);
    else groups.push([[path], each]);
  }
  for (const [paths, snapshot] of groups) {
    const [{ tree, references }, region] = [await sideOf(storage, snapshot), new Scope(paths)];
    base.tree = await graft(draft, base.tree, tree, paths);
    for (const each of base.references.keys()) if (region.includes(each)) base.references.delete(each);
    for (const [each, root] of references) if (region.includes(each)) base.references.set(each, root);
  }
  return base;
}

/** Returns a function that tells why a capture with these rules and left-out paths would omit a path. */
function leftOutReasons(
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
  const handle = openArea(storage, row, "files");
  // A revert would recreate a missing directory, but a merge would take it to mean that every file was deleted.
  if (!handle) throw missingDirectory(row.path);
  const scope = new Scope(paths);
  const skipped = new Map(
    theirs.skipped.filter(({ area }) => area === "files").map(({ path, reason }) => [fromText(path), reason]),
  );
  const [oursLeftOut, theirsLeftOut] = [
    leftOutReasons(live.saved, live.files.leftOut),
    leftOutReasons(theirs, skipped),
  ];
  const known: [Path, Base | undefined][] = [];
  const unknown: Path[] = [];
  for (const [path, base] of regions) {
    if (!(base instanceof Error)) {
      known.push([path, base]);
      continue;
    }
    const entry =
      (await lookup(draft, rootsOf(theirs).files, path)) ?? (await lookup(draft, live.roots.files, path));
    if (entry && !oursLeftOut(path, entry) && !theirsLeftOut(path, entry)) throw base;
    unknown.push(path);
  }
  const sides: ThreeSides<Side> = {
    base: await baseOf(storage, draft, known),
    ours: { tree: live.roots.files, references: parseReferences(live.saved.references) },
    theirs: await sideOf(storage, theirs),
  };
  for (const path of paths ?? []) {
    const found = await Promise.all(Object.values(sides).map(({ tree }) => lookup(draft, tree, path)));
    if (!found.some(Boolean) && !oursLeftOut(path))
      throw pathNotFound(path, "the snapshot, its base or the workspace");
  }

  const [workspacePath, saved] = [fromText(row.path), rootsOf(activeOf(storage, row)).files];
  const texts = new FileTexts(storage, draft, { handle, saved, references: sides.ours.references, commit });
  const { tree, conflicts, leftOut, hidden, renamed } = await mergeTrees(
    draft,
    await withOurRoots(draft, texts, sides, workspacePath),
    {
      scope,
      aboveLeftOut: ancestorsOf([...live.files.leftOut.keys()]),
      leavesOut: {
        ours: (path, entry) => !!oursLeftOut(path, entry),
        theirs: (path, entry) => !!theirsLeftOut(path, entry),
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
      references: formatReferences(await mergedReferences(draft, sides, tree, renamed, workspacePath)).references,
      // Only the repositories that the apply adds are checked for git pointers that lead out of the workspace.
      repositories: theirs.repositories?.filter(({ path }) => !own.has(path)),
      directory: undefined,
    },
    conflicts,
    isStored: !texts.hasWritten && live.roots.files.hash === saved.hash,
    pending: [...leftOut, ...hidden, ...unknown],
    kept: [
      ...leftOut.map((path) => [path, oursLeftOut(path) ?? "excluded"] as const),
      ...[...skipped].filter(([path, reason]) => reason === "too-large" && scope.includes(path)),
    ].map(([path, reason]) => ({ path: toText(path), area: "files", reason })),
  };
}
