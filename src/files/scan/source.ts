/** What a capture or a copy is told of the directory that it reads. */

import type { Path } from "../../layers/encoding/paths.js";
import type { AreaKey } from "../../store/catalog/directories.js";
import type { Storage } from "../../store/storage.js";
import type { Relocation } from "../capture/references.js";
import type { DirectoryHandle } from "../directory.js";
import { handleOf } from "../directory.js";
import type { NestedIgnoreFiles } from "../ignore/nested.js";
import type { Rules } from "../ignore/rules.js";
import { fingerprintOf } from "../ignore/rules.js";
import { findMapped } from "../opener.js";
import { takeTimestamp } from "../timestamp.js";
import type { ScanSettings } from "./findings.js";
import type { IndexFile } from "./index-file.js";
import type { PathSubset } from "./subset.js";

/** What a driver knows of its directory. */
export interface Hints {
  /** Where it may differ from the base. Default: anywhere. */
  subset?: PathSubset;
  /** A directory on the filesystem that gives the files their times, if that is not its own. */
  clock?: DirectoryHandle;
  /** A directory with the true inodes of those files for which it may show other numbers. */
  inodes?: DirectoryHandle;
}

export interface ScanSource extends Hints {
  directory: DirectoryHandle;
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
  source: ScanSource,
  useIndex: boolean,
): Promise<ScanSettings> {
  const { directory: place, key, rules, stagingName, inodes, clock = place, spared = [] } = source;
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
    hasShortfalls: catalog.directories.hasUnapplied(key),
    fingerprint: fingerprintOf(context, rules),
    timestamp: takeTimestamp(context, clock),
    storeIdentity: handleOf(layout.root).identity,
  };
}
