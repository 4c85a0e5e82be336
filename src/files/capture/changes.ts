import { lookup } from "../../layers/directory.js";
import type { Name, Path } from "../../layers/encoding/paths.js";
import { join } from "../../layers/encoding/paths.js";
import type { Entry, Tree } from "../../layers/entry.js";
import { decodeEntries } from "../../layers/entry-codec.js";
import { Layer } from "../../layers/layer.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { Aliases, FileBatch } from "../scan/file-batches.js";
import type { Findings, ScanSettings } from "../scan/findings.js";
import { carryForward } from "../unapplied.js";
import type { Read, ReadProblem } from "./read.js";
import type { ReferenceFinder } from "./references.js";

/** Builds a layer of the changes that a scan found without reading any file. */
export async function layerOf({ context }: Storage, findings: Findings): Promise<Layer> {
  const layer = new Layer();
  await context.timeSlice.each(findings.directories, ([path, metadata]) => {
    layer.at(path).metadata = metadata;
  });
  await context.timeSlice.each(findings.edits, ([path, entry]) => layer.set(path, entry));
  return layer;
}

/** How a directory differs from a stored tree. Each step of a capture adds to it. */
export class Changes {
  readonly storage: Storage;
  readonly draft: Draft;
  readonly settings: ScanSettings;
  readonly base: Tree;
  readonly findings: Findings;
  readonly layer: Layer;
  /** Files with a read problem, which the index must not treat as unchanged. */
  readonly problems = new Map<Path, ReadProblem>();
  /** Files without a problem that a process may have open for writing. */
  readonly open: Path[] = [];
  references: ReferenceFinder | undefined;

  constructor(scanned: Pick<Changes, "storage" | "draft" | "settings" | "base" | "findings">, layer: Layer) {
    this.storage = scanned.storage;
    this.draft = scanned.draft;
    this.settings = scanned.settings;
    this.base = scanned.base;
    this.findings = scanned.findings;
    this.layer = layer;
  }

  /** Returns the entry to save, including any metadata that a checkout could not apply. */
  asSaved(directory: Path, entry: Entry): Entry {
    const { hasUnapplied, key } = this.settings;
    const { directories } = this.storage.catalog;
    return hasUnapplied ? carryForward(entry, directories.unappliedAt(key, directory, entry.name)) : entry;
  }

  set(directory: Path, entry: Entry): void {
    this.layer.set(join(directory, entry.name), this.asSaved(directory, entry));
  }

  /** Returns null if the path was deleted, and undefined if it is unchanged. The path must not be a directory. */
  editAt(path: Path): Entry | null | undefined {
    return this.layer.get(path) as Entry | null | undefined;
  }

  async entryAt(path: Path): Promise<Entry | null | undefined> {
    const edit = this.editAt(path);
    return edit === undefined ? lookup(this.draft, this.base, path) : edit;
  }

  /**
   * Returns the hard links that must be read separately, because their file changed while its first name was read.
   */
  async addReads(reads: readonly Read[], aliases: Aliases): Promise<FileBatch[]> {
    const again: FileBatch[] = [];
    await this.storage.context.timeSlice.eachSlow(reads, (read) => {
      this.#addRead(read);
      for (const alias of aliases.of(read)) {
        if (read.problems.length > 0) again.push(alias);
        else
          for (const entry of read.entries.flatMap(decodeEntries))
            this.set(alias.directory, { ...entry, name: alias.names as Name });
      }
    });
    return again;
  }

  #addRead({ directory, entries, problems }: Read): void {
    for (const files of entries.filter(({ length }) => length > 0)) {
      if (!this.settings.hasUnapplied) this.layer.at(directory).addEncoded(files);
      else for (const entry of decodeEntries(files)) this.set(directory, entry);
    }
    for (const [name, problem] of problems) {
      const path = join(directory, name);
      this.problems.set(path, problem);
      if (problem === "unstable" || problem === "replaced") this.findings.unstable.push(path);
      if (problem !== "gone" && problem !== "replaced") continue;
      this.layer.set(path, null);
      this.findings.edits.push([path, null]);
    }
  }
}
