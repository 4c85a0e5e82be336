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
import type { About, Failure, Gap, Progress, SnapshotPath } from "./protocol.js";

/** Reports a FIFO or device that was left out of a zip. */
export function notZipped(path: string): Gap {
  return { path, message: "A zip cannot hold it." };
}

export interface Call {
  signal: AbortSignal;
  onProgress(progress: Progress): void;
  onGap(gap: Gap): void;
}

export interface Files extends Pick<FileTree, "readdir"> {
  read(path: string, range: ByteRange): AsyncIterable<Uint8Array>;
  close(): Promise<void>;
}

export interface DiffScope extends Pick<ChangesOptions, "area" | "paths"> {
  /** Changes whose path has more components than this are not needed, and may be left out. */
  maxDepth?: number;
}

/** The read-only operations that the inspector needs from a store or an image. */
export interface Backend extends Pick<SnapshotReader, "get" | "tree"> {
  /** `key` is that of an encrypted image. */
  about(call: Call, key?: string): Promise<About>;
  files(snapshot: string, area: Area, call: Call): Promise<Files>;
  diff(a: string | null, b: string, which: DiffScope, call: Call): AsyncIterable<Change>;
  /**
   * The nearest snapshot that changed the path's content, starting at the given snapshot and following its parents.
   */
  lastChange(target: SnapshotPath, call: Call): Promise<Snapshot | undefined>;
  zip(target: SnapshotPath, call: Call): AsyncIterable<Uint8Array>;
  verify(call: Call): Promise<Problem[]>;
  /** Converts a thrown value to an error for the user. */
  explain(error: unknown): Failure;
}
