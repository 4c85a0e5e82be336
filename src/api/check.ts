/** Checks on what callers pass. They may be plain JavaScript, and a misspelt `dryRun` must not be a real run. */

import { parseAge, parseSize } from "../encoding/units.js";
import { invalid, quote } from "../errors.js";
import type { Age, Json, Size } from "./common.js";

/** Throws unless the value is acceptable. `name` is how the caller knows it. */
export type Check = (value: unknown, name: string) => void;

const MAX_NAME_LENGTH = 255;
const MAX_TEXT_LENGTH = 64 * 1024;
const MAX_JSON_LENGTH = 1024 * 1024;

export function rule(expected: string, holds: (value: unknown) => boolean): Check {
  return (value, name) => {
    if (!holds(value)) throw invalid(`${name} must be ${expected}.`, { argument: name });
  };
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  // One step below the top, so that objects from another realm pass.
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function isJson(value: unknown, depth: number): value is Json {
  if (typeof value === "number") return Number.isFinite(value);
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (depth > 64) return false;
  if (Array.isArray(value)) return value.every((item) => isJson(item, depth + 1));
  return (
    isPlainObject(value) && Object.values(value).every((item) => item === undefined || isJson(item, depth + 1))
  );
}

const isText = (value: unknown): value is string => typeof value === "string" && value.length <= MAX_TEXT_LENGTH;
const fitsJson = (value: unknown): boolean => JSON.stringify(value).length <= MAX_JSON_LENGTH;

export const flag = rule("true or false", (value) => typeof value === "boolean");
export const text = rule("a string of at most 65,536 characters", isText);
export function string(value: unknown, name: string): string {
  rule("a string", () => typeof value === "string")(value, name);
  return value as string;
}
export const callback = rule("a function", (value) => typeof value === "function");
export const count = rule(
  "a whole number, 0 or more",
  (value) => Number.isSafeInteger(value) && (value as number) >= 0,
);
export const amount = rule("a number, 0 or more", (value) => Number.isFinite(value) && (value as number) >= 0);
export const strings = rule("an array of strings", (value) => Array.isArray(value) && value.every(isText));
export const json = rule("plain JSON data of at most 1 MiB", (value) => isJson(value, 0) && fitsJson(value));
export const size: Check = (value) => void parseSize(value as Size);
export const age: Check = (value) => void parseAge(value as Age);
export const object = rule("an object", (value) => typeof value === "object" && value !== null);

export const pairs = rule(
  "an object of strings, of at most 1 MiB",
  (value) => isPlainObject(value) && Object.values(value).every(isText) && fitsJson(value),
);

export const hostPath = rule(
  "a path",
  (value) => isText(value) && value !== "" && !/[\0\p{Surrogate}]/u.test(value),
);

export const ref = rule("a snapshot's id or name", (value) => isText(value) && value !== "");

export const name = rule(
  `1 to ${MAX_NAME_LENGTH} characters, not blank, with no control character and no "@" at the start`,
  (value) =>
    isText(value) && value.length <= MAX_NAME_LENGTH && /^(?!@)(?=.*\S)[^\p{Cc}\p{Surrogate}]+$/u.test(value),
);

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

/** Refuses an option that belongs to another format than the one in use. */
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
