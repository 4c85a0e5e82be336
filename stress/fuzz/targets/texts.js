/** Names, paths, sizes and ages as text. */
import assert from "node:assert/strict";
import { shown } from "../reference.js";
import { accepted, attempt } from "../verdict.js";

const PIECES = ["a", ".", "é", "\u07ff", "\ud7ff", "\ufeff", "\ufffd", "😀", "\u{10ffff}"];

export async function paths({ varve, dice }) {
  const name = () =>
    `${dice.some(3, () => dice.pick(PIECES)).join("")}${dice.or("n", ["", "..", "\0", "n".repeat(1025)])}`;
  const bytes = dice.orDamaged(Buffer.from([name(), ...dice.some(3, name)].join("/")), 4).toString("latin1");
  const text = varve.toText(bytes);
  assert.equal(text, shown(bytes));
  assert.equal(varve.fromText(text), bytes);
  const outcome = await attempt(() => varve.parsePath(text), "INVALID_ARGUMENT");
  const names = bytes.split("/").filter((each) => each !== "" && each !== ".");
  const isValid = names.every((each) => each !== ".." && /^[^\0]{1,1024}$/.test(each));
  assert.equal(outcome.value, isValid ? names.join("/") : undefined);
  return accepted(dice, outcome);
}

export async function units({ varve, dice }) {
  const [parse, unit, factor] = dice.pick([
    [varve.parseSize, "", 1],
    [varve.parseSize, " MB", 1e6],
    [varve.parseSize, "GiB", 2 ** 30],
    [varve.parseAge, "min", 60_000],
    [varve.parseAge, " weeks", 604_800_000],
  ]);
  const amount = dice.below(100_000);
  const text = `${dice.or(amount, ["", "-1", "1e3", "1,5", "１", "0x10", "9".repeat(400), "1.5"])}${unit}`;
  const outcome = await attempt(() => parse(dice.orDamaged(Buffer.from(text), 4).toString()), "INVALID_ARGUMENT");
  if (!accepted(dice, outcome)) return false;
  assert(
    dice.faults > 0 ? Number.isSafeInteger(outcome.value) && outcome.value >= 0 : outcome.value === amount * factor,
  );
  return true;
}
