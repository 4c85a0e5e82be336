/** The errors for input that is not an image, or is a damaged image. */
import { damageIn, failure, invalidImage, VarveError } from "../errors.js";

export function notAnImage(why: string): VarveError {
  return new VarveError("INVALID_IMAGE", `This is not an image: ${why}.`, { reason: "foreign" });
}

/** Pack and tree readers report damage as CORRUPT_DATA. This converts it to the error for a damaged image. */
export function asImageError(error: unknown): VarveError {
  const known = failure(error, "read the image");
  if (known.code !== "CORRUPT_DATA") return known;
  const { path, ...details } = known.details;
  return failure(invalidImage(damageIn(known) as string, details, known.cause), "read", path as string | undefined);
}

/** Throws an import's error. Damage that names a pack is in the store, and any other damage is in the input. */
export function asInputError(error: unknown): never {
  throw error instanceof VarveError && error.details.pack ? error : asImageError(error);
}
