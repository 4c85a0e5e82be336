/** The readers of packs and trees speak of stored data. These say whose it is. */
import { damageIn, failure, VarveError } from "../../errors.js";

/** Lets damage pass as a value, where one damaged thing must not stop the rest. */
export function damageOrThrow(error: unknown): VarveError {
  if (damageIn(error) === undefined) throw error;
  return error as VarveError;
}

/** The same error, with more details. */
export function withDetails(error: unknown, details: VarveError["details"]): unknown {
  if (!(error instanceof VarveError) || damageIn(error) === undefined) return error;
  return new VarveError(error.code, error.message, { ...error.details, ...details }, { cause: error.cause });
}

/** Damage that names a store, or a pack of one, is not the remote's. */
export function asRemoteError(url: string, error: unknown): VarveError {
  const known = failure(error, "use the remote");
  const { path, ...details } = known.details;
  if (known.code !== "CORRUPT_DATA" || details.store || details.pack || details.remote) return known;
  const subject = details.tag
    ? `, at the tag ${details.tag}`
    : details.snapshot
      ? `, at the snapshot ${details.snapshot}`
      : "";
  const message = `The remote ${url} is damaged${subject}: ${damageIn(known)}. Verify it to see what that affects, and push those snapshots again with full.`;
  const blamed = new VarveError("CORRUPT_DATA", message, { ...details, remote: url }, { cause: known.cause });
  return failure(blamed, "read", path as string | undefined);
}
