/**
 * The errors that a model sees. The library's messages can name host paths, processes and other threads, so they
 * are only kept in `cause`.
 */
import { type ErrorCode, type ErrorDetails, VarveError } from "../index.js";

/** Agent frameworks pass only the message on to the model, so the message starts with the code. */
export class ToolError extends VarveError {
  constructor(code: ErrorCode, advice: string, details: ErrorDetails = {}, cause?: unknown) {
    super(code, `${code}: ${advice}`, details, { cause, retryable: (cause as VarveError | undefined)?.retryable });
  }
}

const ADVICE: Partial<Record<ErrorCode, string>> = {
  ABORTED: "The call was cancelled.",
  EMPTY_WORKSPACE: "The sandbox has no files to save yet.",
  NOT_RUNNING: "The sandbox is paused.",
  PATH_NOT_FOUND: "There is no such path. Paths start at the sandbox's root.",
  QUOTA_EXCEEDED: "There is no room for another checkpoint.",
  SNAPSHOT_NOT_FOUND: "This thread has no such checkpoint. Use an id or a label that saving one returned.",
  SNAPSHOT_NOT_RESTORABLE:
    "That checkpoint was saved on another kind of machine, and cannot be restored on this one.",
  STORE_BUSY: "The storage is busy. Try again.",
  WORKSPACE_BUSY: "The sandbox is running, and must be stopped first.",
  WORKSPACE_EXISTS: "A thread with the fork's name already exists. Nothing was changed.",
  WORKSPACE_NOT_FOUND: "This thread has no sandbox.",
  WRITER_CONFLICT: "A run is writing to the sandbox. Try again when it has ended.",
};

/** An error with the generic message for its code. */
export function toolError(code: ErrorCode, cause?: unknown): ToolError {
  return new ToolError(code, ADVICE[code] ?? "The call failed. Only the host has the details.", {}, cause);
}

export function capReached(limit: "saves" | "forks", max: number): ToolError {
  const what = limit === "saves" ? "checkpoints" : "forks";
  return new ToolError("LIMIT_EXCEEDED", `This thread has reached its limit of ${what} (${max}).`, {
    limit,
    max,
  });
}

export function hookFailed(hook: string, cause: unknown, outcome = "Nothing was changed."): ToolError {
  return new ToolError("ABORTED", `The host's ${hook} failed. ${outcome}`, { hook }, cause);
}

export function forModel(error: unknown): ToolError {
  if (error instanceof ToolError) return error;
  if (!(error instanceof VarveError)) return toolError("IO", error);
  // A `ToolError` thrown inside a hook arrives wrapped by the library.
  if (error.cause instanceof ToolError) return error.cause;
  const { hook, result, reason } = error.details;
  if (typeof hook === "string") return hookFailed(hook, error, result ? "The files were restored." : undefined);
  if (reason === "open-for-writing" || reason === "unstable") {
    const files = (error.details.paths as string[])
      .slice(0, 3)
      .map((path) => JSON.stringify(path))
      .join(", ");
    return new ToolError(
      error.code,
      `A process is writing ${files}. Nothing was changed. Stop it, and try again.`,
      { reason },
      error,
    );
  }
  // Creating a fork checks the directory before the name, so a duplicate name can show up as "not-empty".
  return toolError(reason === "not-empty" ? "WORKSPACE_EXISTS" : error.code, error);
}
