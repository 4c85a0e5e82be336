/** Updates the index after a capture, by recording the stored directory that each listed directory became. */

import type { Name, Path } from "../../layers/encoding/paths.js";
import { nameOf, parentOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import { EMPTY_TREE } from "../../layers/entry.js";
import type { Hash } from "../../layers/packs/object.js";
import type { DirectoryUpdate, EncodedRecord } from "../../store/catalog/directories.js";
import type { IndexRecord } from "../scan/index-file.js";
import { encodeIndexRecord, inOutline } from "../scan/index-file.js";
import { withUncached } from "../scan/listing.js";
import { subsetAt } from "../scan/subset.js";
import type { Changes } from "./changes.js";

type Edits = ReadonlyMap<Name, Entry | null>;

function editsOnlySubdirectories({ tree, outline }: IndexRecord, edited: Edits): boolean {
  // The edits of a directory that was empty need not list its files.
  if (tree === EMPTY_TREE.hash) return false;
  const known = new Set(outline.filter(({ type }) => type === "directory").map(({ name }) => name));
  return [...edited].every(([name, entry]) => entry?.type === "directory" && known.has(name));
}

export class IndexUpdate {
  readonly #changes: Changes;
  readonly #isNextBase: boolean;
  readonly #records: Map<Path, IndexRecord>;

  /** With `isNextBase`, the records of the changes' ancestors are also updated to refer to the new tree. */
  constructor(changes: Changes, isNextBase: boolean) {
    this.#changes = changes;
    this.#isNextBase = isNextBase;
    const { records, partial } = changes.findings;
    this.#records = new Map(partial ? records.filter(([path]) => !subsetAt(partial, path)) : records);
  }

  /** Called for each directory that was rebuilt. */
  noteTree(path: Path, tree: Hash, edited: Edits): void {
    const above = this.#isNextBase ? this.#changes.findings.unchanged.get(path) : undefined;
    if (above && editsOnlySubdirectories(above, edited)) this.#records.set(path, above);
    const record = this.#records.get(path);
    if (!record || record.tree === tree) return;
    // Its own files are still the base's, and the next scan descends by itself only through records of the base.
    if (!this.#isNextBase && editsOnlySubdirectories(record, edited)) return;
    // If this capture stores nothing, the old record is more useful, since it refers to a stored directory.
    if (!this.#changes.draft.session) return void this.#records.delete(path);
    record.tree = tree;
    record.outline = record.outline.filter(({ name }) => !edited.has(name));
    for (const entry of edited.values()) if (entry && inOutline(entry)) record.outline.push(entry);
  }

  async finish(): Promise<DirectoryUpdate> {
    const { storage, draft, findings, settings } = this.#changes;
    const problems = new Map<Path, Set<Name>>();
    for (const path of this.#changes.problems.keys())
      problems.set(parentOf(path), (problems.get(parentOf(path)) ?? new Set<Name>()).add(nameOf(path)));
    const newRecords: [Path, EncodedRecord][] = [];
    // A capture that only compares may match content that the store has lost. Such a file must be read again to be
    // stored.
    const maySave = draft.session || !storage.catalog.objects.hasLosses();
    await storage.context.timeSlice.each(maySave ? this.#records : [], ([path, record]) => {
      const names = problems.get(path);
      const saved = names ? { ...record, version: "", listing: withUncached(record.listing, names) } : record;
      newRecords.push([path, encodeIndexRecord(saved)]);
    });
    const edits = draft.session ? findings.edits : [];
    const deleted = edits.filter(([path, entry]) => !entry && path !== ROOT).map(([path]) => path);
    return { ...settings.key, newRecords, staleRecords: deleted, applied: deleted, appliedBelow: deleted };
  }
}
