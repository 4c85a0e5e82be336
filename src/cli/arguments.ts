/** Parsers that turn command-line arguments into the values that the library takes. */
import { readFileSync } from "node:fs";
import { InvalidArgumentError } from "commander";
import { bytesToText, type Json, type Pairs, parseAge, parseSize } from "../index.js";

/**
 * Returns the arguments. Node replaces bytes that are not UTF-8 with U+FFFD, so on Linux such arguments are read
 * again from /proc.
 */
export function commandLine(): string[] {
  const args = process.argv.slice(2);
  if (process.platform !== "linux" || !args.some((arg) => arg.includes("\ufffd"))) return args;
  try {
    const raw = bytesToText(readFileSync("/proc/self/cmdline")).split("\0");
    return raw.slice(-args.length - 1, -1);
  } catch {
    return args;
  }
}

/** Wraps a library parser so that its failure becomes a usage error that names the flag. */
function parser<Value>(parse: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  };
}

export const size = parser(parseSize);
export const quota = (text: string): number | "none" => (text === "none" ? text : size(text));
export const age = parser(parseAge);
export const json = parser((text): Json => JSON.parse(text));

export function count(text: string): number {
  if (/^\d{1,15}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("Write a whole number, 0 or more.");
}

export function price(text: string): number {
  const [, amount] = /^\s*\p{Sc}?\s*(\d+(?:\.\d+)?|\.\d+)\s*\p{Sc}?\s*$/u.exec(text) ?? [];
  if (amount !== undefined) return Number(amount);
  throw new InvalidArgumentError("Write a number with a decimal point, like 0.023.");
}

const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i;

/**
 * Parses an age, which counts back from now, or a date. A date without a zone is local, like the times that varve
 * prints.
 */
export function time(text: string): Date {
  const [, day, clock = "00:00", zone = ""] = DATE.exec(text.trim()) ?? [];
  const isAge = day === undefined && /^[^-/:]*\p{L}\s*$/u.test(text);
  const date = new Date(isAge ? Date.now() - age(text.replace(/\s+ago\s*$/i, "")) : `${day}T${clock}${zone}`);
  // `Date` accepts 30 February, and treats it as a day in March.
  const exists = isAge || new Date(`${day}T00:00Z`).toJSON()?.slice(0, 10) === day;
  if (exists && !Number.isNaN(date.getTime())) return date;
  throw new InvalidArgumentError('Write an age like 7d, or a date like 2026-03-01 or "2026-03-01 14:30".');
}

/** Collects the values of a repeatable option. */
export function list(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function pairs(text: string, earlier: Pairs = {}): Pairs {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("Write it as KEY=VALUE.");
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) };
}

/** Returns `old` with the given pairs set and keys dropped, or undefined if no edit was requested. */
export function editPairs(old: Pairs, set?: Pairs, drop?: string[]): Pairs | undefined {
  if (!set && !drop) return undefined;
  return { ...Object.fromEntries(Object.entries(old).filter(([key]) => !drop?.includes(key))), ...set };
}
