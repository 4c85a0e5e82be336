/** What a capture teaches the index: for each directory that it has listed, the stored directory that this became. */

import type { Name, Path } from "../../layers/encoding/paths.js";
import { nameOf, parentOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import type { Hash } from "../../layers/packs/object.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { IndexRecord } from "../scan/index-file.js";
import { encodeIndexRecord, inOutline } from "../scan/index-file.js";
import { withUncached } from "../scan/listing.js";
import type { Changes } from "./changes.js";

type Edits = ReadonlyMap<Name, Entry | null>;

function editsOnlySubdirectories({ outline }: IndexRecord, edited: Edits): boolean {
  const known = new Set(outline.filter(({ type }) => type === "directory").map(({ name }) => name));
  return [...edited].every(([name, entry]) => entry?.type === "directory" && known.has(name));
}

export class IndexUpdate {
  readonly #changes: Changes;
  readonly #isNextBase: boolean;
  readonly #records: Map<Path, IndexRecord>;

  /** With `isNextBase`, the records above the changes are made to name the new tree too. */
  constructor(changes: Changes, isNextBase: boolean) {
    this.#changes = changes;
    this.#isNextBase = isNextBase;
    this.#records = new Map(changes.findings.records);
  }

  /** For each directory that has been built anew. */
  noteTree(path: Path, tree: Hash, edited: Edits): void {
    const above = this.#isNextBase ? this.#changes.findings.unchanged.get(path) : undefined;
    if (above && editsOnlySubdirectories(above, edited)) this.#records.set(path, above);
    const record = this.#records.get(path);
    if (!record || record.tree === tree) return;
    // Where nothing is stored, the old record, which names a stored directory, is of more use.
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
    const cache: [Path, Uint8Array][] = [];
    // A file that is only compared may have content that the store has lost, and must then be read again to be stored.
    const maySave = draft.session || !storage.catalog.objects.hasLosses();
    await storage.context.timeSlice.each(maySave ? this.#records : [], ([path, record]) => {
      const names = problems.get(path);
      const saved = names ? { ...record, version: "", listing: withUncached(record.listing, names) } : record;
      cache.push([path, encodeIndexRecord(saved)]);
    });
    const edits = draft.session ? findings.edits : [];
    const deleted = edits.filter(([path, entry]) => !entry && path !== ROOT).map(([path]) => path);
    return { ...settings.key, cache, uncache: deleted, applied: deleted, appliedBelow: deleted };
  }
}
