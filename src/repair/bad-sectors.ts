import { errnoOf } from "../errors.js";

/** Retries a read once after EIO, which may be transient. A second EIO counts as damage, and calls `fallback`. */
export function unlessBadSector<Result>(read: () => Result, fallback: (error: unknown) => Result): Result {
  for (let attempt = 1; ; attempt++) {
    try {
      return read();
    } catch (error) {
      if (errnoOf(error) !== "EIO") throw error;
      if (attempt === 2) return fallback(error);
    }
  }
}
