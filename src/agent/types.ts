/** The public types of `varve/agent`. */
import type { ApplyConflict, Change, ChangeCounts, FreezeHooks, OnConflict, Workspace, Writer } from "../index.js";

export interface SnapshotToolsOptions extends FreezeHooks {
  /** The name of the workspace that the tools are bound to. */
  threadId: string;
  /** Recorded with each checkpoint, as the label `runId`. */
  runId?: string;
  /** Names the thread that a fork makes. Default: a random UUID. */
  createThreadId?: () => string | Promise<string>;
  /** The directory of that thread. Default: one in the store. */
  forkPath?: (threadId: string) => string;
  /** Called once a fork exists, and awaited. If it throws, the fork stays. */
  onForked?: (fork: ForkedCheckpoint & { sourceThreadId: string; workspace: Workspace }) => unknown;
  /** The lease of the run, which lets the tools save, revert and apply while it is held. */
  writer?: Writer;
  /** Tools to offer beside save, fork and read. */
  include?: readonly ("list" | "diff" | "revert" | "apply")[];
  /** How many checkpoints the tools may have saved in this thread. They are counted in the store, across runs. */
  maxSaves?: number;
  /** How many forks of this thread may exist, counted likewise. */
  maxForks?: number;
  /** False makes fork and revert restore files alone, without the state directory. */
  state?: boolean;
}

export type JsonSchema = {
  type: "object";
  properties: Record<string, { type: "string"; description: string; minLength: number; maxLength: number }>;
  required: string[];
  additionalProperties: false;
};

/** A plain JSON Schema that is also a Standard Schema, by one property that `JSON.stringify` does not see. */
export type InputSchema<Input> = JsonSchema & {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly types?: { readonly input: Input; readonly output: Input } | undefined;
    readonly validate: (value: unknown) => { value: Input; issues?: undefined } | { issues: { message: string }[] };
    readonly jsonSchema: { readonly input: () => JsonSchema; readonly output: () => JsonSchema };
  };
};

/** `execute` checks its input, and rejects with a `VarveError` whose message is fit for the model. */
export interface Tool<Name extends string, Input, Output> {
  name: Name;
  description: string;
  inputSchema: InputSchema<Input>;
  execute(input: Input, context?: { abortSignal?: AbortSignal | undefined }): Promise<Output>;
}

export interface SavedCheckpoint {
  checkpointId: string;
  label: string;
  threadId: string;
}

export interface ForkedCheckpoint {
  checkpointId: string;
  destinationThreadId: string;
}

export interface Artifact {
  checkpointId: string;
  path: string;
  name: string;
  size: number;
  mediaType: string;
  /** `sha256:...` of the bytes. Over 4 GiB, the file's `contentId` instead. */
  hash: string;
}

export interface CheckpointList {
  /** Newest first. */
  checkpoints: {
    checkpointId: string;
    label: string | null;
    createdAt: string;
    active: boolean;
    origin: boolean;
  }[];
  truncated: boolean;
}

/** A directory that was added or deleted whole is listed once. */
export interface ChangeList {
  changes: Pick<Change, "path" | "kind" | "leftOut">[];
  truncated: boolean;
  /** Of all paths, also those inside such a directory and those that were cut off. */
  totals: ChangeCounts;
}

export type SaveTool = Tool<"save_sandbox_snapshot", { label: string }, SavedCheckpoint>;
export type ForkTool = Tool<"fork_sandbox_snapshot", { checkpointId?: string }, ForkedCheckpoint>;
export type ArtifactTool = Tool<"read_sandbox_snapshot_artifact", { checkpointId: string; path: string }, Artifact>;
export type ListTool = Tool<"list_sandbox_snapshots", { before?: string }, CheckpointList>;
export type DiffTool = Tool<
  "diff_sandbox_snapshots",
  { from?: string; to?: string; path?: string; format?: "names" | "patch" },
  ChangeList & { from: string; to: string | null; patch?: string; patchTruncated?: boolean }
>;
export type RevertTool = Tool<
  "revert_sandbox_snapshot",
  { checkpointId: string; path?: string },
  ChangeList & { checkpointId: string; keptPaths: number }
>;
export type ApplyTool = Tool<
  "apply_sandbox_snapshot",
  { threadId?: string; checkpointId?: string; path?: string; onConflict?: OnConflict },
  ChangeList & { checkpointId: string; conflicts: ApplyConflict[]; keptPaths: number }
>;

export type SnapshotTool = SaveTool | ForkTool | ArtifactTool | ListTool | DiffTool | RevertTool | ApplyTool;
