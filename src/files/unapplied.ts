/**
 * A checkout cannot always apply what is saved: an owner when it is not root, or an xattr or device that the host
 * forbids. It records the wanted and the actual metadata. A later capture that still finds the actual metadata
 * saves the wanted one.
 */
import type { Area } from "../api/common.js";
import type { Unapplied } from "../api/workspaces.js";
import { nameOf, type Path, toText } from "../layers/encoding/paths.js";
import { type Entry, type Metadata, sameContent, sameMtime, sameXattrs } from "../layers/entry.js";
import { decodeEntries, encodeEntries } from "../layers/entry-codec.js";
import type { UnappliedRow } from "../store/catalog/directories.js";

export function unappliedRow(
  path: Path,
  wanted: Entry,
  got: Metadata | undefined,
  withheld: boolean,
): UnappliedRow {
  return {
    path,
    wanted: encodeEntries([wanted]),
    got: got ? encodeEntries([{ ...wanted, ...got }]) : null,
    withheld,
  };
}

function decode(bytes: Uint8Array): Entry {
  return decodeEntries(bytes)[0] as Entry;
}

/** Returns the saved entry if the checkout could not create it at all. */
export function absentEntry(row: UnappliedRow): Entry | undefined {
  return row.got ? undefined : { ...decode(row.wanted), name: nameOf(row.path) };
}

/** Replaces each field that is still as the checkout left it with the value that the checkout could not apply. */
export function carryForward<Found extends Entry>(found: Found, row: UnappliedRow | undefined): Found {
  if (!row?.got) return found;
  const [wanted, got] = [decode(row.wanted), decode(row.got)];
  if (found.type !== got.type) return found;
  const carried = { ...found };
  if (found.uid === got.uid) carried.uid = wanted.uid;
  if (found.gid === got.gid) carried.gid = wanted.gid;
  // An edited file keeps its saved owner, but new content never inherits a setuid bit or a capability.
  if (found.type !== "directory" && !sameContent(found, got)) return carried;
  if (found.mode === got.mode) carried.mode = wanted.mode;
  if (sameXattrs(found.xattrs, got.xattrs)) carried.xattrs = wanted.xattrs;
  if (sameMtime(found, got)) Object.assign(carried, { mtime: wanted.mtime, mtimeNs: wanted.mtimeNs });
  return carried;
}

export function describeUnapplied(area: Area, row: UnappliedRow): Unapplied {
  const path = toText(row.path);
  if (!row.got) return { path, area, fields: ["entry"] };
  const [wanted, got] = [decode(row.wanted), decode(row.got)];
  const fields: Unapplied["fields"] = [];
  if (wanted.uid !== got.uid || wanted.gid !== got.gid) fields.push("owner");
  if (wanted.mode !== got.mode) fields.push("mode");
  if (!sameMtime(wanted, got)) fields.push("mtime");
  if (!sameXattrs(wanted.xattrs, got.xattrs)) fields.push("xattrs");
  return { path, area, fields };
}
