/** Chooses the merge bases of an apply: the snapshots from which changes are measured. */
import type { Ref } from "../../api/common.js";
import { invalid, quote, type VarveError } from "../../errors.js";
import { comparePaths, fromText, type Path, ROOT, Scope, toText } from "../../layers/encoding/paths.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { VersionVector } from "../../store/catalog/version-vector.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";
import { type Base, findBase, isNoBase, type NoBase } from "../../tree/merge-base.js";
import { mention, shortId } from "../../tree/names.js";
import { resolveRef } from "../../tree/refs.js";
import { liveVectorOf, vectorOf, withApplied } from "../../tree/vectors.js";

export interface Bases {
  /**
   * Each base covers its path and everything below, unless a later region overrides it; the first also covers all
   * unlisted paths. An error stands for an unknown base, and is thrown only if that path is merged.
   */
  regions: [Path, Base | undefined | VarveError][];
  /** The workspace's version vector after the apply. `pending` lists the paths that could not be applied. */
  vectorAfter(pending: Path[]): VersionVector;
}

function needsBase(row: WorkspaceRow, theirs: SnapshotRow, { why, ids }: NoBase): VarveError {
  const both = `The workspace ${quote(row.name)} and the snapshot ${mention(theirs)}`;
  const list = ids.map(shortId).join(", ");
  const problem = {
    unrelated: `${both} have no common ancestor.`,
    removed: `${both} last shared ${list}, which is not in the store.`,
    unsaved: `${both} last shared unsaved work${list && ` on top of ${list}`}, which a fork began with and the store does not have.`,
    several: `${both} have several common ancestors, and none contains the others: ${list}.`,
    unknown: `${both} have a common ancestor that can no longer be traced${list && `: ${list}, or a later one`}.`,
  }[why];
  const message = `${problem} Pass base: the snapshot from which to measure its changes.`;
  return invalid(message, { reason: "needs-base", snapshot: theirs.id, ancestors: ids });
}

export function chooseBases(
  { catalog, context }: Storage,
  row: WorkspaceRow,
  theirs: SnapshotRow,
  paths: Path[] | undefined,
  given: Ref | null | undefined,
): Bases {
  const [own, other] = [liveVectorOf(catalog, row), vectorOf(theirs)];
  const vectorAfter = (pending: Path[]): VersionVector =>
    withApplied(own, other, paths?.map(toText), pending.map(toText));
  if (given !== undefined) {
    const base = given === null ? undefined : resolveRef(catalog, given, row);
    // With a base that the workspace lacks, this is a cherry-pick: the changes before the base remain unapplied.
    const lacksBase = (paths ?? [ROOT]).some((path) => {
      const found = base && findBase(context, [own, vectorOf(base)], toText(path));
      return found && (isNoBase(found) ? ["removed", "several"].includes(found.why) : found.id !== base?.id);
    });
    return { regions: [[ROOT, base]], vectorAfter: lacksBase ? () => own : vectorAfter };
  }

  const scope = new Scope(paths);
  const partial = [own, other].flatMap((each) => each.partial ?? []).flatMap((each) => each.paths.map(fromText));
  const tops = partial.length > 0 ? (paths ?? [ROOT]) : [ROOT];
  const all = [...new Set([...tops, ...partial.filter((path) => scope.includes(path))])].sort(comparePaths);
  const regions = all.map((path, index): Bases["regions"][number] => {
    const found = findBase(context, [own, other], toText(path));
    if (isNoBase(found) && index === 0) throw needsBase(row, theirs, found);
    return [path, isNoBase(found) ? needsBase(row, theirs, found) : found];
  });
  return { regions, vectorAfter };
}
