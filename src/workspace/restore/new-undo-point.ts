import type { Roots } from "../../layers/entry.js";
import { sameRoots } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { newId } from "../../platform/ids.js";
import type { DirectoryAccess } from "../../store/catalog/snapshots.js";
import type { UndoRow } from "../../store/catalog/workspaces.js";
import { liveVectorOf } from "../../tree/vectors.js";
import { fingerprintAt, writtenPaths } from "../apply/written.js";
import { activeOf } from "../directories.js";
import { evictions, isExpired, isWorthKeeping } from "../undo-points.js";
import type { CurrentFiles } from "./current-files.js";
import type { Planned } from "./plan.js";
import type { RestoreCall } from "./request.js";
import { maySaveUndoPoint } from "./request.js";

/** Decides whether the files that a restore replaces become an undo point, and builds its row. */
export class NewUndoPoint {
  /** The workspace's undo points before this restore, newest first. */
  readonly existing: UndoRow[];
  readonly createdAt = Date.now();
  /** Undefined until `update` finds the undo point worth keeping. */
  row: UndoRow | undefined;
  readonly #call: RestoreCall;
  readonly #current: CurrentFiles;
  readonly #access: DirectoryAccess | undefined;

  /** `access` is the mode and owner of the workspace's root directory before the restore. */
  constructor(call: RestoreCall, current: CurrentFiles, access: DirectoryAccess | undefined) {
    this.existing = call.storage.catalog.workspaces.undoPoints(call.row.key);
    this.#call = call;
    this.#current = current;
    this.#access = access;
  }

  /** Returns the rows to save. `roots` are the captured files, including any late writes. */
  async update(planned: Planned, roots = planned.live.roots): Promise<UndoRow[]> {
    const { row, request, draft } = this.#call;
    const { savesUndoPoint, undoing } = request;
    if (!maySaveUndoPoint(row, request)) return [];
    const point = await this.#describe(planned, roots);
    const isWanted =
      typeof savesUndoPoint === "function"
        ? !sameRoots(roots, planned.live.roots) || (await savesUndoPoint(draft, roots))
        : savesUndoPoint;
    const fresh = this.existing.filter((old) => !isExpired(old, row.settings));
    if (this.row || (isWanted && isWorthKeeping(point, fresh, undoing !== undefined))) this.row = point;
    return this.row ? [this.row] : [];
  }

  /** Returns the undo points to save and drop when the restore ends, and the new point's id if it is kept. */
  finish(added: UndoRow[]): { id: string | null; save: UndoRow[]; drop: string[] } {
    const { undoing } = this.#call.request;
    const restored = undoing ? [{ ...undoing, restored: true }] : [];
    const points = this.existing.map((old) => restored.find(({ id }) => id === old.id) ?? old);
    const drop = evictions([...added, ...points], this.#call.row.settings);
    return { id: added.find(({ id }) => !drop.includes(id))?.id ?? null, save: [...added, ...restored], drop };
  }

  async #describe({ live, plans, to }: Planned, roots: Roots): Promise<UndoRow> {
    const { storage, row, request, draft } = this.#call;
    const { savesUndoPoint, undoing, applies } = request;
    // An undo reverses only what the apply wrote, so it does not disturb a running database that was not touched.
    const paths = applies ? writtenPaths(plans.files) : to.paths;
    const fingerprint = (of: Roots): Promise<string> => fingerprintAt(draft, of.files, paths ?? []);
    return {
      id: this.row?.id ?? newId(),
      active: row.active,
      saved: { ...live.saved, roots: formatRoots(roots), directory: this.#access },
      createdAt: this.createdAt,
      unsaved: !sameRoots(roots, rootsOf(activeOf(storage, row))),
      // The unmodified result of an apply is not user work, so the next undo must skip it and step further back.
      restored: !!undoing?.applied && undoing.applied.fingerprint === (await fingerprint(roots)),
      paths,
      state: to.state,
      superseded: false,
      rescued: typeof savesUndoPoint === "function",
      vector: liveVectorOf(storage.catalog, row),
      ...(paths && to.vector && { vectorAfter: to.vector }),
      ...(applies && {
        applied: { snapshot: applies.snapshot, fingerprint: await fingerprint(rootsOf(to.saved)) },
      }),
      ...(this.#current.changesIgnoreFile(plans) && { changedIgnoreFile: true }),
    };
  }
}
