/** What an image says of its snapshots. It is JSON from an untrusted source, so every field is checked. */
import * as check from "../api/check.js";
import type { SnapshotRecord, SnapshotRow } from "../catalog/snapshots.js";
import { fromText } from "../encoding/paths.js";
import { corrupt, VarveError } from "../errors.js";
import { digestOf, parseRoots } from "../layers/entry-codec.js";
import type { Codec } from "../objects/object.js";

/** A snapshot as it travels. Its `stats` are over its parent in the image. Trust is for the receiver to give. */
export interface Traveller extends Omit<SnapshotRecord, "parent" | "trusted" | "absentAncestors"> {
  /** Nearest first. Those that are in the image come before it there. */
  ancestors: string[];
}

export interface Manifest {
  snapshots: Traveller[];
  /** Of a thin image. */
  base: { id: string; digest: string } | null;
}

export const MAX_ANCESTORS = 256;
/** The last time that a Date can hold. */
const MAX_TIME = 8.64e15;

function matching(pattern: RegExp): check.Check {
  return check.rule(`like ${pattern}`, (value) => typeof value === "string" && pattern.test(value));
}

export function listOf(item: check.Check, max = Number.POSITIVE_INFINITY): check.Check {
  return (value, name) => {
    check.rule("an array", Array.isArray)(value, name);
    check.rule(`at most ${max} long`, () => (value as unknown[]).length <= max)(value, name);
    for (const each of value as unknown[]) item(each, name);
  };
}

/** Exactly these fields. */
export function shape(fields: Record<string, check.Check>): check.Check {
  return (value, name) => {
    check.object(value, name);
    check.options(value as Record<string, unknown>, fields);
    for (const key of Object.keys(fields))
      check.rule("given", () => Object.hasOwn(value as object, key))(value, key);
  };
}

export const id = matching(/^[0-9a-f]{32}$/);
const digest = matching(/^sha256:[0-9a-f]{64}$/);
const path: check.Check = (value, name) => void fromText(check.string(value, name));
const COUNTS = ["entries", "files", "bytes", "stateBytes", "added", "modified", "deleted", "changedBytes"];

export const traveller = shape({
  id,
  ancestors: listOf(id),
  digest,
  roots: matching(/^[0-9a-f]{1,512}$/),
  name: check.orNull(check.name),
  description: check.orNull(check.text),
  labels: check.pairs,
  createdAt: check.rule("a time", (value) => Number.isInteger(value) && Math.abs(value as number) <= MAX_TIME),
  workspace: check.orNull(id),
  compat: check.pairs,
  config: check.json,
  exclude: check.patterns,
  ignored: check.patterns,
  maxFileSize: check.orNull(check.count),
  skipped: listOf(shape({ path, area: check.area, reason: check.oneOf("socket", "mount", "store", "too-large") })),
  unstable: listOf(shape({ path, area: check.area })),
  stats: shape(Object.fromEntries(COUNTS.map((key) => [key, check.count]))),
});

const manifestShape = shape({ snapshots: listOf(traveller), base: check.orNull(shape({ id, digest })) });

export function encodeManifest(manifest: Manifest): Uint8Array {
  return new TextEncoder().encode(JSON.stringify(manifest));
}

export function parseJson<Value>(bytes: Uint8Array, fields: check.Check, what: string): Value {
  try {
    const value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
    fields(value, "it");
    return value;
  } catch (error) {
    const why = error instanceof VarveError ? error.message.replace(/\.$/, "") : "it is not JSON";
    throw corrupt(`${what} is malformed (${why})`, {}, error);
  }
}

export function checkDigest({ roots, digest }: Traveller, codec: Codec): void {
  if (digestOf(parseRoots(roots), codec) !== digest) throw corrupt("a snapshot does not match its digest");
}

export function decodeManifest(bytes: Uint8Array, codec: Codec): Manifest {
  const manifest = parseJson<Manifest>(bytes, manifestShape, "its manifest");
  const later = new Set(manifest.snapshots.map((snapshot) => snapshot.id));
  if (later.size === 0 || later.size < manifest.snapshots.length)
    throw corrupt("its manifest lists no snapshot, or one twice");
  for (const snapshot of manifest.snapshots) {
    if (snapshot.ancestors.some((ancestor) => later.has(ancestor)))
      throw corrupt("a snapshot comes before its ancestor");
    later.delete(snapshot.id);
    checkDigest(snapshot, codec);
  }
  return manifest;
}

export function toTraveller(
  { seq, family, record, parent, trusted, absentAncestors, ...row }: SnapshotRow,
  ancestors: string[],
  stats: Traveller["stats"],
  { config }: { config?: boolean },
): Traveller {
  return { ...row, config: config === false ? null : row.config, stats, ancestors };
}

export function toRecord(
  { ancestors, ...traveller }: Traveller,
  parent: string | null,
  trusted: boolean,
): SnapshotRecord {
  const absent = ancestors
    .slice(0, parent === null ? undefined : ancestors.indexOf(parent))
    .slice(0, MAX_ANCESTORS);
  return { ...traveller, parent, trusted, ...(absent.length > 0 && { absentAncestors: absent }) };
}
