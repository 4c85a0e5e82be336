/**
 * The umask can clear even the owner's bits on a new file or directory, so the mode is set again after creation.
 */
import { chmodSync, existsSync, fchmodSync, mkdirSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { errnoOf } from "../errors.js";

/** Restores mode 0600 on a file that was just created with that mode. */
export function makePrivate(descriptor: number): void {
  try {
    fchmodSync(descriptor, 0o600);
  } catch {
    // Some filesystems do not support modes. The file was created with at most 0600, so this is safe to ignore.
  }
}

/**
 * Creates a directory and any missing parents, and returns the first directory created. An existing directory keeps
 * its mode. The umask may clear only the bits of `mode` that are not in `required`.
 */
export function makeDirectory(path: string, mode = 0o700, required = mode): string | undefined {
  const first = existsSync(dirname(path)) ? undefined : makeDirectory(dirname(path), mode, required);
  try {
    mkdirSync(path, mode);
  } catch (error) {
    if (errnoOf(error) === "EEXIST" && statSync(path).isDirectory()) return first;
    throw error;
  }
  const actual = statSync(path).mode & 0o7777;
  if ((actual & required) !== required) chmodSync(path, actual | required);
  return first ?? path;
}
