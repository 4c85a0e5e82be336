/** A snapshot is written down twice: in its row, and as it was when it was taken, in a pack. */
import { isDeepStrictEqual } from "node:util";
import * as check from "../api/check.js";
import type { SnapshotRecord, SnapshotRow } from "../catalog/snapshots.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { fromHex } from "../encoding/bytes.js";
import { damageIn, newerFormat } from "../errors.js";
import { digestOf, parseRoots } from "../layers/entry-codec.js";
import type { Codec, Hash } from "../objects/object.js";
import type { Context } from "../storage/context.js";
import { isId } from "../storage/layout.js";

const RECORD_VERSION = 1;

export interface PackedRecord {
  snapshot: SnapshotRecord;
  /** The workspace as it was then. An imported snapshot has none. */
  takenIn?: Pick<WorkspaceRow, "name" | "path" | "settings">;
}

/** What edits, merges and a trusted import may change in a row. */
const EDITABLE = ["parent", "name", "description", "labels", "stats", "trusted", "absentAncestors"] as const;

const id = check.rule("an id", isId);
const list = check.rule("an array", Array.isArray);
const FIELDS: Partial<Record<keyof SnapshotRecord, check.Check>> = {
  id,
  parent: check.orNull(id),
  name: check.orNull(check.string),
  description: check.orNull(check.string),
  labels: check.pairs,
  createdAt: check.rule("a time", (value) => Number.isInteger(value) && Math.abs(value as number) <= 8.64e15),
  workspace: check.orNull(id),
  compat: check.pairs,
  trusted: check.flag,
  stats: check.object,
  exclude: list,
  ignored: list,
  skipped: list,
  unstable: list,
};

/** Whether it has the shape of a snapshot, and roots that come to its digest. */
export function isWellFormed(snapshot: SnapshotRecord, codec: Codec): boolean {
  try {
    for (const [key, field] of Object.entries(FIELDS)) field(snapshot[key as keyof SnapshotRecord], key);
    return digestOf(parseRoots(snapshot.roots), codec) === snapshot.digest;
  } catch {
    return false;
  }
}

/** Undefined if the object is damaged, missing, or not a record. */
export function readRecord({ objects, codec }: Context, hex: string): PackedRecord | undefined {
  let fields: SnapshotRecord & Pick<PackedRecord, "takenIn"> & { version: number };
  try {
    fields = { ...JSON.parse(Buffer.from(objects.read(fromHex(hex) as Hash)).toString()) };
  } catch (error) {
    if (error instanceof SyntaxError || damageIn(error) !== undefined) return undefined;
    throw error;
  }
  const { version, takenIn, ...snapshot } = fields;
  if (!isWellFormed(snapshot, codec)) return undefined;
  if (version > RECORD_VERSION) throw newerFormat("A snapshot's record", version, RECORD_VERSION);
  return { snapshot, takenIn };
}

export function recordOf({ seq, family, record, ...snapshot }: SnapshotRow): SnapshotRecord {
  return snapshot;
}

/** The snapshot as it was taken, with the edits that a row has seen since. */
export function withEdits(taken: SnapshotRecord, row: SnapshotRecord): SnapshotRecord {
  const edits = EDITABLE.filter((key) => key in row).map((key) => [key, row[key]]);
  return { ...taken, ...Object.fromEntries(edits) };
}

export function agree(taken: SnapshotRecord, row: SnapshotRow): boolean {
  return isDeepStrictEqual(withEdits(taken, row), recordOf(row));
}
