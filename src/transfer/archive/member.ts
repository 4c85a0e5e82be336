/** What the readers of archives yield, and the checks that every member must pass. */
import { type ErrorReason, VarveError } from "../../errors.js";
import { MAX_DEPTH, MAX_NAME_BYTES, mentionPath, type Path, tooDeep, toText } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import { excessIn, LONG_NAME, overLimit } from "../../layers/limits.js";
import type { Input } from "../input.js";

/** A file's entry has its size, and no hash yet. */
export type Member = { path: Path; entry: Entry; linkTo?: never } | { path: Path; entry?: never; linkTo: Path };

/** A part of a sparse file that is not a hole. */
export interface Region {
  offset: number;
  length: number;
}

/** A member with its bytes, which must be read before the next member is asked for. */
export type OpenMember = Member & {
  data: Pick<Input, "read">;
  /** For a sparse file: where the bytes of `data` belong, in order. */
  regions?: Region[];
};

function mention(path: string): string {
  return `The archive's member ${mentionPath(path as Path)}`;
}

export function badMember(path: string, reason: ErrorReason, what: string): VarveError {
  const message = `${mention(path)} ${what}. Make the archive without it.`;
  return new VarveError("INVALID_IMAGE", message, { reason, path: toText(path as Path) });
}

export function unsupportedMember(
  path: string,
  what: string,
  reason: "member-type" | "encrypted" | "format" = "member-type",
): VarveError {
  return new VarveError("UNSUPPORTED", `${mention(path)} is ${what}.`, { reason, path: toText(path as Path) });
}

/** Joins names into a path, and throws if the path exceeds the store's limits. */
export function pathOf(names: readonly string[], member: string): Path {
  const path = names.join("/") as Path;
  if (names.length > MAX_DEPTH) throw tooDeep(path);
  if (names.some(({ length }) => length > MAX_NAME_BYTES)) throw overLimit(member as Path, LONG_NAME);
  return path;
}

export function cleanPath(text: string, member: string): Path {
  const names = text.split("/").filter((name) => name !== "" && name !== ".");
  if (names.includes("..")) throw badMember(member, "escape", `climbs out with ".."`);
  if (text === "" || text.includes("\0")) throw badMember(member, "malformed", "has a malformed path");
  return pathOf(names, member);
}

/** Returns the member, unless the store cannot hold it. `given` is its name as the archive spells it. */
export function checked(member: Member, given: string): Member {
  const { path, entry } = member;
  if (path === "" && entry?.type !== "directory") throw badMember(given, "malformed", "would replace the root");
  if (entry?.type === "symlink" && (entry.target === "" || entry.target.includes("\0")))
    throw badMember(given, "malformed", "has a malformed target");
  const excess = entry && excessIn(entry);
  if (excess) throw overLimit(path, excess);
  return member;
}
