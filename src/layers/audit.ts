/** Checks that trees are complete and well formed. Each page is read once, however many trees share it. */
import type { Area } from "../api/common.js";
import type { Problem } from "../api/repair.js";
import { corrupt, damageIn } from "../errors.js";
import { type Extent, readChunk, readExtentPage } from "./content.js";
import { checkTotals, decodeDirectoryPage, outOfOrder, type PageRef, refOf } from "./directory.js";
import { join, MAX_DEPTH, type Name, type Path, ROOT, tooDeep, toText } from "./encoding/paths.js";
import { AREAS, type Entry, type Roots, type Tree } from "./entry.js";
import { LinkCheck } from "./links.js";
import { HashMap, MIN_ZERO_RUN, NO_HASH, type ObjectSource } from "./packs/object.js";
import { isPrivileged } from "./privileges.js";

const MAX_PROBLEMS = 100;

/** A problem and its path, which is relative to the page in which the problem was found. */
type PathProblem = [path: Path, what: string];

interface PageReport {
  /** Undefined if the page itself cannot be read. */
  page?: { ref: PageRef; height: number; last: Name };
  /** The greatest depth of directories below the page. */
  depth: number;
  /** Whether a member of a hard-link group is in or below the page. */
  holdsLinks?: true;
  /** The first privileged entry in or below the page. */
  privileged?: Path;
  problems: PathProblem[];
}

export interface AuditOptions {
  objects: ObjectSource;
  /** Throws if the chunk is missing or has the wrong length. */
  checkChunk(chunk: Extent): Promise<unknown> | undefined;
  /** Throw the first problem, and also check hard-link groups. This is for trees from outside the store. */
  strict?: boolean;
  /** Whether an error only means that the object is stored elsewhere, as with a thin image. */
  isElsewhere?(error: unknown): boolean;
}

export class Audit {
  readonly #options: AuditOptions;
  readonly #pages = new HashMap<PageReport>();
  readonly #lists = new HashMap<{ length: number; height: number; extents: number }>();
  readonly #links: Record<Area, LinkCheck>;

  constructor(options: AuditOptions) {
    this.#options = options;
    const holdsLinks = ({ entries, hash }: Tree): boolean => entries > 0 && !!this.#pages.get(hash)?.holdsLinks;
    const linkCheck = (): LinkCheck => new LinkCheck(options.objects, holdsLinks);
    this.#links = { files: linkCheck(), state: linkCheck() };
  }

  async problemsOf(snapshot: string | null, roots: Roots): Promise<Problem[]> {
    const problems: Problem[] = [];
    for (const area of AREAS) {
      const report: PageReport = { depth: 0, problems: [] };
      await this.#include(report, ROOT, () => this.#tree(report, ROOT, roots[area], 0));
      if (this.#options.strict) await this.#links[area].check(roots[area]);
      for (const [path, message] of report.problems) problems.push({ snapshot, area, path: toText(path), message });
    }
    return problems;
  }

  /** The first privileged entry of a tree that has been checked. */
  privilegedIn({ entries, hash }: Tree): Path | undefined {
    return entries > 0 ? this.#pages.get(hash)?.privileged : undefined;
  }

  /** Runs a check, and records its failure as a problem at `path`. */
  async #include(report: PageReport, path: Path, check: () => Promise<unknown> | undefined): Promise<void> {
    try {
      await check();
    } catch (error) {
      if (this.#options.isElsewhere?.(error)) return;
      const what = damageIn(error);
      if (what === undefined || this.#options.strict) throw error;
      if (report.problems.length < MAX_PROBLEMS) report.problems.push([path, what]);
    }
  }

  /** Checks a child page, and merges the results into `report`. */
  async #tree(
    report: PageReport,
    under: Path,
    expected: Tree,
    level: number,
    height?: number,
  ): Promise<PageReport["page"]> {
    if (expected.entries === 0) return undefined;
    if (level >= MAX_DEPTH) throw tooDeep(under);
    const below = this.#pages.get(expected.hash) ?? (await this.#page(expected, level));
    if (level + below.depth >= MAX_DEPTH) throw tooDeep(under);
    report.holdsLinks ||= below.holdsLinks;
    if (below.privileged) report.privileged ??= join(under, below.privileged);
    report.depth = Math.max(report.depth, below.depth + (under === ROOT ? 0 : 1));
    for (const [path, what] of below.problems.slice(0, MAX_PROBLEMS - report.problems.length)) {
      report.problems.push([path === ROOT ? under : join(under, path), what]);
    }
    if (below.page) checkTotals(below.page.ref, expected);
    if (below.page && below.page.height !== (height ?? below.page.height)) throw corrupt("a page is malformed");
    return below.page;
  }

  async #page({ hash }: Tree, level: number): Promise<PageReport> {
    const report: PageReport = { depth: 0, problems: [] };
    await this.#include(report, ROOT, async () => {
      const page = decodeDirectoryPage(await this.#options.objects.get(hash));
      let last = ROOT;
      for (const ref of page.refs ?? []) {
        const below = await this.#tree(report, ROOT, ref, level, page.height - 1);
        if (ref.first <= last || ref.first !== (below?.ref.first ?? ref.first)) throw outOfOrder();
        last = below?.last ?? ref.first;
      }
      for (const entry of page.refs ? [] : page.entries) {
        if (isPrivileged(entry)) report.privileged ??= entry.name;
        await this.#include(report, entry.name, () => this.#entry(report, entry, level));
        if (entry.link) report.holdsLinks = true;
        last = entry.name;
      }
      report.page = { ref: refOf(page, hash), height: page.height, last };
    });
    this.#pages.set(hash, report);
    return report;
  }

  #entry(report: PageReport, entry: Entry, level: number): Promise<unknown> | undefined {
    if (entry.type === "directory") return this.#tree(report, entry.name, entry.tree, level + 1);
    if (entry.type !== "file" || entry.size === 0) return undefined;
    const extent = { length: entry.size, hash: entry.hash };
    return entry.listed ? this.#listedFile(extent) : this.#options.checkChunk(extent);
  }

  /**
   * Limits a file's extents: of any two adjacent ones, at least one is a run of zeros or a full chunk. Without the
   * limit, a forged list could repeat shared pages to describe far more extents.
   */
  async #listedFile(span: Extent): Promise<void> {
    if ((await this.#list(span)) > 2 * Math.ceil(span.length / MIN_ZERO_RUN) + 1)
      throw corrupt("a file has too many extents for its size");
  }

  /** Returns the number of chunks and runs of zeros. */
  async #list(span: Extent, height?: number): Promise<number> {
    const known = this.#lists.get(span.hash);
    if (known?.length === span.length && known.height === (height ?? known.height)) return known.extents;
    const page = await readExtentPage(this.#options.objects, span, height);
    let extents = page.height > 0 ? 0 : page.extents.length;
    for (const extent of page.extents) {
      try {
        if (page.height > 0) extents += await this.#list(extent, page.height - 1);
        else if (extent.hash !== NO_HASH) await this.#options.checkChunk(extent);
        else if (extent.length < MIN_ZERO_RUN) throw corrupt("a run of zeros is too short");
      } catch (error) {
        if (!this.#options.isElsewhere?.(error)) throw error;
      }
    }
    this.#lists.set(span.hash, { length: span.length, height: page.height, extents });
    return extents;
  }
}

/** A `checkChunk` that reads each chunk, once. */
export function readingChunks(objects: ObjectSource, onRead: (bytes: number) => void): AuditOptions["checkChunk"] {
  const lengths = new HashMap<number>();
  return async ({ hash, length }) => {
    if (lengths.get(hash) === length) return;
    await readChunk(objects, { hash, length });
    lengths.set(hash, length);
    onRead(length);
  };
}
