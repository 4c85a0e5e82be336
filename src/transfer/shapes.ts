/** Checks on JSON from an untrusted source. */
import * as check from "../api/check.js";
import { corrupt, VarveError } from "../errors.js";

export function matching(pattern: RegExp): check.Check {
  return check.rule(`like ${pattern}`, (value) => typeof value === "string" && pattern.test(value));
}

export function upTo(max: number): check.Check {
  return check.rule(
    `a whole number up to ${max}`,
    (value) => Number.isInteger(value) && (value as number) >= 0 && (value as number) <= max,
  );
}

export function listOf(item: check.Check, max = Number.POSITIVE_INFINITY): check.Check {
  return (value, name) => {
    check.rule("an array", Array.isArray)(value, name);
    check.rule(`at most ${max} long`, () => (value as unknown[]).length <= max)(value, name);
    for (const each of value as unknown[]) item(each, name);
  };
}

/** Checks for an object with all of `fields`, any of `optional`, and no other key. */
export function shape(
  fields: Record<string, check.Check>,
  optional: Record<string, check.Check> = {},
): check.Check {
  const all = { ...fields, ...optional };
  return (value, name) => {
    check.object(value, name);
    check.options(value as Record<string, unknown>, all);
    for (const key of Object.keys(fields))
      check.rule("given", () => Object.hasOwn(value as object, key))(value, key);
  };
}

export const id = matching(/^[0-9a-f]{32}$/);
export const hexHash = matching(/^[0-9a-f]{64}$/);

export function parseJson<Value>(bytes: Uint8Array, fields: check.Check, what: string): Value {
  try {
    const value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
    fields(value, "it");
    return value;
  } catch (error) {
    const why = error instanceof VarveError ? error.message.replace(/\.$/, "") : "it is not JSON";
    throw corrupt(`${what} is malformed (${why})`, {}, error);
  }
}
