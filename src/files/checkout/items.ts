/** Describes what to build in a staging directory, which no other user can access. */

import type { Path } from "../../layers/encoding/paths.js";
import { nameOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry, Time } from "../../layers/entry.js";
import { PLAIN_DIRECTORY } from "../../layers/entry.js";
import type { EncodedRecord, UnappliedRow } from "../../store/catalog/directories.js";
import type { DirectoryHandle } from "../directory.js";
import type { Origin } from "../opener.js";
import type { IndexFile } from "../scan/index-file.js";
import type { Policy } from "../set-metadata.js";
import type { Timestamp } from "../timestamp.js";

export interface StageTarget {
  staging: DirectoryHandle;
  policy: Policy;
  /**
   * A directory to copy files from, instead of reading stored content. The timestamp is taken before the first
   * copy.
   */
  source?: { origin: Origin; index?: IndexFile; timestamp: Timestamp };
}

export interface StageItem {
  /** `path` is the item's final path in the workspace, and `at` is its path in the staging directory. */
  path: Path;
  at: Path;
  entry: Entry;
  isWhiteout?: true;
  /** Overrides the entry's mtime. */
  touchedAt?: Time;
  /** A file in the staging directory that already has the content, and the metadata to apply to it. */
  ready?: { at: Path; entry: Entry };
}

/** A whiteout tells overlayfs that a path is deleted. */
export function whiteoutAt(path: Path): StageItem {
  const entry = {
    type: "char-device",
    name: nameOf(path),
    link: ROOT,
    ...PLAIN_DIRECTORY,
    major: 0,
    minor: 0,
  } as const;
  return { path, at: path, entry, isWhiteout: true };
}

export interface StageOutput {
  unapplied: UnappliedRow[];
  records: [Path, EncodedRecord][];
  /** True if no staged entry is named `.git` or `HEAD`, so that there can be no git repository or worktree. */
  lacksGit?: boolean;
}

/** A hard link to a file in the staging directory or, if `original` has a directory handle, in the workspace. */
export interface LinkItem extends StageItem {
  original: { handle?: DirectoryHandle; at: Path };
}
