/** The umask can take even the owner's bits from what is being made, so each mode is set once more afterwards. */
import { chmodSync, existsSync, fchmodSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { errnoOf } from "../errors.js";

/** For a file that was created with mode 0600. */
export function makePrivate(descriptor: number): void {
  try {
    fchmodSync(descriptor, 0o600);
  } catch {
    // Some filesystems have no modes. The file is no more open than was asked for.
  }
}

/**
 * Makes a directory and any missing above it, and returns the first that it made. One that exists keeps its mode. The
 * umask may take only the bits of `mode` that are not in `least`.
 */
export function makeDirectory(path: string, mode = 0o700, least = mode): string | undefined {
  const first = existsSync(dirname(path)) ? undefined : makeDirectory(dirname(path), mode, least);
  try {
    mkdirSync(path, mode);
  } catch (error) {
    if (errnoOf(error) === "EEXIST" && statSync(path).isDirectory()) return first;
    throw error;
  }
  const got = statSync(path).mode & 0o7777;
  if ((got & least) !== least) chmodSync(path, got | least);
  return first ?? path;
}
