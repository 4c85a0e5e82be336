/**
 * What a model is told when a call fails. The library's own messages name the host's paths, its processes and other
 * threads, so they stay behind in `cause`.
 */
import { type ErrorCode, type ErrorDetails, VarveError } from "../index.js";

/** Frameworks pass on only the message, so it starts with the code. */
export class Refusal extends VarveError {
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
  WORKSPACE_EXISTS: "The thread that the fork was to make exists already. Nothing was changed.",
  WORKSPACE_NOT_FOUND: "This thread has no sandbox.",
  WRITER_CONFLICT: "A run is writing to the sandbox. Try again when it has ended.",
};

/** A refusal that says nothing but what its code means. */
export function refusal(code: ErrorCode, cause?: unknown): Refusal {
  return new Refusal(code, ADVICE[code] ?? "The host could not do this, and has the reason.", {}, cause);
}

export function capReached(limit: "saves" | "forks", max: number): Refusal {
  const what = limit === "saves" ? "checkpoints" : "forks";
  return new Refusal("LIMIT_EXCEEDED", `This thread has all the ${what} that it may have (${max}).`, {
    limit,
    max,
  });
}

export function hookFailed(hook: string, cause: unknown, outcome = "Nothing was changed."): Refusal {
  return new Refusal("ABORTED", `The host's ${hook} failed. ${outcome}`, { hook }, cause);
}

export function forModel(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (!(error instanceof VarveError)) return refusal("IO", error);
  // One of ours that was thrown in a hook.
  if (error.cause instanceof Refusal) return error.cause;
  const { hook, result, reason } = error.details;
  if (typeof hook === "string") return hookFailed(hook, error, result ? "The files were restored." : undefined);
  if (reason === "open-for-writing" || reason === "unstable") {
    const files = (error.details.paths as string[])
      .slice(0, 3)
      .map((path) => JSON.stringify(path))
      .join(", ");
    return new Refusal(
      error.code,
      `A process is writing ${files}. Nothing was changed. Stop it, and try again.`,
      { reason },
      error,
    );
  }
  // A fork finds its directory taken before it finds its name taken.
  return refusal(reason === "not-empty" ? "WORKSPACE_EXISTS" : error.code, error);
}
