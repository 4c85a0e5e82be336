/** Converts merge conflicts to their public form. */
import type { ApplyConflict } from "../../api/apply.js";
import { VarveError } from "../../errors.js";
import { mentionPath, type Path, toText } from "../../layers/encoding/paths.js";
import type { Conflict } from "../../layers/merge/entries.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import { mention } from "../../tree/names.js";

const MAX_MENTIONED = 5;

export function describeConflict({ path, reason, renamedTo, resolution }: Conflict): ApplyConflict {
  const text = (to: Path | undefined): string | null => (to === undefined ? null : toText(to));
  return {
    path: toText(path),
    reason,
    ...(renamedTo && { renamedTo: { ours: text(renamedTo.ours), theirs: text(renamedTo.theirs) } }),
    resolution,
  };
}

export function applyConflict(theirs: SnapshotRow, base: string | null, all: Conflict[]): VarveError {
  const listed = all.slice(0, MAX_MENTIONED).map(({ path, reason }) => `${mentionPath(path)} (${reason})`);
  if (all.length > listed.length) listed.push(`and ${all.length - listed.length} more`);
  const message = `The snapshot ${mention(theirs)} conflicts with the workspace in ${listed.join(", ")}. Nothing was changed. Pass onConflict: "markers", "ours" or "theirs".`;
  const conflicts = all.map(describeConflict).map(({ resolution, ...conflict }) => conflict);
  return new VarveError("APPLY_CONFLICT", message, { snapshot: theirs.id, base, conflicts });
}
