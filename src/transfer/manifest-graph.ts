import type { Ref } from "../api/common.js";
import type { SnapshotFilter } from "../api/snapshots.js";
import { quote, VarveError } from "../errors.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { ObjectSource } from "../layers/packs/object.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import type { HeldSnapshot, Pointers, SnapshotGraph } from "../tree/graph.js";
import { findRef, isIdPrefix, MAX_MATCHES, snapshotNotFound } from "../tree/names.js";
import { type SnapshotManifest, toRecord } from "./manifest.js";

/**
 * The read-only snapshot graph of an image or a remote. A snapshot's parent is its nearest ancestor in the graph.
 */
export abstract class ManifestGraph implements SnapshotGraph {
  abstract readonly objects: ObjectSource;
  protected readonly records = new Map<string, SnapshotRecord>();

  constructor(snapshots: readonly SnapshotManifest[]) {
    const ids = new Set(snapshots.map(({ id }) => id));
    for (const snapshot of snapshots) {
      const parent = snapshot.ancestors.find((id) => ids.has(id)) ?? null;
      this.records.set(snapshot.id, toRecord(snapshot, parent, false));
    }
  }

  find(ref: Ref): SnapshotRecord {
    const where = (matches: (record: SnapshotRecord) => boolean) => () =>
      [...this.records.values()].filter(matches).slice(0, MAX_MATCHES);
    const record = findRef<SnapshotRecord>(ref, {
      searches: (wanted) => [
        () => [this.records.get(wanted) ?? []].flat(),
        where(({ name }) => name === wanted),
        where(({ id }) => isIdPrefix(wanted) && id.startsWith(wanted)),
      ],
      parentOf: (child) => this.parentOf(child),
    });
    if (!record) throw snapshotNotFound(ref);
    return record;
  }

  parentOf({ parent }: SnapshotRecord): SnapshotRecord | undefined {
    return parent === null ? undefined : this.records.get(parent);
  }

  /** The ids of the workspaces that have this name, where names are known. */
  protected workspacesNamed(_name: string): string[] {
    return [];
  }

  async candidates({ workspace }: SnapshotFilter): Promise<{ rows: SnapshotRecord[]; workspaces?: string[] }> {
    const rows = [...this.records.values()];
    if (workspace === undefined) return { rows };
    const workspaces = this.workspacesNamed(workspace);
    if (workspace.length === 32 && isIdPrefix(workspace)) workspaces.push(workspace);
    if (workspaces.length > 0) return { rows, workspaces };
    const message = `No snapshot here is known to be from a workspace named ${quote(workspace)}. Give the workspace's id.`;
    throw new VarveError("WORKSPACE_NOT_FOUND", message, { workspace });
  }

  pointers(): Map<string, Pointers> {
    return new Map();
  }

  hold(_kind: unknown, find: () => SnapshotRecord | undefined): HeldSnapshot {
    const row = find();
    return { row, roots: rootsOf(row), release() {} };
  }
}
