/**
 * Compares the directories that the addon reports with the stored tree, and chooses which directories to scan next.
 */

import { failure } from "../../errors.js";
import { readDirectory, treeAt } from "../../layers/directory.js";
import {
  join,
  MAX_DEPTH,
  type Name,
  nameOf,
  namesOf,
  type Path,
  parentOf,
  ROOT,
  tooDeep,
  toText,
} from "../../layers/encoding/paths.js";
import {
  directoryEntry,
  EMPTY_TREE,
  type Entry,
  type Metadata,
  sameInode,
  sameMetadata,
  type Tree,
} from "../../layers/entry.js";
import { type Stat, versionKey } from "../../platform/files.js";
import type { Context } from "../../store/context.js";
import type { Storage } from "../../store/storage.js";
import { isGone, unlessGone } from "../directory.js";
import { checkMetadata, readSpecial } from "../read-metadata.js";
import { absentEntry, carryForward } from "../unapplied.js";
import { BatchBuilder } from "./file-batches.js";
import { type Findings, noFindings, type ScanSettings, type Visit } from "./findings.js";
import { type IndexRecord, inOutline, type LeftOutReason } from "./index-file.js";
import { type Child, childrenIn, isAsListed, listedVersion } from "./listing.js";
import { DirectoryScan, type ListedDirectory, type Report } from "./native-scan.js";
import { SkipRules } from "./skip.js";
import { entriesNamed, type PathSubset } from "./subset.js";

type Entries = Map<Name, Entry>;

const byName = (entries: readonly Entry[]): Entries => new Map(entries.map((entry) => [entry.name, entry]));

/** The part of a stored directory that is needed for the comparison. */
interface Stored {
  entries: Entries;
  /** Whether a child is known to equal its stored entry, or to be left out as before. */
  isKnown(child: Child): boolean;
  /** Set if the rules need not be evaluated again for a known child. */
  leftOut?: Map<Name, LeftOutReason>;
}

export class Scanner {
  readonly directories: DirectoryScan;
  readonly findings: Findings = noFindings();
  /** Directories that must wait until their ignore files are read. */
  readonly waiting: Report[] = [];
  readonly #context: Context;
  /** Queued directories for which the addon's report will not have all the details. */
  readonly #visits = new Map<Path, Visit>();
  /** The directories with entries that a checkout could not create. */
  readonly #incomplete: ReadonlySet<Path>;
  readonly #seen = new Set<Path>();
  #settings: ScanSettings;
  #skipRules: SkipRules;
  #rules: string | undefined;

  constructor({ context, catalog, nativeJobs }: Storage, settings: ScanSettings) {
    this.#context = context;
    this.#settings = settings;
    this.#skipRules = new SkipRules(settings);
    this.#incomplete = new Set(settings.hasUnapplied ? catalog.directories.absent(settings.key).map(parentOf) : []);
    this.directories = new DirectoryScan(nativeJobs, { ...settings, wanted: [...this.#incomplete] });
  }

  add(visit: Visit): void {
    const { path, depth, base, subset } = visit;
    if (depth > MAX_DEPTH) throw tooDeep(path);
    const expected = base && !subset ? { base, rules: this.#fingerprintOf(undefined) } : undefined;
    if (!expected || path === ROOT) this.#visits.set(path, visit);
    this.directories.add(path, expected, subset && [...subset.keys()]);
  }

  /** Continues with the waiting directories, using the new rules. */
  async resume(rules: Pick<ScanSettings, "rules" | "fingerprint">): Promise<void> {
    this.#settings = { ...this.#settings, ...rules };
    this.#skipRules = new SkipRules(this.#settings);
    this.#rules = undefined;
    for (const report of this.waiting.splice(0)) await this.handleReport(report);
  }

  async handleReport(report: Report): Promise<void> {
    const { path, base } = report;
    const visit = this.#visits.get(path) ?? { path, depth: namesOf(path).length, base, replaces: false };
    if (report.outcome === "listed" && this.#hasUnreadRules(path, report)) return void this.waiting.push(report);
    this.#visits.delete(path);
    this.#noteAncestors(path);
    try {
      if (report.outcome === "listed") await this.#compareDirectory(visit, report);
      else if (!("error" in report)) this.#leaveOut(visit, report.outcome);
      else if (report.outcome === "not-opened") this.#handleUnopened(visit, report.error);
      else throw report.error;
    } catch (error) {
      // Listing a directory that was deleted after it was opened fails with ENOENT.
      if (path === ROOT || !isGone(error))
        throw failure(error, "read the directory", toText(path) || this.#settings.directory.path);
      this.findings.edits.push([path, null]);
    }
    if (this.#context.timeSlice.isOver) await this.#context.timeSlice.yieldIfOver();
  }

  /** Parents are reported before their children, so an ancestor that was not reported matches its index record. */
  #noteAncestors(reported: Path): void {
    this.#seen.add(reported);
    for (let path = parentOf(reported); !this.#seen.has(path); path = parentOf(path)) {
      this.#seen.add(path);
      this.findings.unchanged.set(path, this.directories.recordOf(path));
    }
  }

  #hasUnreadRules(path: Path, { listing }: ListedDirectory): boolean {
    const { ignoreFiles } = this.#settings;
    if (!ignoreFiles || ignoreFiles.known.has(path) || !listing.includes(ignoreFiles.name)) return false;
    return [...childrenIn(listing)].some(({ name }) => name === ignoreFiles.name);
  }

  #handleUnopened(visit: Visit, error: Error): void {
    let stat: Stat | undefined;
    try {
      stat = this.#statAt(visit.path);
    } catch {
      throw error;
    }
    // A mount point is skipped even if it cannot be opened.
    const reason = stat && this.#skipRules.reasonToSkipDirectory(stat);
    if (!reason && !isGone(error)) throw error;
    if (!reason && stat) this.findings.unstable.push(visit.path);
    this.#leaveOut(visit, reason);
  }

  #statAt(path: Path): Stat | undefined {
    return unlessGone(() => this.directories.cursor.at(parentOf(path)).statOf(nameOf(path)));
  }

  #leaveOut({ path, base, replaces }: Visit, reason: LeftOutReason | undefined): void {
    if (reason) this.findings.leftOut.push([path, reason]);
    if (base || replaces) this.findings.edits.push([path, null]);
  }

  async #compareDirectory(
    visit: Visit,
    { metadata, version, listing, record, isCacheable, isFollowed }: ListedDirectory,
  ): Promise<void> {
    const { path } = visit;
    const children: Child[] = [];
    await this.#context.timeSlice.each(childrenIn(listing), (child) => children.push(child));
    if (path !== ROOT) this.#compareMetadata(visit, checkMetadata(metadata));

    const [tree, rules] = [visit.base?.tree ?? EMPTY_TREE, this.#fingerprintOf(visit.subset)];
    const isCurrent = record?.tree === tree.hash && record.rules === rules;
    if (isCurrent && isCacheable && record.listing === listing) {
      if (version !== "" && version !== record.version) this.findings.records.push([path, { ...record, version }]);
      else if (record.outline.length > 0) this.findings.unchanged.set(path, record);
      return this.#follow(visit, children, byName(record.outline), record, isFollowed);
    }
    const stored =
      isCurrent && !this.#incomplete.has(path)
        ? await this.#storedWhereChanged(tree, record, children)
        : await this.#storedInFull(visit, tree, record);
    const outline = [...stored.entries.values()].filter(inOutline);
    const fresh: IndexRecord = { rules, tree: tree.hash, version, listing, outline, leftOut: [] };
    if (await this.#compareChildren(visit, children, stored, fresh)) this.findings.records.push([path, fresh]);
    await this.#follow(visit, children, stored.entries, fresh, isFollowed);
  }

  /**
   * The fingerprint covers the subset, so that the record of a partial scan never matches another subset or a full
   * scan.
   */
  #fingerprintOf(subset: PathSubset | undefined): string {
    const { fingerprint, protectedPaths } = this.#settings;
    const hash = (parts: string[]): string => this.#context.codec.hash(Buffer.from(parts.join("\0"), "latin1"));
    this.#rules ??= protectedPaths.length > 0 ? hash([fingerprint, "", ...protectedPaths]) : fingerprint;
    return subset ? hash([this.#rules, ...subset.keys()]) : this.#rules;
  }

  #carry<Found extends Entry>(path: Path, found: Found): Found {
    const { hasUnapplied, key } = this.#settings;
    if (!hasUnapplied) return found;
    return carryForward(found, this.#context.catalog.directories.unappliedAt(key, parentOf(path), nameOf(path)));
  }

  #compareMetadata({ path, base }: Visit, found: Metadata): void {
    if (base && sameMetadata(base, found)) return;
    const carried = this.#carry(path, directoryEntry(nameOf(path), found, EMPTY_TREE));
    if (!base || !sameMetadata(base, carried)) this.findings.directories.push([path, carried]);
  }

  async #listedIn({ listing }: IndexRecord): Promise<Map<Name, string>> {
    const listed = new Map<Name, string>();
    await this.#context.timeSlice.each(childrenIn(listing), ({ name, encoded }) => listed.set(name, encoded));
    return listed;
  }

  /** If the index record is for this same tree, only the pages that hold changed names are read. */
  async #storedWhereChanged(tree: Tree, record: IndexRecord, children: readonly Child[]): Promise<Stored> {
    const before = await this.#listedIn(record);
    const changed = new Set<Name>();
    await this.#context.timeSlice.each(children, ({ name, encoded, isCacheable }) => {
      if (!isCacheable || before.get(name) !== encoded) changed.add(name);
      before.delete(name);
    });
    const entries = await entriesNamed(this.#context.objects.recent, tree, [...changed, ...before.keys()]);
    for (const entry of record.outline) entries.set(entry.name, entry);
    return { entries, isKnown: ({ name }) => !changed.has(name), leftOut: new Map(record.leftOut) };
  }

  async #read(tree: Tree, { subset }: Visit): Promise<Entries> {
    if (subset) return entriesNamed(this.#context.objects.recent, tree, subset.keys());
    const entries: Entries = new Map();
    const all = await readDirectory(this.#context.objects, tree);
    await this.#context.timeSlice.each(all, (entry) => entries.set(entry.name, entry));
    return entries;
  }

  async #storedInFull(visit: Visit, tree: Tree, record: IndexRecord | undefined): Promise<Stored> {
    const entries = await this.#read(tree, visit);
    const unknown = { entries, isKnown: () => false };
    if (!record || entries.size === 0) return unknown;
    let seen = entries;
    try {
      // The record may describe another version of the directory, as it does after a revert.
      if (record.tree !== tree.hash)
        seen = await this.#read(await treeAt(this.#context.objects, record.tree), visit);
    } catch {
      // gc has deleted that version, so the files are read again.
      return unknown;
    }
    const before = await this.#listedIn(record);
    const isKnown = ({ name, encoded, isCacheable }: Child): boolean => {
      const [then, now] = [seen.get(name), entries.get(name)];
      return isCacheable && before.get(name) === encoded && !!then && !!now && sameInode(then, now);
    };
    return { entries, isKnown };
  }

  /**
   * Adds the differences to the findings, and fills in the record's `leftOut`. Returns false if the record must not
   * be saved.
   */
  async #compareChildren(
    visit: Visit,
    children: readonly Child[],
    stored: Stored,
    record: IndexRecord,
  ): Promise<boolean> {
    const { path } = visit;
    const { edits } = this.findings;
    const unread = new BatchBuilder(path, this.findings.unread, record.listing);
    const gone = new Set<Name>();
    await this.#context.timeSlice.each(stored.entries.keys(), (name) => gone.add(name));
    let isTrusted = true;
    await this.#context.timeSlice.each(children, (child) => {
      const { name, type } = child;
      if (this.#skipRules.isStaging(path, name, type === "directory")) return;
      const isKnown = stored.isKnown(child);
      const reason =
        isKnown && stored.leftOut
          ? stored.leftOut.get(name)
          : this.#skipRules.reasonToSkip(join(path, name), child);
      if (reason) return void record.leftOut.push([name, reason]);
      gone.delete(name);
      if (isKnown || type === "directory") return;
      if (type === "file") unread.add(child);
      else if (!this.#compareSpecial(join(path, name), child, stored.entries.get(name))) isTrusted = false;
    });
    unread.end();
    for (const absent of this.#absentEntries(visit, children)) {
      gone.delete(absent.name);
      edits.push([join(path, absent.name), { ...absent, link: stored.entries.get(absent.name)?.link ?? ROOT }]);
    }
    for (const name of gone) edits.push([join(path, name), null]);
    return isTrusted;
  }

  /** Returns false if the file was replaced or deleted after it was listed. */
  #compareSpecial(path: Path, child: Child, stored: Entry | undefined): boolean {
    const { edits, unstable } = this.findings;
    let stat = this.#statAt(path);
    try {
      if (stat?.type === child.type) {
        const entry = this.#carry(path, readSpecial(this.directories.cursor.at(parentOf(path)), child.name, stat));
        if (!stored || !sameInode(stored, entry)) edits.push([path, entry]);
        return isAsListed(child, stat) || !child.isCacheable;
      }
    } catch (error) {
      const before = stat;
      stat = this.#statAt(path);
      if (stat && before && versionKey(stat) === versionKey(before)) throw failure(error, "read", toText(path));
    }
    if (stat) unstable.push(path);
    edits.push([path, null]);
    return false;
  }

  #absentEntries({ path, subset }: Visit, children: readonly Child[]): Entry[] {
    if (!this.#incomplete.has(path)) return [];
    const present = new Set(children.map(({ name }) => name));
    const rows = this.#context.catalog.directories.unappliedIn(this.#settings.key, path);
    return rows
      .flatMap((row) => absentEntry(row) ?? [])
      .filter(({ name }) => !present.has(name) && (subset?.has(name) ?? true));
  }

  /**
   * Collects the hard links and left-out paths of a directory, whether or not it changed, and queues its
   * subdirectories.
   */
  async #follow(
    visit: Visit,
    children: readonly Child[],
    stored: Entries,
    record: IndexRecord,
    isFollowed: boolean,
  ): Promise<void> {
    const { path, depth, subset } = visit;
    const { linked, leftOut } = this.findings;
    const skipped = new Map(record.leftOut);
    await this.#context.timeSlice.each(children, (child) => {
      const { name, type, isLinked } = child;
      if (this.#skipRules.isStaging(path, name, type === "directory")) return;
      const [reason, entry] = [skipped.get(name), stored.get(name)];
      if (reason) {
        leftOut.push([join(path, name), reason]);
      } else if (type === "directory") {
        const base = entry?.type === "directory" ? entry : undefined;
        if (base && isFollowed) return;
        this.add({
          path: join(path, name),
          depth: depth + 1,
          base,
          replaces: !!entry && !base,
          subset: subset?.get(name),
        });
      } else if (isLinked || entry?.link) {
        const version = isLinked ? versionKey(listedVersion(child)) : undefined;
        linked.push({ path: join(path, name), version, link: entry?.link ?? ROOT });
      }
    });
    // An entry that could not be created has no inode, so its saved hard-link marker identifies the group.
    for (const { name, link } of this.#absentEntries(visit, children))
      if (link) linked.push({ path: join(path, name), version: `/${link}`, link: stored.get(name)?.link ?? ROOT });
  }
}
