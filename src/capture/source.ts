/** What a capture or a copy is told of the directory that it reads. */
import type { AreaKey } from "../catalog/directories.js";
import type { Path } from "../encoding/paths.js";
import type { Storage } from "../storage/storage.js";
import type { NestedIgnoreFiles } from "./excludes/nested.js";
import type { Rules } from "./excludes.js";
import { fingerprintOf } from "./excludes.js";
import type { ScanSettings } from "./findings.js";
import type { Focus } from "./focus.js";
import { findMapped } from "./opener.js";
import type { Place } from "./place.js";
import { placeOf } from "./place.js";
import type { Relocation } from "./references.js";
import { takeStamp } from "./stamp.js";
import type { IndexFile } from "./stat-index.js";

/** What a driver knows of its directory. */
export interface Hints {
  /** Where it may differ from the base. Default: anywhere. */
  focus?: Focus;
  /** A directory on the filesystem that gives the files their times, if that is not its own. */
  clock?: Place;
  /** A directory with the true inodes of those files for which it may show other numbers. */
  inodes?: Place;
}

export interface Source extends Hints {
  place: Place;
  key: AreaKey;
  index?: IndexFile;
  rules: Rules;
  nested?: NestedIgnoreFiles;
  stagingName: string;
  /** Paths to leave out besides those that the rules do. */
  spared?: Path[];
  /** Without it, no references are looked for. */
  relocation?: Relocation;
}

export async function scanSettings(
  { context, catalog, layout }: Storage,
  source: Source,
  useIndex: boolean,
): Promise<ScanSettings> {
  const { place, key, rules, stagingName, inodes, clock = place, spared = [] } = source;
  return {
    place,
    key,
    rules,
    stagingName,
    inodes,
    spared,
    ignoreFiles: source.nested?.forScan,
    index: useIndex ? source.index : undefined,
    mapped: await findMapped(context, place, inodes),
    hasShortfalls: catalog.directories.hasShortfalls(key),
    fingerprint: fingerprintOf(context, rules),
    stamp: takeStamp(context, clock),
    storeIdentity: placeOf(layout.root).identity,
  };
}
