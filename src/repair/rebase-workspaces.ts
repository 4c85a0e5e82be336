/**
 * Every operation compares a workspace with its active snapshot, so a missing page there blocks both snapshot and
 * revert. Such a workspace is moved to the nearest readable ancestor, as if the damaged snapshots had been removed.
 */

import { quote } from "../errors.js";
import { Audit } from "../layers/audit.js";
import { rootsOf } from "../layers/entry-codec.js";
import { cancellable } from "../layers/packs/object.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import { isVisible } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { withWorkspaceLock } from "../store/workspaces/lock.js";
import { mention } from "../tree/names.js";
import { commit } from "../workspace/commit.js";

/** Returns a note for each workspace that it moved. `damaged` has the ids of damaged snapshots. No file changes. */
export async function rebaseWorkspaces(
  storage: Storage,
  damaged: ReadonlySet<string>,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const { snapshots, workspaces } = storage.catalog;
  const audit = new Audit({ objects: cancellable(storage.objects, signal), checkChunk: () => undefined });
  const lacksPage = async (row: SnapshotRow): Promise<boolean> =>
    damaged.has(row.id) && (await audit.problemsOf(row.id, rootsOf(row))).length > 0;
  const notes: string[] = [];
  for (const row of workspaces.all().filter((each) => isVisible(each) && damaged.has(each.active ?? ""))) {
    await withWorkspaceLock(storage, row, signal, async () => {
      const active = snapshots.get(workspaces.get(row.id)?.active ?? "");
      let base = active;
      while (base && (await lacksPage(base))) base = snapshots.get(base.parent ?? "");
      if (!active || base === active) return;
      // The files may be the only copy of the lost content, and `autoDelete` would revert them to the new snapshot.
      const { settings } = workspaces.get(row.id) ?? row;
      const cleansUp = settings.autoDelete === "active";
      const patch = { active: base?.id ?? null, settings: cleansUp ? { ...settings, autoDelete: null } : settings };
      await commit(storage, { id: row.id, patch });
      const now = base ? mention(base) : "none";
      notes.push(
        `The workspace ${quote(row.name)} could not be used on ${mention(active)}, which lacks a directory. Its files are unchanged, and its active snapshot is now ${now}${cleansUp ? ", with autoDelete turned off" : ""}. If the old snapshot is repaired later, revert to it to make it active again.`,
      );
    });
  }
  return notes;
}
