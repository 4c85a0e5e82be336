import { errnoOf } from "../errors.js";

/** What the device twice fails to read is damage, and `instead` answers for it. One failure may pass. */
export function unlessBadSector<Result>(read: () => Result, instead: (error: unknown) => Result): Result {
  for (let attempt = 1; ; attempt++) {
    try {
      return read();
    } catch (error) {
      if (errnoOf(error) !== "EIO") throw error;
      if (attempt === 2) return instead(error);
    }
  }
}
