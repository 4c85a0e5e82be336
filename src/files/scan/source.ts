/** Describes the directory that a capture or a copy reads. */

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
import type { KnownChanges } from "../watch/change-log.js";
import type { ScanSettings } from "./findings.js";
import type { IndexFile } from "./index-file.js";
import type { PathSubset } from "./subset.js";

/** Hints from the driver about its directory. */
export interface Hints {
  /** The paths that may differ from the base. By default, any path may. */
  subset?: PathSubset;
  /** A directory on the filesystem that sets the files' times, if that is another filesystem. */
  clock?: DirectoryHandle;
  /** A directory with the real inodes of files whose inode numbers the mount may report differently. */
  inodes?: DirectoryHandle;
}

export interface ScanSource extends Hints {
  directory: DirectoryHandle;
  key: AreaKey;
  index?: IndexFile;
  /** What a watcher knows about the directory. */
  known?: KnownChanges;
  rules: Rules;
  nested?: NestedIgnoreFiles;
  stagingName: string;
  /** Protected paths, which are left out in addition to those that the rules exclude. */
  protectedPaths?: Path[];
  /** If absent, files are not searched for references to the workspace's path. */
  relocation?: Relocation;
}

export async function scanSettings(
  { context, catalog, layout }: Storage,
  source: ScanSource,
  useIndex: boolean,
): Promise<ScanSettings> {
  const { directory: handle, key, rules, stagingName, inodes, clock = handle, protectedPaths = [] } = source;
  return {
    directory: handle,
    key,
    rules,
    stagingName,
    inodes,
    protectedPaths,
    ignoreFiles: source.nested?.forScan,
    index: useIndex ? source.index : undefined,
    mapped: await findMapped(context, handle, inodes),
    hasUnapplied: catalog.directories.hasUnapplied(key),
    fingerprint: fingerprintOf(context, rules),
    timestamp: takeTimestamp(context, clock),
    storeIdentity: handleOf(layout.root).identity,
  };
}
