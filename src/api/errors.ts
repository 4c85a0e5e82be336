import type { ErrorCode, ErrorLimit, VarveError } from "../errors.js";
import type { ApplyConflict } from "./apply.js";
import type { Area } from "./common.js";
import type { Holder } from "./snapshots.js";
import type { RevertResult } from "./workspaces.js";

interface InWorkspace {
  /** The workspace's id. */
  workspace: string;
  name: string;
}

/** The fields of `details` for each code. The errors of the agent tools keep these in their `cause`. */
export interface DetailsByCode {
  ABORTED: { hook?: "freeze" | "thaw"; result?: RevertResult };
  AMBIGUOUS_REF: { ref: string; matches: { id: string; name?: string | null }[] };
  APPLY_CONFLICT: { snapshot: string; base: string | null; conflicts: ApplyConflict[] };
  CORRUPT_DATA: { damage?: string; path?: string; snapshot?: string; remote?: string };
  EMPTY_WORKSPACE: { workspace: string; path: string };
  INVALID_ARGUMENT: { argument?: string; path?: string };
  INVALID_IMAGE: { damage?: string };
  IO: { errno?: string; path?: string; remote?: string; status?: number };
  LIMIT_EXCEEDED: { limit: ErrorLimit; max: number; path?: string; argument?: string };
  NOTHING_TO_UNDO: { id?: string };
  NOT_RUNNING: InWorkspace;
  PATH_NOT_FOUND: { path: string };
  QUOTA_EXCEEDED: { quotaBytes: number; usedBytes: number; neededBytes: number };
  REMOTE_CONFLICT: { remote?: string };
  SNAPSHOT_IN_USE: { snapshot: string; holders: Holder[] };
  SNAPSHOT_NOT_FOUND: { ref: string };
  SNAPSHOT_NOT_RESTORABLE: { mismatches: { key: string; recorded: string | null; current: string | null }[] };
  SNAPSHOT_SHARED: { snapshot: string; children: string[]; workspaces: string[] };
  STORE_BUSY: { pack?: string };
  UNSAVED_CHANGES: InWorkspace & { area?: Area; path?: string; paused?: boolean };
  UNSUPPORTED: { found?: number; supported?: number };
  WORKSPACE_BUSY: Partial<InWorkspace> & { area?: Area; paths?: string[] };
  WORKSPACE_EXISTS: InWorkspace & { path: string };
  WORKSPACE_NOT_FOUND: { workspace: string };
  WRITER_CONFLICT: InWorkspace & { pid?: number };
}

/** An error whose `details` narrow with a test of its `code`. */
export type CodedError<Code extends ErrorCode = ErrorCode> = Code extends unknown
  ? VarveError & { readonly code: Code; readonly details: DetailsByCode[Code] }
  : never;
