/** The snapshot manifest of an image or a remote. It comes from an untrusted source, so every field is checked. */
import * as check from "../api/check.js";
import { corrupt } from "../errors.js";
import { hasDotGit, isBranch, isCommit, MAX_REPOSITORIES } from "../files/git/names.js";
import { fromText, isValidPath } from "../layers/encoding/paths.js";
import { digestOf, parseRoots } from "../layers/entry-codec.js";
import type { Codec } from "../layers/packs/object.js";
import type { SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { MAX_HEADS, MAX_PARTIAL } from "../store/catalog/version-vector.js";
import { MAX_ANCESTORS } from "../tree/ancestry.js";
import { id, listOf, matching, shape, upTo } from "./shapes.js";

/**
 * A snapshot's metadata in an image or on a remote. Its `stats` are relative to its parent there. It has no
 * `trusted` field, because the receiver decides that.
 */
export interface SnapshotManifest extends Omit<SnapshotRecord, "parent" | "trusted" | "absentAncestors"> {
  /** Nearest first. In an image, any of these that are included come before this snapshot. */
  ancestors: string[];
}

/** The last time that a Date can hold. */
const MAX_TIME = 8.64e15;

export const digest = matching(/^sha256:[0-9a-f]{64}$/);
const path: check.Check = (value, name) => void fromText(check.string(value, name));
const time = check.rule("a time", (value) => Number.isInteger(value) && Math.abs(value as number) <= MAX_TIME);
const COUNTS = ["entries", "files", "bytes", "stateBytes", "added", "modified", "deleted", "changedBytes"];

const repository = shape({
  path: check.rule("a directory in the workspace", (value) => {
    const directory = fromText(check.string(value, "path"));
    return directory === "" || (isValidPath(directory) && !hasDotGit(directory));
  }),
  commit: check.orNull(check.rule("a commit's hash", isCommit)),
  branch: check.orNull(check.rule("a branch's name", isBranch)),
});

const REQUIRED = {
  id,
  ancestors: listOf(id),
  digest,
  roots: matching(/^[0-9a-f]{1,512}$/),
  name: check.orNull(check.name),
  description: check.orNull(check.text),
  labels: check.pairs,
  createdAt: time,
  workspace: check.orNull(id),
  compat: check.pairs,
  config: check.json,
  exclude: check.patterns,
  ignored: check.patterns,
  maxFileSize: check.orNull(check.count),
  skipped: listOf(shape({ path, area: check.area, reason: check.oneOf("socket", "mount", "store", "too-large") })),
  unstable: listOf(shape({ path, area: check.area })),
  stats: shape(Object.fromEntries(COUNTS.map((key) => [key, check.count]))),
};

const treePaths = listOf(
  check.rule("a path in the workspace", (value) => isValidPath(fromText(check.string(value, "paths")))),
);

const heads = listOf(
  shape(
    { line: id, began: time, count: check.count, id },
    { gap: check.oneOf("possible", "likely"), unsaved: check.rule("true", (value) => value === true) },
  ),
  MAX_HEADS,
);
const vector = shape(
  { heads },
  { partial: listOf(shape({ paths: treePaths, heads }, { lacks: listOf(id) }), MAX_PARTIAL), forgotten: time },
);

const reference = shape({
  root: check.rule("an absolute path", (value) => {
    const root = fromText(check.string(value, "root"));
    return root.startsWith("/") && root.length < 4096 && !root.includes("\0") && !root.endsWith("/");
  }),
  paths: treePaths,
});

export const manifestShape = shape(REQUIRED, {
  repositories: listOf(repository, MAX_REPOSITORIES),
  references: listOf(reference),
  vector,
  directory: shape({ mode: upTo(0o7777), uid: upTo(2 ** 32 - 1), gid: upTo(2 ** 32 - 1) }),
});

export function checkDigest({ roots, digest }: SnapshotManifest, codec: Codec): void {
  if (digestOf(parseRoots(roots), codec) !== digest) throw corrupt("a snapshot does not match its digest");
}

export function toManifest(
  { seq, family, record, shared, parent, trusted, absentAncestors, ...row }: SnapshotRow,
  ancestors: string[],
  stats: SnapshotManifest["stats"],
  { config }: { config?: boolean },
): SnapshotManifest {
  return { ...row, config: config === false ? null : row.config, stats, ancestors };
}

export function toRecord(
  { ancestors, ...manifest }: SnapshotManifest,
  parent: string | null,
  trusted: boolean,
): SnapshotRecord {
  const absent = ancestors
    .slice(0, parent === null ? undefined : ancestors.indexOf(parent))
    .slice(0, MAX_ANCESTORS);
  return { ...manifest, parent, trusted, ...(absent.length > 0 && { absentAncestors: absent }) };
}
