/** What is to be built in a staging directory, which nobody else can reach. */

import type { Path } from "../../layers/encoding/paths.js";
import { nameOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry, Time } from "../../layers/entry.js";
import { PLAIN_DIRECTORY } from "../../layers/entry.js";
import type { UnappliedRow } from "../../store/catalog/directories.js";
import type { DirectoryHandle } from "../directory.js";
import type { Origin } from "../opener.js";
import type { IndexFile } from "../scan/index-file.js";
import type { Policy } from "../set-metadata.js";
import type { Timestamp } from "../timestamp.js";

export interface StageTarget {
  staging: DirectoryHandle;
  policy: Policy;
  /** A directory whose files are copied, in place of stored content. The stamp is from before any was. */
  source?: { origin: Origin; index?: IndexFile; timestamp: Timestamp };
}

export interface StageItem {
  /** Where it will be in the workspace, and where it is built. */
  path: Path;
  at: Path;
  entry: Entry;
  isWhiteout?: true;
  /** In place of its own mtime. */
  touchedAt?: Time;
  /** A file in the staging directory that has its bytes already, and the metadata to give it. */
  ready?: { at: Path; entry: Entry };
}

/** What overlayfs takes to mean that a path is gone. */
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
  shortfalls: UnappliedRow[];
  records: [Path, Uint8Array][];
  /** Set if nothing in it has a name that a git repository or worktree must have. */
  lacksGit?: boolean;
}

/** Another name for something in the staging directory or, if `place` says so, in the workspace. */
export interface LinkItem extends StageItem {
  original: { place?: DirectoryHandle; at: Path };
}
