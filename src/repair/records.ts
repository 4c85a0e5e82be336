/** A snapshot is stored twice: as a row in the catalog, and as an immutable record in a pack. */

import { isDeepStrictEqual } from "node:util";
import * as check from "../api/check.js";
import type { WorkspaceSettings } from "../api/workspaces.js";
import { damageIn, newerFormat } from "../errors.js";
import { fromHex } from "../layers/encoding/bytes.js";
import type { Codec, Hash } from "../layers/packs/object.js";
import { type SharedFields, withShared } from "../store/catalog/shared-fields.js";
import { recordOf, type SnapshotRecord, type SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Context } from "../store/context.js";
import { RECORD_VERSION } from "../store/packs/draft.js";
import { checkDigest, manifestShape } from "../transfer/manifest.js";
import { id } from "../transfer/shapes.js";
import { SETTINGS_CHECKS } from "../workspace/settings.js";

export interface PackedRecord {
  snapshot: SnapshotRecord;
  shared?: SharedFields;
  /** The workspace at the time of the snapshot. Absent for an imported snapshot. */
  takenIn?: Pick<WorkspaceRow, "name" | "path" | "settings">;
}

/** What edits, merges and a trusted import may change in a row. */
const EDITABLE = ["parent", "name", "description", "labels", "stats", "trusted", "absentAncestors"] as const;

function passes(checks: () => unknown): boolean {
  try {
    checks();
    return true;
  } catch {
    return false;
  }
}

/**
 * Applies the checks for a snapshot manifest, so that a recovered snapshot can be exported and imported elsewhere.
 */
export function isWellFormed(snapshot: SnapshotRecord, codec: Codec): boolean {
  return passes(() => {
    const {
      parent,
      trusted,
      absentAncestors = [],
      stats: { outdated, ...stats },
      ...fields
    } = snapshot;
    const manifest = { ...fields, stats, ancestors: absentAncestors };
    manifestShape(manifest, "a snapshot");
    checkDigest(manifest, codec);
    check.orNull(id)(parent, "parent");
    check.flag(trusted, "trusted");
  });
}

/** The minimum for keeping a snapshot: a valid id, and roots that match its digest. */
export function namesContent(snapshot: SnapshotRecord, codec: Codec): boolean {
  return passes(() => [id(snapshot.id, "id"), checkDigest({ ...snapshot, ancestors: [] }, codec)]);
}

function isWorkspace(takenIn: PackedRecord["takenIn"]): boolean {
  return passes(() => {
    const { name, path, settings } = takenIn as WorkspaceRow;
    check.name(name, "name");
    check.pathOnHost(path, "path");
    check.options<WorkspaceSettings>(settings, SETTINGS_CHECKS);
  });
}

/** Undefined if the object is damaged, missing, or not a record. */
export function readPackedRecord({ objects, codec }: Context, hex: string): PackedRecord | undefined {
  let fields: SnapshotRecord & Pick<PackedRecord, "takenIn" | "shared"> & { version: number };
  const read = (hash: string): string => Buffer.from(objects.read(fromHex(hash) as Hash)).toString();
  try {
    fields = withShared({ ...JSON.parse(read(hex)) }, read);
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof TypeError || damageIn(error) !== undefined)
      return undefined;
    throw error;
  }
  const { version, takenIn, shared, ...snapshot } = fields;
  if (version > RECORD_VERSION) throw newerFormat("A snapshot's record", version, RECORD_VERSION);
  if (!Number.isInteger(version) || version < 1 || !isWellFormed(snapshot, codec)) return undefined;
  return { snapshot, shared, takenIn: isWorkspace(takenIn) ? takenIn : undefined };
}

/** The snapshot as it was taken, with the editable fields from its row. */
export function withEdits(taken: SnapshotRecord, row: SnapshotRecord): SnapshotRecord {
  const edits = EDITABLE.filter((key) => key in row).map((key) => [key, row[key]]);
  return { ...taken, ...Object.fromEntries(edits) };
}

export function agree(taken: SnapshotRecord, row: SnapshotRow): boolean {
  return isDeepStrictEqual(withEdits(taken, row), recordOf(row));
}
