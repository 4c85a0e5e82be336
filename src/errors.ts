export type ErrorCode =
  | "ABORTED"
  | "AMBIGUOUS_REF"
  | "APPLY_CONFLICT"
  | "CORRUPT_DATA"
  | "EMPTY_WORKSPACE"
  | "INVALID_ARGUMENT"
  | "INVALID_IMAGE"
  | "IO"
  | "LIMIT_EXCEEDED"
  | "NOTHING_TO_UNDO"
  | "NOT_RUNNING"
  | "PATH_NOT_FOUND"
  | "QUOTA_EXCEEDED"
  | "REMOTE_CONFLICT"
  | "SNAPSHOT_IN_USE"
  | "SNAPSHOT_NOT_FOUND"
  | "SNAPSHOT_NOT_RESTORABLE"
  | "SNAPSHOT_SHARED"
  | "STORE_BUSY"
  | "UNSAVED_CHANGES"
  | "UNSUPPORTED"
  | "WORKSPACE_BUSY"
  | "WORKSPACE_EXISTS"
  | "WORKSPACE_NOT_FOUND"
  | "WRITER_CONFLICT";

/** Distinguishes the cases that share an error code. */
export type ErrorReason =
  | "ambiguous"
  | "bad-answer"
  | "bad-endpoint"
  | "bad-url"
  | "called-from-hook"
  | "cannot-adopt"
  | "closed"
  | "contention"
  | "contradiction"
  | "credentials"
  | "denied"
  | "empty"
  | "encrypted"
  | "escape"
  | "filesystem"
  | "foreign"
  | "format"
  | "half-swapped"
  | "hard-link"
  | "has-history"
  | "id-conflict"
  | "in-history"
  | "inside-store"
  | "keeps-nothing"
  | "kernel"
  | "key-in-use"
  | "malformed"
  | "media-type"
  | "member-type"
  | "missing-addon"
  | "missing-base"
  | "missing-directory"
  | "missing-key"
  | "missing-package"
  | "mistyped-key"
  | "mount-busy"
  | "mounted-elsewhere"
  | "name"
  | "name-collision"
  | "needs-base"
  | "nested-workspace"
  | "newer-format"
  | "no-bucket"
  | "no-conditional-writes"
  | "no-credentials"
  | "no-image"
  | "no-room-for-undo"
  | "no-store"
  | "no-such-key"
  | "not-a-directory"
  | "not-a-file"
  | "not-a-store"
  | "not-an-export"
  | "not-empty"
  | "not-encrypted"
  | "not-mounted"
  | "not-on-remote"
  | "not-permitted"
  | "open-for-writing"
  | "other-owner"
  | "other-privileges"
  | "platform"
  | "read-only"
  | "region"
  | "removed"
  | "stale"
  | "stale-layers"
  | "tag-moved"
  | "tagged"
  | "thin-image"
  | "timeout"
  | "unavailable"
  | "unreachable"
  | "unstable"
  | "usage"
  | "whiteout"
  | "wrong-key";

/** Which limit a `LIMIT_EXCEEDED` is about. */
export type ErrorLimit =
  | "bytes"
  | "config"
  | "depth"
  | "entries"
  | "file-size"
  | "forks"
  | "header"
  | "ignore-file"
  | "json"
  | "json-depth"
  | "keys"
  | "layers"
  | "manifest"
  | "manifests"
  | "metadata"
  | "name"
  | "number"
  | "path"
  | "pattern"
  | "read-file"
  | "record"
  | "remote-objects"
  | "saves"
  | "store-path"
  | "target"
  | "text"
  | "window"
  | "xattr";

/** Plain JSON data, whose fields depend on the code. Later versions may add fields, reasons and limits. */
export interface ErrorDetails {
  reason?: ErrorReason;
  limit?: ErrorLimit;
  [field: string]: unknown;
}

/** These errors go away when another call or process finishes. */
const RETRYABLE: ReadonlySet<ErrorCode> = new Set(["STORE_BUSY", "WORKSPACE_BUSY", "WRITER_CONFLICT"]);

/** Every failure of the library. Branch on `code` and `details`; the message is for people. */
export class VarveError extends Error {
  override readonly name = "VarveError";
  readonly code: ErrorCode;
  readonly details: ErrorDetails;
  /** Whether the same call may succeed later, with nothing changed by the caller. */
  readonly retryable: boolean;

  constructor(
    code: ErrorCode,
    message: string,
    details: ErrorDetails = {},
    options: { cause?: unknown; retryable?: boolean } = {},
  ) {
    super(message, options.cause === undefined ? undefined : { cause: options.cause });
    this.code = code;
    this.details = details;
    this.retryable = options.retryable ?? RETRYABLE.has(code);
  }

  toJSON(): { code: ErrorCode; message: string; details: ErrorDetails; retryable: boolean } {
    return { code: this.code, message: this.message, details: this.details, retryable: this.retryable };
  }
}

/** Quotes a name for a message, so that control characters in it cannot reach a terminal. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(/[\u007f-\u009f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
}

export function invalid(message: string, details?: ErrorDetails): VarveError {
  return new VarveError("INVALID_ARGUMENT", message, details);
}

/**
 * `what` says what is wrong. It is also in `details.damage`, for a caller that can name the source of the bytes.
 */
export function corrupt(what: string, details?: ErrorDetails, cause?: unknown): VarveError {
  const message = `Stored data is damaged: ${what}. Run verify to see what it affects, and repair to fix it.`;
  return new VarveError("CORRUPT_DATA", message, { ...details, damage: what }, { cause });
}

/** Returns the description of the damage, or undefined if the error is not about damaged data. */
export function damageIn(error: unknown): string | undefined {
  return error instanceof VarveError ? (error.details.damage as string | undefined) : undefined;
}

/** A `catch` handler that returns undefined for damaged data, and rethrows any other error. */
export function unlessDamage(error: unknown): undefined {
  if (damageIn(error) === undefined) throw error;
  return undefined;
}

/** The error for a number that the formats could write, but not read back exactly. */
export function tooLarge(what: string): VarveError {
  const message = `${what} is beyond what a snapshot can record. Correct or exclude the files that cause it.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "number", max: Number.MAX_SAFE_INTEGER });
}

export function invalidImage(what: string, details?: ErrorDetails, cause?: unknown): VarveError {
  const message = `The image cannot be read: ${what}. Copy or export it again.`;
  return new VarveError("INVALID_IMAGE", message, { ...details, damage: what }, { cause });
}

export function newerFormat(what: string, found: number, supported: number): VarveError {
  const message = `${what} has format version ${found}, and this varve reads up to ${supported}. Upgrade varve.`;
  return new VarveError("UNSUPPORTED", message, { reason: "newer-format", found, supported });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted)
    throw new VarveError("ABORTED", "The operation was cancelled.", {}, { cause: signal.reason });
}

/** libuv has no names for these. The numbers are those of Linux, and then of macOS. */
const UNNAMED_ERRORS = new Map<unknown, string>([
  [-122, "EDQUOT"],
  [-116, "ESTALE"],
  [-69, "EDQUOT"],
  [-70, "ESTALE"],
]);

/** The `code` of a system or SQLite error, such as "ENOENT". */
export function errnoOf(error: unknown): string | undefined {
  if (error instanceof VarveError) return error.details.errno as string | undefined;
  const { code, errno } = (error ?? {}) as { code?: unknown; errno?: unknown };
  if (typeof code === "string" && /^unknown/i.test(code)) return UNNAMED_ERRORS.get(errno) ?? code;
  return typeof code === "string" ? code : undefined;
}

const NO_SPACE = "no space is left on the device. Free some and try again";
const NO_PERMISSION = "permission denied. Correct its permissions and try again";
const NO_DESCRIPTORS = "too many files are open. Raise the limit (ulimit -n) and try again";
const ADVICE: Record<string, string> = {
  EACCES: NO_PERMISSION,
  EPERM: NO_PERMISSION,
  ENOSPC: NO_SPACE,
  EDQUOT: "no space is left within the disk quota. Free some and try again",
  SQLITE_FULL: NO_SPACE,
  EMFILE: NO_DESCRIPTORS,
  ENFILE: NO_DESCRIPTORS,
  ENOENT: "it does not exist",
  EROFS: "the filesystem is read-only",
  EIO: "the device reported an I/O error. Check the disk and try again",
  // SQLite hides the system's error.
  SQLITE_IOERR_SHMOPEN: NO_SPACE,
  SQLITE_IOERR_SHMSIZE: NO_SPACE,
  SQLITE_CANTOPEN:
    "the catalog cannot be opened. Check its permissions, the free space and the limit on open files (ulimit -n)",
};

/**
 * Turns anything thrown into a VarveError. `action` completes "Cannot ...", and `path` is the object of the action.
 * The path is added to errors about damage or about a limit on one entry; any other VarveError passes unchanged.
 */
export function failure(error: unknown, action = "complete the operation", path?: string): VarveError {
  const subject = path === undefined ? action : `${action} ${quote(path)}`;
  if (error instanceof VarveError) {
    const wantsPath =
      damageIn(error) !== undefined || error.details.limit === "number" || error.details.limit === "xattr";
    if (!wantsPath || path === undefined || "path" in error.details) return error;
    const message = `Cannot ${subject}. ${error.message}`;
    return new VarveError(error.code, message, { ...error.details, path }, { cause: error.cause });
  }
  const errno = errnoOf(error);
  const text = error instanceof Error ? error.message : String(error);
  if (errno?.startsWith("SQLITE_CORRUPT") || errno === "SQLITE_NOTADB") {
    return corrupt(`the catalog cannot be read (${text})`, { errno }, error);
  }
  const named = path ?? (error as { path?: string } | null | undefined)?.path;
  const where = path === undefined && named !== undefined ? `${subject} at ${quote(String(named))}` : subject;
  const details = { ...(errno && { errno }), ...(named !== undefined && { path: String(named) }) };
  const advice = ADVICE[errno ?? ""] ?? (errno?.startsWith("SQLITE_IOERR") ? ADVICE.EIO : text);
  return new VarveError("IO", `Cannot ${where}: ${advice}.`, details, { cause: error });
}
