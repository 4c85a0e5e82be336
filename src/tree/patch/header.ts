/** The header of a file in a patch, in git's format. */
import type { EntryInfo } from "../../api/files.js";
import { fromText } from "../../layers/encoding/paths.js";

const C_ESCAPES: Record<string, string> = { "\t": "t", "\n": "n", "\r": "r", '"': '"', "\\": "\\" };
/** `.git` and its aliases on some filesystems. `git apply` refuses a whole patch that contains any of them. */
const DOT_GIT = /(?:^|[/\\])(?:\.git|git~1)[. ]*(?:$|[/\\:])/i;
/** `git apply` also refuses a `.gitmodules` that is a symlink. */
const GITMODULES = /(?:^|\/)\.gitmodules$/i;

/** The file or symlink at a path on each side, or null on a side that has neither. */
export interface FilePair {
  path: string;
  before: EntryInfo | null;
  after: EntryInfo | null;
}

export function isRefusedByGit({ path, before, after }: FilePair): boolean {
  return DOT_GIT.test(path) || ((after ?? before)?.type === "symlink" && GITMODULES.test(path));
}

export function gitMode(entry: EntryInfo | null): string | null {
  if (entry?.type === "symlink") return "120000";
  if (entry?.type !== "file") return null;
  return entry.mode & 0o100 ? "100755" : "100644";
}

function gitName(prefix: string, path: string): string {
  const name = fromText(`${prefix}/${path}`);
  const safe = name.replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${C_ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return safe === name ? name : `"${safe}"`;
}

/** `ids` are those of the two blobs, by which `git apply --3way` finds the version that the patch was made from. */
export function header({ path, before, after }: FilePair, ids?: [string, string]): string {
  const [oldMode, newMode] = [gitMode(before), gitMode(after)];
  const lines = [`diff --git ${gitName("a", path)} ${gitName("b", path)}`];
  if (oldMode === null) lines.push(`new file mode ${newMode}`);
  else if (newMode === null) lines.push(`deleted file mode ${oldMode}`);
  else if (oldMode !== newMode) lines.push(`old mode ${oldMode}`, `new mode ${newMode}`);
  if (ids) lines.push(`index ${ids.join("..")}${oldMode === newMode ? ` ${newMode}` : ""}`);
  return `${lines.join("\n")}\n`;
}

function namesOf({ path, before, after }: FilePair): string[] {
  return [before ? gitName("a", path) : "/dev/null", after ? gitName("b", path) : "/dev/null"];
}

export function textHeader(pair: FilePair): string {
  // A tab shows where a name with spaces ends.
  const [from, to] = namesOf(pair).map((name) => (name.includes(" ") ? `${name}\t` : name));
  return `--- ${from}\n+++ ${to}\n`;
}

export function binaryNotice(pair: FilePair): string {
  return `Binary files ${namesOf(pair).join(" and ")} differ\n`;
}
