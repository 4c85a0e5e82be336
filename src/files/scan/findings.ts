/** The input and output types of a scan. */

import type { Path } from "../../layers/encoding/paths.js";
import type { DirectoryEntry, Entry, Metadata } from "../../layers/entry.js";
import type { AreaKey } from "../../store/catalog/directories.js";
import type { KnownIgnoreFiles } from "../ignore/nested.js";
import type { Rules } from "../ignore/rules.js";
import type { Origin } from "../opener.js";
import type { Timestamp } from "../timestamp.js";
import type { FileBatch } from "./file-batches.js";
import type { IndexFile, IndexRecord, LeftOutReason } from "./index-file.js";
import type { PathSubset } from "./subset.js";

export interface ScanSettings extends Origin {
  key: AreaKey;
  /** Without an index, every file counts as changed. */
  index?: IndexFile;
  /** Whether the catalog has any unapplied metadata for this directory. */
  hasUnapplied: boolean;
  rules: Rules;
  fingerprint: string;
  timestamp: Timestamp;
  storeIdentity: string;
  /** Names in the root that have this prefix are reserved for staging directories. */
  stagingName: string;
  /** Protected paths, which are left out in addition to those that the rules exclude. */
  protectedPaths: Path[];
  ignoreFiles: KnownIgnoreFiles | undefined;
}

export interface Visit {
  path: Path;
  depth: number;
  /** The stored directory at this path, if there is one. */
  base: DirectoryEntry | undefined;
  /** Whether the stored tree has a non-directory at this path. */
  replaces: boolean;
  subset?: PathSubset;
}

/** A path that is hard-linked now, or was in the stored tree. */
export interface Linked {
  path: Path;
  /** Identifies the inode. Undefined if the file has only one name now. */
  version: string | undefined;
  /** The hard-link marker in the stored tree. */
  link: Path;
}

export interface Findings {
  /** Directories that are new or whose metadata changed, parents first. */
  directories: [Path, Metadata][];
  /** Changed symlinks, FIFOs and devices. Null marks a deleted path of any type. */
  edits: [Path, Entry | null][];
  linked: Linked[];
  leftOut: [Path, LeftOutReason][];
  /** Index records to save, once the capture has filled in the new tree hashes of their directories. */
  records: [Path, IndexRecord][];
  /** Index records that are still valid, for directories that may be ancestors of a change. */
  unchanged: Map<Path, IndexRecord>;
  /** Paths that changed type during the scan. */
  unstable: Path[];
  /** Files that may have changed. */
  unread: FileBatch[];
  /** The directories in this subset were scanned in part, so their records must not replace complete ones. */
  partial?: PathSubset;
}

export function noFindings(): Findings {
  return {
    directories: [],
    edits: [],
    linked: [],
    leftOut: [],
    records: [],
    unchanged: new Map(),
    unstable: [],
    unread: [],
  };
}
