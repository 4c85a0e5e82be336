/**
 * Whose work some files hold. Parents cannot say that: a removal changes them, and an apply adds none. So snapshots are
 * counted along lines, and a record lists how far along each line it is. A line is the snapshots that a workspace took
 * one on top of the other; a fork begins a new one, and so does going on from an earlier snapshot.
 */

/** A snapshot, which stands for all up to it on its line. */
export interface Head {
  /** The id of the line's first snapshot. */
  line: string;
  /** When that was taken. */
  began: number;
  /** From 1. A snapshot that has no vector is a line by itself with 0, and only its parents tell more. */
  count: number;
  id: string;
  /** With 0: a workspace of format 1 rested on it, and may have come there by the removal of its real base. */
  gap?: "possible" | "likely";
  /** Set if `id` is no snapshot's, but that of a fork which began with unsaved work. */
  unsaved?: true;
}

/** Paths that hold more or less than the rest. Where several are above a path, the nearest counts. */
export interface Region {
  paths: string[];
  /** In place of the vector's own on the same lines, or besides them. */
  heads: Head[];
  /** Lines of which they hold nothing. */
  lacks?: string[];
}

export interface VersionVector {
  /** The files' own line first, then the others, the last one gained first. */
  heads: Head[];
  /** The last apply first. */
  partial?: Region[];
  /** Lines that began up to this time may have been dropped for room. */
  forgotten?: number;
}

export const MAX_HEADS = 128;
export const MAX_PARTIAL = 32;
export const MAX_REGION_PATHS = 4096;
