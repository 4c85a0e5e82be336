/** Formats values for people to read. All text that comes from a store or a directory passes through here. */
import type { EntryInfo, Pairs } from "../index.js";

/** Characters that could control a terminal or reorder a line, and bytes that are not UTF-8. */
const UNSAFE = /[\p{Cc}\p{Surrogate}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function hex(code: number, digits: number): string {
  return code.toString(16).padStart(digits, "0");
}

export function escaped(text: string): string {
  return text.replace(UNSAFE, (char) => {
    const code = char.charCodeAt(0);
    const isByte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
    return SHORT_ESCAPES[char] ?? (isByte ? `\\x${hex(code & 0xff, 2)}` : `\\u${hex(code, 4)}`);
  });
}

export function quoted(text: string): string {
  return `"${escaped(text.replace(/["\\]/g, "\\$&"))}"`;
}

/** Returns the text unchanged if it is safe and unambiguous, and quoted otherwise. */
export function shown(text: string): string {
  return text.search(UNSAFE) < 0 && !/^$|^["\s]|\s$/.test(text) ? text : quoted(text);
}

/** Cuts the text to at most `length` characters, the last of which is then "…". */
export function shortened(text: string, length: number): string {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

/** Also escapes the unsafe characters that `JSON.stringify` leaves unchanged. */
export function toJson(value: unknown): string {
  return JSON.stringify(value).replace(UNSAFE, (char) => `\\u${hex(char.charCodeAt(0), 4)}`);
}

export function shownPairs(pairs: Pairs): string {
  return Object.entries(pairs)
    .map(([key, value]) => `${shown(key)}=${shown(value)}`)
    .join(" ");
}

export function shortId(id: string): string {
  return id.slice(0, 8);
}

/** Formats a snapshot's name and id for use in a sentence. */
export function mention({ id, name }: { id: string; name: string | null }): string {
  return name === null ? shortId(id) : `${shown(name)} (${shortId(id)})`;
}

/** Avoids `toLocaleString`, because loading the locale data would slow every command. */
export function number(value: number): string {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytes(count: number): string {
  let value = count;
  let unit = "B";
  for (const larger of ["KiB", "MiB", "GiB", "TiB", "PiB"]) {
    if (value < 1023.5) break;
    value /= 1024;
    unit = larger;
  }
  return `${value.toFixed(unit !== "B" && value < 99.95 ? 1 : 0)} ${unit}`;
}

const AGE_UNITS = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 };

/** Uses the largest unit that gives a whole number. */
export function duration(milliseconds: number): string {
  const [unit, length] = Object.entries(AGE_UNITS).find(([, each]) => milliseconds % each === 0) ?? ["ms", 1];
  return `${milliseconds / length}${unit}`;
}

export function localTime(time: string | number): string {
  const date = new Date(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toJSON()?.replace(/T(.{8}).*/, " $1") ?? "out of range";
}

export function mtimeText({ mtimeNs }: EntryInfo): string {
  return localTime(Number(BigInt(mtimeNs) / 1_000_000n));
}

/** Formats a mode like `ls -l`, where setuid, setgid and sticky share a column with x. */
export function modeText({ mode }: EntryInfo): string {
  const triples = [2, 1, 0].map((who) => {
    const bits = mode >> (3 * who);
    const letters = mode & (0o1000 << who) ? (who === 0 ? "Tt" : "Ss") : "-x";
    return `${bits & 4 ? "r" : "-"}${bits & 2 ? "w" : "-"}${letters[bits & 1]}`;
  });
  return triples.join("");
}
