/** The errors for input that is no image, or a damaged one. */
import { damageIn, failure, invalidImage, VarveError } from "../errors.js";

export function notAnImage(why: string): VarveError {
  return new VarveError("INVALID_IMAGE", `This is not an image: ${why}.`, { reason: "foreign" });
}

/** The readers of packs and trees speak of stored data. Where the bytes are an image's, this says so. */
export function asImageError(error: unknown): VarveError {
  const known = failure(error, "read the image");
  if (known.code !== "CORRUPT_DATA") return known;
  const { path, ...details } = known.details;
  return failure(invalidImage(damageIn(known) as string, details, known.cause), "read", path as string | undefined);
}

/** Throws an import's error. Damage that names a pack is the store's own, and any other is the input's. */
export function asInputError(error: unknown): never {
  throw error instanceof VarveError && error.details.pack ? error : asImageError(error);
}
