/** What a scan is given, and what it finds. */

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
  /** Without one, every file is taken to have changed. */
  index?: IndexFile;
  hasShortfalls: boolean;
  rules: Rules;
  fingerprint: string;
  timestamp: Timestamp;
  storeIdentity: string;
  /** Names in the root that start so are a checkout's own. */
  stagingName: string;
  /** Paths to leave out besides those that the rules do. */
  spared: Path[];
  ignoreFiles: KnownIgnoreFiles | undefined;
}

export interface Visit {
  path: Path;
  depth: number;
  /** The stored directory at this path, if there is one. */
  base: DirectoryEntry | undefined;
  /** Whether the stored tree has something else at this path. */
  replaces: boolean;
  subset?: PathSubset;
}

/** Something with several names, or that had several in the stored tree. */
export interface Linked {
  path: Path;
  /** Undefined if it has one name now. */
  version: string | undefined;
  /** The marker in the stored tree. */
  link: Path;
}

export interface Findings {
  /** Directories that are new or whose metadata changed, each before those below it. */
  directories: [Path, Metadata][];
  /** Symlinks, FIFOs and devices that changed, and as null, whatever is gone. */
  edits: [Path, Entry | null][];
  linked: Linked[];
  leftOut: [Path, LeftOutReason][];
  /** Records to save, once they have learnt what the capture makes of their directories. */
  records: [Path, IndexRecord][];
  /** Records that still hold, of directories that may lie above a change. */
  unchanged: Map<Path, IndexRecord>;
  /** Paths that changed type under our hands. */
  unstable: Path[];
  /** Files that may have changed. */
  unread: FileBatch[];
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
