/** Validates arguments. Callers may be plain JavaScript, and a misspelt `dryRun` must not change anything. */

import { type ErrorLimit, invalid, quote, VarveError } from "../errors.js";
import { parseAge, parseSize } from "../layers/encoding/units.js";
import type { Age, Json, Pairs, Size } from "./common.js";

/** Throws unless the value is valid. `name` is the argument's name, for the message. */
export type Check = (value: unknown, name: string) => void;

const MAX_NAME_LENGTH = 255;
const MAX_TEXT_LENGTH = 64 * 1024;
const MAX_JSON_LENGTH = 1024 * 1024;
const MAX_JSON_DEPTH = 64;
/**
 * Patterns become regular expressions, which fail to compile if too long. Each `**` multiplies the matching time.
 */
const MAX_PATTERN_LENGTH = 4096;
const MAX_INNER_GLOBSTARS = 2;

export function rule(expected: string, isValid: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!isValid(value)) throw invalid(`${name} must be ${expected}.`, { argument: name });
  };
}

/** `excess` completes "`subject` has more than `max`". */
function within(limit: ErrorLimit, count: number, max: number, excess: string, name: string, subject = name): void {
  if (count <= max) return;
  const message = `${subject} has more than ${max} ${excess}. Shorten it.`;
  throw new VarveError("LIMIT_EXCEEDED", message, { limit, max, argument: name });
}

function parsedBy(parse: (value: Size | Age) => number): Check {
  return (value, name) => {
    try {
      parse(value as Size | Age);
    } catch (error) {
      const { message, details } = error as VarveError;
      throw invalid(message, { ...details, argument: name });
    }
  };
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  // Comparing with Object.prototype would reject objects from another realm.
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function isJson(value: unknown, depth: number, name: string): value is Json {
  if (typeof value === "number") return Number.isFinite(value);
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  within("json-depth", depth, MAX_JSON_DEPTH, "levels", name);
  const isValid = (item: unknown): boolean => isJson(item, depth + 1, name);
  if (Array.isArray(value)) return value.every(isValid);
  return isPlainObject(value) && Object.values(value).every((item) => item === undefined || isValid(item));
}

const isString = (value: unknown): value is string => typeof value === "string";
const isText = (value: unknown): value is string => isString(value) && value.length <= MAX_TEXT_LENGTH;

export const flag = rule("true or false", (value) => typeof value === "boolean");
export function string(value: unknown, name: string): string {
  rule("a string", isString)(value, name);
  return value as string;
}
export const text: Check = (value, name) =>
  within("text", string(value, name).length, MAX_TEXT_LENGTH, "characters", name);
export const callback = rule("a function", (value) => typeof value === "function");
export const count = rule(
  "a whole number, 0 or more",
  (value) => Number.isSafeInteger(value) && (value as number) >= 0,
);
export const amount = rule("a number, 0 or more", (value) => Number.isFinite(value) && (value as number) >= 0);
export const strings = rule("an array of strings", (value) => Array.isArray(value) && value.every(isString));
export const size = parsedBy(parseSize);
export const age = parsedBy(parseAge);
export const object = rule("an object", (value) => typeof value === "object" && value !== null);

export const json: Check = (value, name) => {
  rule("plain JSON data", () => isJson(value, 1, name))(value, name);
  within("json", JSON.stringify(value).length, MAX_JSON_LENGTH, "characters as JSON", name);
};

export const pairs: Check = (value, name) => {
  rule("an object of strings", () => isPlainObject(value) && Object.values(value).every(isString))(value, name);
  for (const { length } of Object.values(value as Pairs))
    within("text", length, MAX_TEXT_LENGTH, "characters", name, `A value in ${name}`);
  json(value, name);
};

/** Rules in gitignore syntax. A string may hold several, one on each line. */
export const patterns: Check = (value, name) => {
  strings(value, name);
  for (const pattern of (value as string[]).flatMap((lines) => lines.split(/[\r\n]/))) {
    const subject = `The pattern ${quote(pattern.slice(0, 100))} in ${name}`;
    within("pattern", pattern.length, MAX_PATTERN_LENGTH, "characters", name, subject);
    within(
      "pattern",
      pattern.match(/\/\*{2,}(?=\\?\/)/g)?.length ?? 0,
      MAX_INNER_GLOBSTARS,
      'times "/**/"',
      name,
      subject,
    );
  }
};

export const pathOnHost = rule(
  "a path",
  (value) => isText(value) && value !== "" && !/[\0\p{Surrogate}]/u.test(value),
);

export const ref = rule("a snapshot's id or name", (value) => isText(value) && value !== "");

const nameSyntax = rule(
  'a string that is not blank, with no control character and no "@" at the start',
  (value) => isString(value) && /^(?!@)(?=.*\S)[^\p{Cc}\p{Surrogate}]+$/u.test(value),
);

export const name: Check = (value, subject) => {
  within("text", string(value, subject).length, MAX_NAME_LENGTH, "characters", subject);
  nameSyntax(value, subject);
};

export const time = rule("a Date or an ISO 8601 time", (value) =>
  value instanceof Date
    ? !Number.isNaN(value.getTime())
    : isText(value) && /^\d{4}-/.test(value) && !Number.isNaN(Date.parse(value)),
);

export function oneOf(...choices: string[]): Check {
  return rule(choices.map(quote).join(" or "), (value) => choices.includes(value as string));
}

export function orNull(check: Check): Check {
  return (value, name) => (value === null ? undefined : check(value, name));
}

export const area = oneOf("files", "state");

export const LONG_CALL = {
  signal: rule("an AbortSignal", (value) => typeof (value as AbortSignal | null)?.addEventListener === "function"),
  onProgress: callback,
};

/** Checks an options object. An option that is undefined counts as absent. */
export function options<Options extends object>(given: Options, checks: { [Key in keyof Options]-?: Check }): void {
  if (typeof given !== "object" || given === null || Array.isArray(given))
    throw invalid("Options must be an object.");
  for (const [key, value] of Object.entries(given)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(checks, key)) {
      throw invalid(`There is no option ${quote(key)}. This call takes: ${Object.keys(checks).join(", ")}.`, {
        argument: key,
      });
    }
    checks[key as keyof Options](value, key);
  }
}

/** For a listing that takes no filter, so that a filter is not silently ignored. */
export function noOptions(given: unknown): void {
  const [key] = Object.entries(given ?? {}).find(([, value]) => value !== undefined) ?? [];
  if (key !== undefined) throw invalid("This call takes no options.", { argument: key });
}

/** Refuses an option that belongs to a different format. */
export function usedBy<Options extends object>(
  given: Options,
  table: Record<string, (keyof Options)[]>,
  format: string,
): void {
  for (const key of Object.values(table).flat()) {
    if (given[key] === undefined || table[format]?.includes(key)) continue;
    throw invalid(`The option ${String(key)} does not apply to the format ${format}. Leave it out.`, {
      argument: key,
    });
  }
}
