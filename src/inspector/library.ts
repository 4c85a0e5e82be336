import type {
  Area,
  ByteRange,
  Change,
  ChangesOptions,
  FileTree,
  Problem,
  Snapshot,
  SnapshotReader,
} from "../index.js";
import type { About, Advance, Failure, Gap, Place } from "./protocol.js";

/** The gap that a FIFO or a device leaves in a zip. */
export function notZipped(path: string): Gap {
  return { path, message: "A zip cannot hold it." };
}

export interface Call {
  signal: AbortSignal;
  onProgress(progress: Advance): void;
  onGap(gap: Gap): void;
}

export interface Files extends Pick<FileTree, "readdir"> {
  read(path: string, range: ByteRange): AsyncIterable<Uint8Array>;
  close(): Promise<void>;
}

export interface Which extends Pick<ChangesOptions, "area" | "paths"> {
  /** Changes with more names in their path than this are not needed, and may be left out. */
  maxDepth?: number;
}

/** All that the inspector needs of a store or an image. Nothing here writes. */
export interface Library extends Pick<SnapshotReader, "get" | "tree"> {
  about(call: Call): Promise<About>;
  files(snapshot: string, area: Area, call: Call): Promise<Files>;
  diff(a: string | null, b: string, which: Which, call: Call): AsyncIterable<Change>;
  /** The nearest snapshot, from the place's own up, that changed the content of its path. */
  lastChange(place: Place, call: Call): Promise<Snapshot | undefined>;
  zip(place: Place, call: Call): AsyncIterable<Uint8Array>;
  verify(call: Call): Promise<Problem[]>;
  /** Anything thrown, as the user should read it. */
  explain(error: unknown): Failure;
}
