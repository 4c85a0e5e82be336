/** What is to be built in a staging directory, which nobody else can reach. */

import type { Path } from "../../layers/encoding/paths.js";
import { nameOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry, Time } from "../../layers/entry.js";
import { PLAIN_DIRECTORY } from "../../layers/entry.js";
import type { ShortfallRow } from "../../store/catalog/directories.js";
import type { Place } from "../directory.js";
import type { Origin } from "../opener.js";
import type { IndexFile } from "../scan/index-file.js";
import type { Policy } from "../set-metadata.js";
import type { Stamp } from "../timestamp.js";

export interface Site {
  staging: Place;
  policy: Policy;
  /** A directory whose files are copied, in place of stored content. The stamp is from before any was. */
  source?: { origin: Origin; index?: IndexFile; stamp: Stamp };
}

export interface Item {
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
export function whiteoutAt(path: Path): Item {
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
  shortfalls: ShortfallRow[];
  records: [Path, Uint8Array][];
  /** Set if nothing in it has a name that a git repository or worktree must have. */
  lacksGit?: boolean;
}

/** Another name for something in the staging directory or, if `place` says so, in the workspace. */
export interface LinkItem extends Item {
  original: { place?: Place; at: Path };
}
