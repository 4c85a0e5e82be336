/** Chooses the ids of imported snapshots, so that repeating an import adds nothing and no name becomes ambiguous. */
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { ImportOptions } from "../../api/images.js";
import type { Catalog } from "../../store/catalog/catalog.js";
import type { SnapshotRecord } from "../../store/catalog/snapshots.js";

const MAX_NAMESAKES = 100;

type Metadata = Pick<SnapshotRecord, "name" | "description" | "labels">;

/** Whether a snapshot has all the metadata that the caller gave. */
export function isAsRequested(snapshot: Metadata, { name, description, labels = {} }: ImportOptions): boolean {
  return (
    (name ?? snapshot.name) === snapshot.name &&
    (description ?? snapshot.description) === snapshot.description &&
    Object.entries(labels).every(([key, value]) => snapshot.labels[key] === value)
  );
}

/**
 * A layer's id is derived from the image and from the id below it. If the store has that id with other content, or
 * for the top layer with other metadata than the caller gave, the next id of a series is tried.
 */
export function withIdsOfImage(
  { snapshots }: Catalog,
  records: readonly SnapshotRecord[],
  image: string,
  options: ImportOptions,
): SnapshotRecord[] {
  let below: string | null = null;
  return records.map((record, index) => {
    const parent = below;
    for (let attempt = 0; ; attempt++) {
      const id = createHash("sha256")
        .update(`${image} ${parent} ${record.digest} ${attempt}`)
        .digest("hex")
        .slice(0, 32);
      const own = snapshots.get(id);
      if (own && (own.digest !== record.digest || JSON.stringify(own.config) !== JSON.stringify(record.config)))
        continue;
      if (own && index === records.length - 1 && !isAsRequested(own, options)) continue;
      below = id;
      return { ...record, id, parent };
    }
  });
}

/**
 * A tar or a zip has no identity but its files, which unrelated callers may share. So only a named snapshot that is
 * the same in every way counts as an earlier import.
 */
export function withIdOfNamesake({ snapshots }: Catalog, record: SnapshotRecord): SnapshotRecord {
  const fields = ["digest", "parent", "workspace", "description", "labels", "config"] as const;
  const namesakes = record.name === null ? [] : snapshots.named(record.name, MAX_NAMESAKES);
  const same = namesakes.find((row) => fields.every((field) => isDeepStrictEqual(row[field], record[field])));
  return same ? { ...record, id: same.id } : record;
}
