import fc from "fast-check";
import { expect, test } from "vitest";
import { addon } from "../support/addon.js";
import { noise } from "../support/bytes.js";
import { cut } from "./second-implementation.js";

/** Lengths of the extents, with those of zeros negative, when the file arrives in pieces of these sizes. */
function lengthsOf(file, pieces = [file.length]) {
  const lengths = [];
  let inZeros = false;
  for (let [used, arrived, turn] = [0, 0, 0]; used < file.length; turn++) {
    arrived = Math.min(file.length, arrived + pieces[turn % pieces.length]);
    const cuts = addon.cut(file.subarray(used, arrived), inZeros, arrived === file.length);
    inZeros = cuts.pop() === 1;
    for (const length of cuts) {
      lengths.push(length < 0 && lengths.at(-1) < 0 ? lengths.pop() + length : length);
      used += Math.abs(length);
    }
  }
  return lengths;
}

test("cuts depend on the content alone, not on how it arrives", () => {
  const nearAnEdge = fc.tuple(fc.constantFrom(2, 4096, 65536, 262144, 400000), fc.integer({ min: -2, max: 2 }));
  const part = fc.tuple(fc.constantFrom("noise", "zeros", "ones"), nearAnEdge, fc.nat());
  const pieces = fc.array(fc.integer({ min: 2000, max: 600_000 }), { minLength: 1 });
  const property = fc.property(fc.array(part, { maxLength: 7 }), pieces, (parts, sizes) => {
    const make = ([kind, [edge, off], seed]) =>
      kind === "noise" ? noise(edge + off, seed) : Buffer.alloc(edge + off, kind === "ones" ? 1 : 0);
    const file = Buffer.concat(parts.map(make));
    expect(lengthsOf(file, sizes)).toEqual(cut(file).map(({ length, bytes }) => (bytes ? length : -length)));
  });
  fc.assert(property, { seed: 1, numRuns: 120 });
});

test("an inserted byte changes one chunk", () => {
  const file = noise(8_000_000);
  const before = lengthsOf(file);
  const after = lengthsOf(Buffer.concat([file.subarray(0, 3_000_000), Buffer.from("x"), file.subarray(3_000_000)]));
  expect(before.length).toBeGreaterThan(60);
  expect(after.map((length, index) => length - before[index]).filter(Boolean)).toEqual([1]);
});
