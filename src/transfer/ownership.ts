/** Gives incoming snapshots to the workspace that is made from them, in the transaction that adds them. */
import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Context } from "../store/context.js";
import { applyCommit, type Commit } from "../workspace/commit.js";

export interface NewOwner {
  /** The change that makes the workspace certain to appear. */
  commit: Commit;
  active: string;
  default: string | null;
  origin: string | null;
  /** The snapshots that it owned at its source. */
  owned: Set<string>;
}

/** A snapshot that is in the store already changes hands only if its workspace is gone. */
export function isOwnerless({ workspaces }: Catalog, { workspace }: SnapshotRow): boolean {
  return !workspaces.get(workspace ?? "");
}

/** `adopted` has a new record for each snapshot that the store had and that the workspace is to own. */
export function installOwner(
  context: Context,
  owner: NewOwner,
  adopted: readonly [id: string, record: string][],
): void {
  const { catalog } = context;
  const { commit, active } = owner;
  for (const [id, record] of adopted) {
    const row = catalog.snapshots.get(id) as SnapshotRow;
    if (isOwnerless(catalog, row))
      catalog.snapshots.update({ ...row, workspace: commit.id, record, shared: undefined });
  }
  // As for any fork, the origin is a snapshot that another workspace took.
  const origin = [active, owner.origin]
    .map((id) => catalog.snapshots.get(id ?? ""))
    .find((row) => row && row.workspace !== commit.id);
  const selections = {
    active,
    default: owner.default,
    origin: origin?.id ?? null,
    originFamily: origin?.family ?? null,
  };
  applyCommit(context, { ...commit, patch: { ...commit.patch, ...selections } });
}
