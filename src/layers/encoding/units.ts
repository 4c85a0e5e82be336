import type { Age, Size } from "../../api/common.js";
import { invalid, quote } from "../../errors.js";

const PREFIXES = "kmgtp";
const SIZE_WORDS = /^(kilo|mega|giga|tera|peta|kibi|mebi|gibi|tebi|pebi)bytes?$/;

const DAY = 86_400_000;
const AGE_UNITS: [RegExp, number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
  [/^(mos?|months?)$/, 30 * DAY],
  [/^(y|yrs?|years?)$/, 365 * DAY],
];

/**
 * Normalizes Unicode forms, case and outer spaces. A comma is refused, because it separates thousands in some
 * locales and decimals in others.
 */
function normalize(text: string, what: string): string {
  const clean = text.normalize("NFKC").trim().toLowerCase();
  if (/\d,\d/.test(clean)) {
    const [whole, decimal] = [text.replaceAll(",", ""), text.replace(",", ".")].map((form) => quote(form.trim()));
    throw invalid(`The ${what} ${quote(text)} is ambiguous. Write it without a comma: ${whole} or ${decimal}.`, {
      reason: "ambiguous",
    });
  }
  return clean;
}

function checked(amount: number, given: unknown, what: string, examples: string): number {
  if (amount >= 0 && amount <= Number.MAX_SAFE_INTEGER) return Math.round(amount);
  throw invalid(`${quote(String(given))} is not a valid ${what}. Write it like ${examples}.`);
}

function sizeUnit(unit: string): number {
  if (/^(b|bytes?)?$/.test(unit)) return 1;
  if (!/^[kmgtp]i?b?$/.test(unit) && !SIZE_WORDS.test(unit)) return Number.NaN;
  const decimal = /^.b$|^...[oa]bytes?$/.test(unit);
  return (decimal ? 1000 : 1024) ** (PREFIXES.indexOf(unit.charAt(0)) + 1);
}

/**
 * Parses a size into bytes. `kB`, `MB` and `GB` are powers of 1,000. `KiB`, `MiB`, `GiB` and single letters are
 * powers of 1,024, as in `du`.
 */
export function parseSize(size: Size): number {
  let bytes = typeof size === "number" ? size : Number.NaN;
  if (typeof size === "string") {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)$/.exec(normalize(size, "size")) ?? [];
    bytes = Number(amount) * sizeUnit(unit);
    if (sizeUnit(unit) === 1 && !Number.isInteger(bytes)) bytes = Number.NaN;
  }
  return checked(bytes, size, "size", "500MB, 10 GiB or 1.5g");
}

/**
 * Parses an age into milliseconds. Text needs a unit, and may have several terms: "1h 30min". A month is 30 days.
 */
export function parseAge(age: Age): number {
  let total = typeof age === "number" ? age : Number.NaN;
  if (typeof age === "string") {
    const term = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)\s*/g;
    const text = normalize(age, "age");
    if (text === "0" || (text !== "" && text.replace(term, "") === "")) total = 0;
    for (const [, amount, unit = ""] of text.matchAll(term)) {
      if (unit === "m") {
        const message = `The age ${quote(age)} is ambiguous. Write ${amount}min for minutes or ${amount}mo for months.`;
        throw invalid(message, { reason: "ambiguous" });
      }
      total += Number(amount) * (AGE_UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? Number.NaN);
    }
  }
  return checked(total, age, "age", "90min, 7d or 2 weeks");
}
