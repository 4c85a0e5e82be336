/**
 * A version vector records which snapshots' changes a set of files contains. Parent links cannot, because a removal
 * changes them and an apply adds none.
 *
 * A line is a series of snapshots that one workspace took, each on top of the last. A fork starts a new line, and
 * so does continuing from an earlier snapshot. A vector gives the latest snapshot that the files contain from each
 * line.
 */

/** A position on a line: a snapshot, together with all earlier ones on the line. */
export interface Head {
  /** The id of the line's first snapshot. */
  line: string;
  /** When the line's first snapshot was taken. */
  began: number;
  /**
   * The position on the line, from 1. A snapshot without a vector is its own line with count 0, and only its parent
   * links give its history.
   */
  count: number;
  id: string;
  /**
   * With count 0: a format 1 workspace had this snapshot active, perhaps only because its real base was removed.
   */
  gap?: "possible" | "likely";
  /** Set if `id` is not a snapshot's, but that of a fork that began with unsaved work. */
  unsaved?: true;
}

/**
 * Paths whose history differs from that of the other files. If several regions cover a path, the nearest counts.
 */
export interface Region {
  paths: string[];
  /** These replace the vector's heads on the same lines, and add to the others. */
  heads: Head[];
  /** Lines from which these paths contain nothing. */
  lacks?: string[];
}

export interface VersionVector {
  /** The files' own line comes first, and then the others, most recently added first. */
  heads: Head[];
  /** Ordered with the most recent apply first. */
  partial?: Region[];
  /** Lines that began up to this time may have been dropped to limit the vector's size. */
  forgotten?: number;
}

export const MAX_HEADS = 128;
export const MAX_PARTIAL = 32;
export const MAX_REGION_PATHS = 4096;
