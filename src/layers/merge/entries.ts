/** The three-way merge of the entries at one path, without anything below them. */
import type { ApplyConflict, OnConflict } from "../../api/apply.js";
import type { Path } from "../encoding/paths.js";
import { type Content, type Entry, type FileEntry, type Metadata, sameContent, sameXattrs } from "../entry.js";

export type Reason = ApplyConflict["reason"];

export interface ThreeSides<Value> {
  base: Value;
  ours: Value;
  theirs: Value;
}

/** Merges the bytes of a file that both sides changed. `content` is absent if it cannot be merged by lines. */
export type MergeFile = (
  path: Path,
  files: { base: FileEntry | undefined; ours: FileEntry; theirs: FileEntry },
) => Promise<{ content?: Content; conflict?: Reason }>;

export interface Conflict {
  path: Path;
  reason: Reason;
  resolution: Exclude<OnConflict, "fail">;
  renamedTo?: { ours: Path | undefined; theirs: Path | undefined };
}

export interface EntryRules {
  onConflict: OnConflict;
  mergeFile: MergeFile;
  /** The time of the merge, in milliseconds since 1970. */
  now: number;
}

/** Compares mode, owner and xattrs. */
export function sameAccess(a: Metadata, b: Metadata): boolean {
  return a.mode === b.mode && a.uid === b.uid && a.gid === b.gid && sameXattrs(a.xattrs, b.xattrs);
}

/** Compares two entries, ignoring mtimes and hard links. */
export function isUnchanged(a: Entry | undefined, b: Entry | undefined): boolean {
  return a && b ? sameContent(a, b) && sameAccess(a, b) : a === b;
}

export class EntryMerge {
  readonly conflicts: Conflict[] = [];
  readonly #rules: EntryRules;

  constructor(rules: EntryRules) {
    this.#rules = rules;
  }

  /**
   * Records a conflict that markers cannot show, and returns the winning side. Unless `onConflict` names a side,
   * the winner is `survivor`, the side that still has a file.
   */
  conflict(path: Path, reason: Reason, survivor: "ours" | "theirs" = "ours"): "ours" | "theirs" {
    const { onConflict } = this.#rules;
    const resolution = onConflict === "ours" || onConflict === "theirs" ? onConflict : survivor;
    this.conflicts.push({ path, reason, resolution });
    return resolution;
  }

  metadata(path: Path, base: Metadata | undefined, ours: Metadata, theirs: Metadata): Metadata {
    const resolved = new Map<Reason, Metadata>();
    const choose = (reason: Reason, value: (side: Metadata) => unknown): Metadata => {
      if (value(ours) === value(theirs) || (base && value(base) === value(theirs))) return ours;
      if (base && value(base) === value(ours)) return theirs;
      if (!resolved.has(reason)) resolved.set(reason, { ours, theirs }[this.conflict(path, reason)]);
      return resolved.get(reason) as Metadata;
    };
    const names = new Set([...ours.xattrs, ...theirs.xattrs].map(([name]) => name));
    return {
      mode: choose("mode", ({ mode }) => mode).mode,
      uid: choose("owner", ({ uid }) => uid).uid,
      gid: choose("owner", ({ gid }) => gid).gid,
      mtime: ours.mtime,
      mtimeNs: ours.mtimeNs,
      xattrs: [...names].sort().flatMap((name) => {
        const pairIn = ({ xattrs }: Metadata): Metadata["xattrs"] => xattrs.filter(([each]) => each === name);
        return pairIn(choose("xattrs", (side) => pairIn(side)[0]?.[1]));
      }),
    };
  }

  /** Merges three entries, none of which is a directory. */
  async entry(path: Path, { base, ours, theirs }: ThreeSides<Entry | undefined>): Promise<Entry | undefined> {
    if (!ours || !theirs) {
      if (isUnchanged(base, theirs) || ours === theirs) return ours;
      if (isUnchanged(base, ours)) return theirs;
      const side = ours ? this.conflict(path, "deleted-by-them") : this.conflict(path, "deleted-by-us", "theirs");
      return { ours, theirs }[side];
    }
    const link = ours.link === (base?.link ?? "") ? theirs.link : ours.link;
    if (isUnchanged(base, theirs) || isUnchanged(ours, theirs)) return { ...ours, link };
    if (isUnchanged(base, ours)) return { ...theirs, link };
    if (ours.type !== theirs.type) return { ours, theirs }[this.conflict(path, "type")];
    const old = base?.type === ours.type ? base : undefined;
    const merged = await this.#content(path, old, ours, theirs);
    const { mtime, mtimeNs } = merged;
    return { ...merged, ...this.metadata(path, old, ours, theirs), mtime, mtimeNs, link };
  }

  async #content(path: Path, base: Entry | undefined, ours: Entry, theirs: Entry): Promise<Entry> {
    if (sameContent(ours, theirs) || (base && sameContent(base, theirs))) return ours;
    if (base && sameContent(base, ours)) return theirs;
    if (ours.type !== "file") return { ours, theirs }[this.conflict(path, "target")];
    const { mergeFile, onConflict, now } = this.#rules;
    const files = { base: base as FileEntry | undefined, ours, theirs: theirs as FileEntry };
    const { content, conflict } = await mergeFile(path, files);
    if (!content) return { ours, theirs }[this.conflict(path, conflict ?? "binary")];
    if (conflict)
      this.conflicts.push({ path, reason: conflict, resolution: onConflict === "fail" ? "ours" : onConflict });
    return { ...ours, ...content, mtime: Math.ceil(now / 1000), mtimeNs: 0 };
  }
}
