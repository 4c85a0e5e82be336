/** Finishes a revert that a crash interrupted. Anything written in the workspace since the crash is kept. */

import { join } from "node:path";
import { discardedName } from "../../files/checkout/checkout.js";
import { graft } from "../../files/checkout/plan.js";
import { createStaging } from "../../files/checkout/staging.js";
import { Cursor, findDirectory, namesIn, stagingNameOf, unlessGone } from "../../files/directory.js";
import { moveLogsBack } from "../../files/in-use/logs.js";
import { findWriters } from "../../files/in-use/open-for-writing.js";
import { kindOf } from "../../layers/describe.js";
import { bothDirectories, diffTrees } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { type Path, parsePath } from "../../layers/encoding/paths.js";
import { AREAS, type Entry, type Roots, sameContent, sameInode, sameRoots, type Tree } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { using } from "../../platform/files.js";
import { newId } from "../../platform/ids.js";
import type { RestoreJournal, UndoRow, WorkspaceRow } from "../../store/catalog/workspaces.js";
import { Draft } from "../../store/packs/draft.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { commit } from "../commit.js";
import { activeOf, directoryOf } from "../directories.js";
import { addLateWrites } from "./late-writes.js";
import { savedIn } from "./plan.js";
import { restore } from "./restore.js";

function startOf({ catalog }: Storage, row: WorkspaceRow, { undoPoint }: RestoreJournal): UndoRow | undefined {
  return catalog.workspaces.undoPoints(row.key).find(({ id }) => id === undoPoint);
}

function haveSameContent(a: Entry | undefined, b: Entry | undefined): boolean {
  return a && b ? sameContent(a, b) || (a.type === "directory" && b.type === "directory") : a === b;
}

/** Yields the paths that match neither the revert's starting point nor its target. */
async function* newWork(
  draft: Draft,
  found: Tree,
  from: Tree,
  to: Tree,
): AsyncGenerator<[Path, Entry | undefined]> {
  for await (const difference of diffTrees(draft, to, found, {
    descend: ({ after }) => after?.type === "directory",
  })) {
    const { path, before: goal, after: entry } = difference;
    // A name's hard-link marker changes by itself, as the swap takes the group's other names away.
    if (
      bothDirectories(difference) ||
      !kindOf({ ...difference, before: goal && entry ? { ...goal, link: entry.link } : goal })
    )
      continue;
    const start = await lookup(draft, from, path);
    const wasToStay = start && goal && sameInode(start, goal) && start.link === goal.link;
    // For a path that was to change, compare only content: its metadata may be half applied, or it may be mid-swap.
    if (wasToStay || (entry && !haveSameContent(entry, start) && !haveSameContent(entry, goal)))
      yield [path, entry];
  }
}

/** Adds to the undo point any newer files that the swap had moved out, and moves open logs back. */
export async function rescueDiscarded(storage: Storage, row: WorkspaceRow, journal: RestoreJournal): Promise<void> {
  const areas = AREAS.flatMap((area) => {
    const path = directoryOf(storage, row, area);
    const [workspace, discarded] = [path, join(path, stagingNameOf(row), discardedName())].map((each) =>
      findDirectory(each),
    );
    return workspace && discarded ? [{ area, workspace, discarded }] : [];
  });
  for (const { workspace, discarded } of areas) {
    const request = {
      origin: { directory: discarded, mapped: [] },
      paths: namesIn(discarded),
      since: { seconds: 0, nanoseconds: 0 },
    };
    const { logs: paths } = await findWriters(storage, request, { timeoutMs: 0 });
    if (paths.length === 0) continue;
    const spare = createStaging(join(discarded.path, "..", newId()));
    await storage.helpers.run(moveLogsBack, { workspace, discarded, spare, paths });
  }
  if (areas.length === 0 || journal.discardsBefore !== undefined) return;
  await WriteSession.run(storage, { enforcesQuota: false }, async (session) => {
    const draft = new Draft(storage, session);
    const start = startOf(storage, row, journal);
    const saved = start?.saved ?? savedIn(activeOf(storage, row));
    const roots = { ...rootsOf(saved) };
    for (const each of areas) {
      const [from, to] = [roots[each.area], rootsOf(journal.to.saved)[each.area]];
      // Entries that are about to be swapped in pass through the `discarded` directory too.
      const skips = async (path: Path, entry: Entry | undefined): Promise<boolean> =>
        haveSameContent(entry, await lookup(draft, from, path)) ||
        haveSameContent(entry, await lookup(draft, to, path));
      const rules = { ...row.settings, ignored: journal.ignored };
      roots[each.area] = (
        await addLateWrites(storage, draft, row, { ...each, rules, tree: from, skips, suspendsWriters: true })
      ).tree;
    }
    if (sameRoots(roots, rootsOf(saved))) return;
    const { paths, state } = journal.to;
    const point: UndoRow = {
      ...{
        id: newId(),
        active: row.active,
        createdAt: Date.now(),
        paths,
        state,
        superseded: false,
        rescued: false,
        vector: row.vector,
      },
      ...start,
      saved: { ...saved, roots: formatRoots(roots) },
      unsaved: true,
      restored: false,
    };
    await draft.flush();
    const change = { patch: { journal: { ...journal, undoPoint: point.id } }, undoPoints: { save: [point] } };
    await commit(storage, { id: row.id, ...change }, session);
  });
}

function restoreModes(row: WorkspaceRow, modes: readonly [string, number][]): void {
  const handle = modes.length > 0 ? findDirectory(row.path) : undefined;
  if (!handle) return;
  using(new Cursor(handle), (cursor) => {
    for (const [path, mode] of modes) {
      const directory = unlessGone(() => cursor.at(parsePath(path)));
      if (directory?.stat().mode === (mode | 0o200)) directory.chmod(mode);
    }
  });
}

export async function finishRevert(storage: Storage, row: WorkspaceRow, journal: RestoreJournal): Promise<void> {
  restoreModes(row, journal.modes);
  const from = rootsOf(startOf(storage, row, journal)?.saved ?? activeOf(storage, row));
  const { discardsBefore } = journal;
  let isUnsure = false;
  const adjust = async (draft: Draft, found: Roots, goal: Roots): Promise<Roots> => {
    const adjusted = { ...goal };
    for (const area of AREAS) {
      const paths: Path[] = [];
      for await (const [path, entry] of newWork(draft, found[area], from[area], goal[area])) {
        // If the revert kept no copy of the files it discards, only the mtime distinguishes them from later writes.
        if (discardsBefore === undefined || (entry && entry.mtime * 1e3 + entry.mtimeNs / 1e6 >= discardsBefore))
          paths.push(path);
        else isUnsure ||= entry !== undefined;
      }
      adjusted[area] = await graft(draft, goal[area], found[area], paths);
    }
    return adjusted;
  };
  const at = new Date().toISOString();
  await restore(
    storage,
    row,
    {
      to: journal.to,
      ignored: journal.ignored,
      undoing: storage.catalog.workspaces.undoPoints(row.key).find(({ id }) => id === journal.undoing),
      interrupted: { journal, adjust },
      savesUndoPoint: async () => isUnsure,
      also: (undoPoint) => ({ patch: { recovery: { kind: "revert-finished", at, undoPoint, suspect: [] } } }),
    },
    { force: true },
  );
}
