/** Entries and differences as the plain records of the API. */
import type { Change, EntryInfo } from "../api/files.js";
import { throwIfAborted } from "../errors.js";
import { type Difference, diffTrees } from "./diff.js";
import { toHex } from "./encoding/bytes.js";
import { type Path, type Scope, toText } from "./encoding/paths.js";
import { bytesOf, changedFields, type Entry, type Metadata, type Tree } from "./entry.js";
import type { ObjectSource } from "./packs/object.js";

function mtimeInNanoseconds({ mtime, mtimeNs }: Metadata): bigint {
  return BigInt(mtime) * 1_000_000_000n + BigInt(mtimeNs);
}

export function describeEntry(path: Path, entry: Entry): EntryInfo {
  const { type, mode, uid, gid } = entry;
  const info: EntryInfo = {
    path: toText(path),
    name: toText(entry.name),
    type,
    mode,
    uid,
    gid,
    mtimeNs: String(mtimeInNanoseconds(entry)),
    size: entry.type === "symlink" ? entry.target.length : bytesOf(entry),
    xattrs: Object.fromEntries(entry.xattrs.map(([name, value]) => [toText(name), btoa(value)])),
  };
  if (entry.type === "file") info.contentId = contentId(entry.listed, toHex(entry.hash));
  if (entry.type === "symlink") info.target = toText(entry.target);
  if ("major" in entry) info.device = { major: entry.major, minor: entry.minor };
  if (entry.link) info.hardLink = toText(entry.link);
  return info;
}

const SHA256_OF_NOTHING = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

function contentId(listed: boolean, hex: string): string {
  return listed ? `extents:${hex}` : `sha256:${hex || SHA256_OF_NOTHING}`;
}

/** Undefined for a directory that differs only because of changes below it. */
export function kindOf({ before, after }: Difference): Change["kind"] | undefined {
  if (!before) return "added";
  if (!after) return "deleted";
  return changedFields(before, after).length > 0 ? "modified" : undefined;
}

export function describeChange(difference: Difference): Change | undefined {
  const { path, before, after } = difference;
  const kind = kindOf(difference);
  if (!kind) return undefined;
  return {
    path: toText(path),
    kind,
    before: before ? describeEntry(path, before) : null,
    after: after ? describeEntry(path, after) : null,
    fields: before && after ? changedFields(before, after) : [],
  };
}

interface ChangeFilter {
  scope: Scope;
  signal?: AbortSignal;
  /** The paths that are on disk but not in `b`, and why. */
  leftOut?: ReadonlyMap<Path, NonNullable<Change["leftOut"]>>;
}

export async function* describeChanges(
  objects: ObjectSource,
  a: Tree,
  b: Tree,
  { scope, signal, leftOut }: ChangeFilter,
): AsyncGenerator<Change> {
  const descend = ({ path }: Difference): boolean => scope.touches(path);
  let [reason, below]: [Change["leftOut"], string] = [undefined, ""];
  for await (const difference of diffTrees(objects, a, b, { descend })) {
    throwIfAborted(signal);
    const { path } = difference;
    if (!reason || !path.startsWith(below)) [reason, below] = [leftOut?.get(path), `${path}/`];
    const change = scope.includes(path) && describeChange(difference);
    if (change) yield reason ? { ...change, leftOut: reason } : change;
  }
}
