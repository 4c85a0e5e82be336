import {
  join,
  MAX_DEPTH,
  type Name,
  nameOf,
  type Path,
  parentOf,
  ROOT,
  tooDeep,
  toText,
} from "../encoding/paths.js";
import { failure } from "../errors.js";
import { readDirectory, treeAt } from "../layers/directory.js";
import {
  directoryEntry,
  EMPTY_TREE,
  type Entry,
  type Metadata,
  sameInode,
  sameMetadata,
  type Tree,
} from "../layers/entry.js";
import { type Directory, type Stat, sameVersion, versionKey } from "../platform/files.js";
import type { Context } from "../storage/context.js";
import { Coverage } from "./coverage.js";
import { noFindings, type ScanOutput, type ScanSettings, type Visit } from "./findings.js";
import { entriesNamed, type Focus } from "./focus.js";
import { bareMetadata, readMetadata, readSpecial } from "./metadata.js";
import { isGone } from "./place.js";
import { absentEntry, carryForward } from "./shortfalls.js";
import {
  type CacheRecord,
  decodeRecord,
  inOutline,
  matches,
  namesIn,
  type Observed,
  observe,
  trustIn,
  type UncoveredReason,
  versionOf,
} from "./stat-cache.js";
import { RunWriter } from "./unread.js";

/** A directory that the cache does not vouch for. */
export interface Changed {
  visit: Visit;
  directory: Directory;
  observed: Observed;
  cached: CacheRecord | undefined;
  tree: Tree;
  fingerprint: string;
  version: string;
}

/** A checkout's records have no version. They get one a few to a job, so that no small snapshot rewrites them all. */
const MAX_RENEWALS = 16;

export class Scanner {
  readonly output: ScanOutput;
  readonly #context: Context;
  readonly #settings: ScanSettings;
  readonly #coverage: Coverage;
  #rules: string | undefined;
  #renewals = 0;

  constructor(context: Context, settings: ScanSettings, todo: Visit[]) {
    this.output = { ...noFindings(), entries: 0, unread: [], todo: [...todo], waiting: [], heavy: false };
    this.#context = context;
    this.#settings = settings;
    this.#coverage = new Coverage(settings);
  }

  /** Deals with a directory that is as the cache says, and returns any other, still open, for `compare`. */
  visit(root: Directory, visit: Visit, maxNames?: number): Changed | undefined {
    if (visit.depth > MAX_DEPTH) throw tooDeep(visit.path);
    let directory: Directory | undefined;
    let changed: Changed | undefined;
    try {
      directory = this.#open(root, visit);
      changed = directory && this.#look(directory, visit, maxNames);
    } catch (error) {
      this.#fail(visit, error);
    } finally {
      if (!changed) directory?.close();
    }
    return changed;
  }

  #look(directory: Directory, visit: Visit, maxNames?: number): Changed | undefined {
    const { path, focus } = visit;
    const stat = directory.stat();
    const reason = path === ROOT ? undefined : this.#coverage.reasonToSkipDirectory(stat);
    if (reason) {
      this.#leaveOut(visit, reason);
      return undefined;
    }
    const { useCache, hasVersions, key, stamp } = this.#settings;
    const cached = useCache ? decodeRecord(this.#context.catalog.directories.cached(key, path)) : undefined;
    const now = hasVersions && !focus ? versionOf(stat, stamp) : "";
    const known = now !== "" && now === cached?.version ? namesIn(cached) : undefined;
    const listed = focus ? { names: [...focus.keys()], isDirectory: [] } : (known ?? directory.list(maxNames));
    if (maxNames !== undefined && listed.names.length > maxNames) {
      this.output.todo.push(visit);
      this.output.heavy = true;
      return undefined;
    }
    const { ignoreFiles } = this.#settings;
    if (ignoreFiles && listed.names.includes(ignoreFiles.name) && !ignoreFiles.known.has(path)) {
      this.output.waiting.push(visit);
      return undefined;
    }
    const metadata = known || path === ROOT ? bareMetadata(stat) : readMetadata(directory, stat);
    if (path !== ROOT) this.#compareMetadata(visit, metadata);
    const version = metadata.xattrs.length === 0 ? now : "";
    const fingerprint = this.#fingerprintOf(focus);
    const mapped = this.#settings.mapped.length > 0 ? this.#mappedIn(path) : undefined;
    let observed = observe(directory, listed, stamp, mapped);
    if (known && observed.children.length < known.names.length)
      observed = observe(directory, directory.list(), stamp, mapped);
    const tree = visit.base?.tree ?? EMPTY_TREE;
    if (cached?.tree !== tree.hash || cached.rules !== fingerprint || !matches(cached, observed)) {
      return { visit, directory, observed, cached, tree, fingerprint, version };
    }
    if (version !== "" && !known && this.#renewals++ < MAX_RENEWALS)
      this.output.records.push([path, { ...cached, version, listing: cached.listing.slice() }]);
    this.#follow(visit, observed, cached);
    return undefined;
  }

  /** The record of a look at some names must not pass for that of a look at others, or at all. */
  #fingerprintOf(focus: Focus | undefined): string {
    const { fingerprint, spared } = this.#settings;
    const hash = (parts: string[]): string => this.#context.codec.hash(Buffer.from(parts.join("\0"), "latin1"));
    this.#rules ??= spared.length > 0 ? hash([fingerprint, "", ...spared]) : fingerprint;
    return focus ? hash([this.#rules, ...focus.keys()]) : this.#rules;
  }

  async compare(changed: Changed): Promise<void> {
    const { visit, directory, observed, tree } = changed;
    try {
      const base = await this.#read(tree, visit);
      this.#follow(visit, observed, await this.#compareEntries(changed, base), base);
    } catch (error) {
      this.#fail(visit, error);
    } finally {
      directory.close();
    }
  }

  #fail({ path }: Visit, error: unknown): void {
    // A directory that is deleted while it is open lists with ENOENT.
    if (path === ROOT || !isGone(error))
      throw failure(error, "read the directory", toText(path) || this.#settings.place.path);
    this.output.edits.push([path, null]);
  }

  #open(root: Directory, visit: Visit): Directory | undefined {
    try {
      return root.openDirectory(visit.path);
    } catch (error) {
      if (visit.path === ROOT) throw error;
      const stat = statAt(root, visit.path);
      // A mount is skipped even if we may not enter it.
      const reason = stat && this.#coverage.reasonToSkipDirectory(stat);
      if (!reason && !isGone(error)) throw error;
      if (!reason && stat) this.output.unstable.push(visit.path);
      this.#leaveOut(visit, reason);
      return undefined;
    }
  }

  #leaveOut({ path, base, replaces }: Visit, reason: UncoveredReason | undefined): void {
    if (reason) this.output.uncovered.push([path, reason]);
    if (base || replaces) this.output.edits.push([path, null]);
  }

  #mappedIn(directory: Path): Name[] {
    return this.#settings.mapped.filter((path) => parentOf(path) === directory).map(nameOf);
  }

  #carry<Found extends Entry>(path: Path, found: Found): Found {
    const { hasShortfalls, key } = this.#settings;
    if (!hasShortfalls) return found;
    return carryForward(found, this.#context.catalog.directories.shortfallAt(key, parentOf(path), nameOf(path)));
  }

  #compareMetadata({ path, base }: Visit, found: Metadata): void {
    if (base && sameMetadata(base, found)) return;
    const carried = this.#carry(path, directoryEntry(nameOf(path), found, EMPTY_TREE));
    if (!base || !sameMetadata(base, carried)) this.output.directories.push([path, carried]);
  }

  async #read(tree: Tree, { focus }: Visit): Promise<Map<Name, Entry>> {
    if (focus) return entriesNamed(this.#context.objects.recent, tree, focus.keys());
    const entries = await readDirectory(this.#context.objects, tree);
    return new Map(entries.map((entry) => [entry.name, entry]));
  }

  /** Tells whether a file on disk is known to be a given entry. */
  async #witness(
    { visit, tree, cached }: Changed,
    base: Map<Name, Entry>,
  ): Promise<(stat: Stat, entry: Entry) => boolean> {
    if (!cached || base.size === 0) return () => false;
    try {
      const unchanged = trustIn(cached);
      const mapped = this.#mappedIn(visit.path);
      // The record may speak of another version of the directory, as it does after a revert.
      const seen =
        cached.tree === tree.hash
          ? base
          : await this.#read(await treeAt(this.#context.objects, cached.tree), visit);
      return (stat, entry) => {
        const then = seen.get(entry.name);
        return (
          then !== undefined &&
          unchanged(entry.name, stat) &&
          sameInode(then, entry) &&
          !mapped.includes(entry.name)
        );
      };
    } catch {
      // gc has taken that version, so the files are read again.
      return () => false;
    }
  }

  async #compareEntries(changed: Changed, base: Map<Name, Entry>): Promise<CacheRecord> {
    const {
      visit: { path },
      directory,
      observed,
      tree,
      fingerprint,
      version,
    } = changed;
    const isKnown = await this.#witness(changed, base);
    const { edits, records } = this.output;
    const unread = new RunWriter(path, this.output.unread);
    const outline = [...base.values()].filter(inOutline);
    const record: CacheRecord = {
      rules: fingerprint,
      tree: tree.hash,
      version,
      listing: observed.listing.slice(),
      outline,
      uncovered: [],
    };
    const gone = new Set(base.keys());
    let trustworthy = true;
    for (const [name, stat] of observed.children.toSorted((a, b) => (a[0] < b[0] ? -1 : 1))) {
      if (this.#coverage.isStaging(path, name, !stat)) continue;
      const child = join(path, name);
      const reason = this.#coverage.reasonToSkip(child, stat);
      if (reason) {
        record.uncovered.push([name, reason]);
        continue;
      }
      gone.delete(name);
      const stored = base.get(name);
      if (!stat || (stored && isKnown(stat, stored))) continue;
      if (stat.type === "file") unread.add(name, stat);
      else if (!this.#compareSpecial(directory, child, stat, stored)) trustworthy = false;
    }
    unread.end();
    for (const absent of this.#absentEntries(changed.visit, observed)) {
      gone.delete(absent.name);
      edits.push([join(path, absent.name), { ...absent, link: base.get(absent.name)?.link ?? ROOT }]);
    }
    for (const name of gone) edits.push([join(path, name), null]);
    if (trustworthy) records.push([path, record]);
    return record;
  }

  /** False if it was replaced or deleted meanwhile. */
  #compareSpecial(directory: Directory, path: Path, stat: Stat, stored: Entry | undefined): boolean {
    try {
      const entry = this.#carry(path, readSpecial(directory, nameOf(path), stat));
      if (!stored || !sameInode(stored, entry)) this.output.edits.push([path, entry]);
      return true;
    } catch (error) {
      const now = directory.statOf(nameOf(path));
      if (now && sameVersion(now, stat)) throw failure(error, "read", toText(path));
      if (now) this.output.unstable.push(path);
      this.output.edits.push([path, null]);
      return false;
    }
  }

  #absentEntries({ path, focus }: Visit, { children }: Observed): Entry[] {
    if (!this.#settings.hasShortfalls) return [];
    const present = new Set(children.map(([name]) => name));
    const rows = this.#context.catalog.directories.shortfallsIn(this.#settings.key, path);
    return rows
      .flatMap((row) => absentEntry(row) ?? [])
      .filter(({ name }) => !present.has(name) && (focus?.has(name) ?? true));
  }

  /** Reports what every scan must know of a directory, changed or not, and queues those below it. */
  #follow(visit: Visit, observed: Observed, record: CacheRecord, base?: Map<Name, Entry>): void {
    const [{ path, depth, focus }, { children }] = [visit, observed];
    const { todo, linked, uncovered } = this.output;
    const stored =
      base ?? (record.outline.length > 0 ? new Map(record.outline.map((entry) => [entry.name, entry])) : undefined);
    const skipped = record.uncovered.length > 0 ? new Map(record.uncovered) : undefined;
    this.output.entries += children.length;
    // Backwards, since the last visit to be queued is the next to be made.
    for (let index = children.length - 1; index >= 0; index--) {
      const [name, stat] = children[index] as Observed["children"][number];
      const reason = skipped?.get(name);
      const entry = stored?.get(name);
      if (this.#coverage.isStaging(path, name, !stat)) continue;
      if (reason) {
        uncovered.push([join(path, name), reason]);
      } else if (!stat) {
        const isDirectory = entry?.type === "directory";
        todo.push({
          path: join(path, name),
          depth: depth + 1,
          base: isDirectory ? entry : undefined,
          replaces: !!entry && !isDirectory,
          focus: focus?.get(name),
        });
      } else if (stat.links > 1 || entry?.link) {
        linked.push({
          path: join(path, name),
          version: stat.links > 1 ? versionKey(stat) : undefined,
          link: entry?.link ?? ROOT,
        });
      }
    }
    // What could not be made has no inode, so the marker that it came with stands for one.
    for (const { name, link } of this.#absentEntries(visit, observed))
      if (link) linked.push({ path: join(path, name), version: `/${link}`, link: stored?.get(name)?.link ?? ROOT });
  }
}

function statAt(root: Directory, path: Path): Stat | undefined {
  let parent: Directory | undefined;
  try {
    parent = root.openDirectory(parentOf(path));
    return parent.statOf(nameOf(path));
  } catch {
    return undefined;
  } finally {
    parent?.close();
  }
}
