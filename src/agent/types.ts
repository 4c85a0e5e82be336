/** The public types of `varve/agent`. */
import type { ApplyConflict, Change, ChangeCounts, FreezeHooks, OnConflict, Workspace, Writer } from "../index.js";

export interface SnapshotToolsOptions extends FreezeHooks {
  /** The name of the workspace that the tools are bound to. */
  threadId: string;
  /** Recorded with each checkpoint, as the label `runId`. */
  runId?: string;
  /** Returns the name of a fork's new thread. Default: a random UUID. */
  createThreadId?: () => string | Promise<string>;
  /** Returns the directory of a fork's new thread. Default: a directory in the store. */
  forkPath?: (threadId: string) => string;
  /** Called and awaited once a fork exists. If it throws, the fork is kept. */
  onForked?: (fork: ForkedCheckpoint & { sourceThreadId: string; workspace: Workspace }) => unknown;
  /** The writer lease of the current run. Pass it so that the tools can save, revert and apply while it is held. */
  writer?: Writer;
  /** Tools to offer in addition to save, fork and read. */
  include?: readonly ("list" | "diff" | "revert" | "apply")[];
  /** The most checkpoints that the tools may save in this thread. They are counted in the store, across runs. */
  maxSaves?: number;
  /** The most forks of this thread that may exist, also counted in the store. */
  maxForks?: number;
  /** If false, fork and revert restore only the files, and not the state directory. */
  state?: boolean;
}

export type JsonSchema = {
  type: "object";
  properties: Record<
    string,
    { type: "string" | ["string", "null"]; description: string; minLength: number; maxLength: number }
  >;
  required: string[];
  additionalProperties: false;
};

/** A plain JSON Schema that is also a Standard Schema, through a property that `JSON.stringify` skips. */
export type InputSchema<Input> = JsonSchema & {
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly types?: { readonly input: Input; readonly output: Input } | undefined;
    readonly validate: (value: unknown) => { value: Input; issues?: undefined } | { issues: { message: string }[] };
    readonly jsonSchema: { readonly input: () => JsonSchema; readonly output: () => JsonSchema };
  };
};

/** `execute` validates its input, and rejects with a `VarveError` whose message is safe to show to the model. */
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
  /** The content's hash, as `sha256:...`. For a file over 4 GiB, it is the file's `contentId` instead. */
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
  /** Counts all paths, including those inside such a directory and those truncated from the list. */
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
