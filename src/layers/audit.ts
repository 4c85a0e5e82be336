/** Checks that trees are whole and well formed. Each page is read once, however many trees and paths share it. */
import type { Area } from "../api/common.js";
import type { Problem } from "../api/repair.js";
import { corrupt, damageIn } from "../errors.js";
import { type Extent, readChunk, readExtentPage } from "./content.js";
import { checkTotals, decodeDirectoryPage, outOfOrder, type PageRef, refOf } from "./directory.js";
import { join, MAX_DEPTH, type Name, type Path, ROOT, tooDeep, toText } from "./encoding/paths.js";
import { AREAS, type Entry, type Roots, type Tree } from "./entry.js";
import { LinkCheck } from "./links.js";
import { HashMap, MIN_ZERO_RUN, NO_HASH, type ObjectSource } from "./packs/object.js";

const MAX_FAULTS = 100;

/** What is wrong at a path, which is relative to the page that it was found in. */
type Fault = [path: Path, what: string];

interface PageReport {
  /** Undefined if the page itself cannot be read. */
  page?: { ref: PageRef; height: number; last: Name };
  /** The most directories nested below it. */
  depth: number;
  /** Whether a member of a hard-link group is in or below it. */
  holdsLinks?: true;
  faults: Fault[];
}

export interface AuditOptions {
  objects: ObjectSource;
  /** Throws if the chunk is missing or not of its length. */
  checkChunk(chunk: Extent): Promise<unknown> | undefined;
  /** Stop at the first fault, by throwing it. For trees from outside: it also holds hard links to their groups. */
  strict?: boolean;
  /** Whether an error only means that an object is kept elsewhere, as a thin image's are. */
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
      const report: PageReport = { depth: 0, faults: [] };
      await this.#include(report, ROOT, () => this.#tree(report, ROOT, roots[area], 0));
      if (this.#options.strict) await this.#links[area].check(roots[area]);
      for (const [path, message] of report.faults) problems.push({ snapshot, area, path: toText(path), message });
    }
    return problems;
  }

  /** Runs a check, and notes its failure as a fault of `path`. */
  async #include(report: PageReport, path: Path, check: () => Promise<unknown> | undefined): Promise<void> {
    try {
      await check();
    } catch (error) {
      if (this.#options.isElsewhere?.(error)) return;
      const what = damageIn(error);
      if (what === undefined || this.#options.strict) throw error;
      if (report.faults.length < MAX_FAULTS) report.faults.push([path, what]);
    }
  }

  /** Takes the findings of a page below into `report`. */
  async #tree(
    report: PageReport,
    under: Path,
    said: Tree,
    level: number,
    height?: number,
  ): Promise<PageReport["page"]> {
    if (said.entries === 0) return undefined;
    if (level >= MAX_DEPTH) throw tooDeep(under);
    const below = this.#pages.get(said.hash) ?? (await this.#page(said, level));
    if (level + below.depth >= MAX_DEPTH) throw tooDeep(under);
    report.holdsLinks ||= below.holdsLinks;
    report.depth = Math.max(report.depth, below.depth + (under === ROOT ? 0 : 1));
    for (const [path, what] of below.faults.slice(0, MAX_FAULTS - report.faults.length)) {
      report.faults.push([path === ROOT ? under : join(under, path), what]);
    }
    if (below.page) checkTotals(below.page.ref, said);
    if (below.page && below.page.height !== (height ?? below.page.height)) throw corrupt("a page is malformed");
    return below.page;
  }

  async #page({ hash }: Tree, level: number): Promise<PageReport> {
    const report: PageReport = { depth: 0, faults: [] };
    await this.#include(report, ROOT, async () => {
      const page = decodeDirectoryPage(await this.#options.objects.get(hash));
      let last = ROOT;
      for (const ref of page.refs ?? []) {
        const below = await this.#tree(report, ROOT, ref, level, page.height - 1);
        if (ref.first <= last || ref.first !== (below?.ref.first ?? ref.first)) throw outOfOrder();
        last = below?.last ?? ref.first;
      }
      for (const entry of page.refs ? [] : page.entries) {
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

  /** Of two neighbouring extents, one is a run of zeros or a full chunk. Shared pages could hold far more than that. */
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
