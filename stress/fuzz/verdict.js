import assert from "node:assert/strict";
import { ifValid } from "./reference.js";

/** `IO` is not among them: it is what an unforeseen exception turns into. */
const REFUSALS = ["CORRUPT_DATA", "INVALID_IMAGE", "LIMIT_EXCEEDED", "UNSUPPORTED"];

/** Resolves to `{ value }`, or to `{ refusal }` with a typed error. Any other error is a bug, and is thrown. */
export async function attempt(parse, ...alsoAllowed) {
  try {
    return { value: await parse() };
  } catch (error) {
    if (error.name !== "VarveError" || ![...REFUSALS, ...alsoAllowed].includes(error.code)) throw error;
    return { refusal: error };
  }
}

/** Whether the input was accepted, which one without a fault has to be. */
export function accepted(dice, { refusal }) {
  if (refusal && dice.faults === 0) throw new Error("A valid input was refused.", { cause: refusal });
  return !refusal;
}

/** Holds a parser to a reference reader: it must accept exactly what that accepts, and give the same answer. */
export async function agree(dice, reference, parse) {
  const [expected, outcome] = [ifValid(reference), await attempt(parse)];
  if (outcome.refusal && expected)
    throw new Error("What the format allows was refused.", { cause: outcome.refusal });
  assert.deepEqual(outcome.value, expected);
  return accepted(dice, outcome);
}
