import type { ErrorCode } from "../errors.js";

/** The name of the `node:diagnostics_channel` on which each operation is published when it ends. */
export const OPERATION_CHANNEL = "varve:operation";

/** It holds no argument, no path inside a workspace, and no content. */
export interface OperationEvent {
  /** The object and the method, such as "workspace.snapshot" or "store.gc", or a function, such as "exportImage". */
  operation: string;
  /** The store's path. Null for a call on a remote, an image or a view. */
  store: string | null;
  /** The workspace that the call was made on, or that it made, found or destroyed. */
  workspace: { id: string; name: string } | null;
  /** Includes any wait for a lock. For an iteration or a stream, it lasts until the end of that. */
  durationMs: number;
  /** What the call stored, sent, exported, read, freed, or wrote to a workspace. 0 for any other call. */
  bytes: number;
  outcome: "ok" | "error";
  code: ErrorCode | null;
}
