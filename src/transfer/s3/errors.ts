/** Pack and tree readers report damage without saying where the data is stored. These helpers attribute it. */
import { damageIn, failure, VarveError } from "../../errors.js";

/** Returns a damage error as a value and rethrows any other, for work that must continue past a damaged item. */
export function damageOrThrow(error: unknown): VarveError {
  if (damageIn(error) === undefined) throw error;
  return error as VarveError;
}

/** Adds details to a damage error. Any other error is returned unchanged. */
export function withDetails(error: unknown, details: VarveError["details"]): unknown {
  if (!(error instanceof VarveError) || damageIn(error) === undefined) return error;
  return new VarveError(error.code, error.message, { ...error.details, ...details }, { cause: error.cause });
}

/** Attributes damage to the remote, unless the error already names a store, a store's pack or a remote. */
export function asRemoteError(url: string, error: unknown): VarveError {
  const known = failure(error, "use the remote");
  const { path, ...details } = known.details;
  if (known.code !== "CORRUPT_DATA" || details.store || details.pack || details.remote) return known;
  const subject = details.tag
    ? `, at the tag ${details.tag}`
    : details.snapshot
      ? `, at the snapshot ${details.snapshot}`
      : "";
  const message = `The remote ${url} is damaged${subject}: ${damageIn(known)}. Verify it to see what that affects, and push those snapshots again with full: true.`;
  const attributed = new VarveError("CORRUPT_DATA", message, { ...details, remote: url }, { cause: known.cause });
  return failure(attributed, "read", path as string | undefined);
}
