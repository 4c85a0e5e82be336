/** Git's patch format. As in compare.ts, a character is a byte. */

import { escaped } from "../../display/text.js";
import { bytesToText, textToBytes } from "../../index.js";
import { style } from "../terminal/style.js";
import type { FileDiff } from "./compare.js";

const C_ESCAPES: Record<string, string> = { "\t": "t", "\n": "n", "\r": "r", '"': '"', "\\": "\\" };

function gitName(prefix: string, path: string): string {
  const name = textToBytes(`${prefix}/${path}`).toString("latin1");
  const safe = name.replace(
    /[^ -~]|["\\]/g,
    (byte) => `\\${C_ESCAPES[byte] ?? byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return safe === name ? name : `"${safe}"`;
}

function range(start: number, length: number): string {
  return length === 1 ? `${start}` : `${length === 0 ? start - 1 : start},${length}`;
}

function header({ path, oldMode, newMode, hunks }: FileDiff): string[] {
  const [a, b] = [gitName("a", path), gitName("b", path)];
  const lines = [`diff --git ${a} ${b}`];
  if (oldMode === null) lines.push(`new file mode ${newMode}`);
  else if (newMode === null) lines.push(`deleted file mode ${oldMode}`);
  else if (oldMode !== newMode) lines.push(`old mode ${oldMode}`, `new mode ${newMode}`);
  const [from, to] = [oldMode === null ? "/dev/null" : a, newMode === null ? "/dev/null" : b];
  // A tab shows where a name with spaces ends.
  const ended = (name: string): string => (name.includes(" ") ? `${name}\t` : name);
  if (hunks === "binary") lines.push(`Binary files ${from} and ${to} differ`);
  else if (hunks.length > 0) lines.push(`--- ${ended(from)}`, `+++ ${ended(to)}`);
  return lines;
}

function body({ hunks }: FileDiff): string[] {
  if (hunks === "binary") return [];
  return hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) =>
    [`@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@`].concat(lines),
  );
}

export function exactPatch(file: FileDiff): Buffer {
  return Buffer.from(`${header(file).concat(body(file)).join("\n")}\n`, "latin1");
}

const PAINTERS: Record<string, (text: string) => string> = { "+": style.green, "-": style.red, "@": style.cyan };

/** For a terminal, which the files' content must not be able to drive. */
export function readablePatch(file: FileDiff): string {
  const lines = body(file).map((line) => {
    const text = bytesToText(Buffer.from(line, "latin1")).split("\t").map(escaped).join("\t");
    return PAINTERS[line.charAt(0)]?.(text) ?? text;
  });
  return `${header(file).map(style.bold).concat(lines).join("\n")}\n`;
}
