/** Limits on one entry. Readers and writers share these checks, so that everything written can be read back. */

import { type ErrorLimit, VarveError } from "../errors.js";
import { MAX_NAME_BYTES, mentionPath, type Path, toText } from "./encoding/paths.js";
import type { Entry, Xattrs } from "./entry.js";

/** These four limits are Linux's. The xattr list holds all xattr names of an inode, each followed by a NUL. */
export const MAX_TARGET_BYTES = 4095;
const MAX_XATTR_NAME_BYTES = 255;
export const MAX_XATTR_VALUE_BYTES = 65536;
const MAX_XATTR_LIST_BYTES = 65536;
/** The limit on an entry's xattr names and values together. It ensures that any two entries fit in a frame. */
const MAX_XATTR_BYTES = 1024 * 1024;

/** A limit that was exceeded. `what` completes "... of more than `max` bytes". */
interface Excess {
  limit: ErrorLimit;
  what: string;
  max: number;
}

export function excessInXattrs(xattrs: Xattrs): Excess | undefined {
  const excess = (what: string, max: number): Excess => ({ limit: "xattr", what, max });
  let [names, values] = [0, 0];
  for (const [name, value] of xattrs) {
    if (name.length > MAX_XATTR_NAME_BYTES) return excess("an xattr's name", MAX_XATTR_NAME_BYTES);
    if (value.length > MAX_XATTR_VALUE_BYTES) return excess("an xattr", MAX_XATTR_VALUE_BYTES);
    names += name.length;
    values += value.length;
  }
  if (names + xattrs.length > MAX_XATTR_LIST_BYTES) return excess("a list of xattrs", MAX_XATTR_LIST_BYTES);
  return names + values > MAX_XATTR_BYTES ? excess("xattrs", MAX_XATTR_BYTES) : undefined;
}

export const LONG_NAME: Excess = { limit: "name", what: "a name", max: MAX_NAME_BYTES };

export function excessIn(entry: Entry): Excess | undefined {
  if (entry.name.length > MAX_NAME_BYTES) return LONG_NAME;
  if (entry.type === "symlink" && entry.target.length > MAX_TARGET_BYTES)
    return { limit: "target", what: "a target", max: MAX_TARGET_BYTES };
  return entry.xattrs.length > 0 ? excessInXattrs(entry.xattrs) : undefined;
}

export function overLimit(path: Path, { limit, what, max }: Excess): VarveError {
  const message = `${mentionPath(path)} has ${what} of more than ${max} bytes. Change it, or leave it out.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit, max, path: toText(path) });
}
