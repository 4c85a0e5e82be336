/**
 * Validates commit hashes and branch names. Both come from a sandbox or an image, and end up as arguments to git.
 */
import { type Name, namesOf, type Path } from "../../layers/encoding/paths.js";

export const DOT_GIT = ".git" as Name;

/** The limit for one snapshot. Further repositories are not recorded. */
export const MAX_REPOSITORIES = 1000;
const MAX_BRANCH_LENGTH = 1024;

/** A SHA-1 or a SHA-256. */
export function isCommit(text: unknown): text is string {
  return typeof text === "string" && /^(?:[0-9a-f]{40}|[0-9a-f]{64})$/.test(text) && /[^0]/.test(text);
}

/** Follows the rules of `git check-ref-format --branch`. */
export function isBranch(text: unknown): text is string {
  if (typeof text !== "string" || text.length > MAX_BRANCH_LENGTH || text === "HEAD") return false;
  if (/[\p{Cc}\p{Cs} ~^:?*[\\]|\.\.|@\{|^-|\.$/u.test(text)) return false;
  return text.split("/").every((name) => name !== "" && !name.startsWith(".") && !name.endsWith(".lock"));
}

export function hasDotGit(path: Path): boolean {
  return namesOf(path).includes(DOT_GIT);
}
