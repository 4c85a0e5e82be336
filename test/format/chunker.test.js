import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteReader, ByteWriter } from "../../src/layers/encoding/bytes.ts";
import { addon } from "../support/addon.js";
import { noise } from "../support/bytes.js";
import { cut } from "./second-implementation.js";

/** Lengths of the extents, with those of zeros negative, when the file arrives in pieces of these sizes. */
async function lengthsOf(file, pieces = [file.length]) {
  const [threads, lengths] = [addon.startThreads(0), []];
  let inZeros = false;
  for (let [used, arrived, turn] = [0, 0, 0]; used < file.length; turn++) {
    arrived = Math.min(file.length, arrived + pieces[turn % pieces.length]);
    const request = new ByteWriter()
      .uint(arrived - used)
      .flag(inZeros)
      .flag(arrived === file.length);
    const answer = new ByteReader(await addon.cutBytes(threads, [request.peek(), file.subarray(used, arrived)]));
    answer.block();
    used += answer.uint();
    inZeros = answer.flag();
    for (let left = answer.uint(); left > 0; left--) {
      const length = answer.uint() * (answer.sized() ? 1 : -1);
      lengths.push(length < 0 && lengths.at(-1) < 0 ? lengths.pop() + length : length);
    }
  }
  addon.stopThreads(threads);
  return lengths;
}

test("cuts depend on the content alone, not on how it arrives", async () => {
  const nearAnEdge = fc.tuple(fc.constantFrom(2, 4096, 65536, 262144, 400000), fc.integer({ min: -2, max: 2 }));
  const part = fc.tuple(fc.constantFrom("noise", "zeros", "ones"), nearAnEdge, fc.nat());
  const pieces = fc.array(fc.integer({ min: 2000, max: 600_000 }), { minLength: 1 });
  const property = fc.asyncProperty(fc.array(part, { maxLength: 7 }), pieces, async (parts, sizes) => {
    const make = ([kind, [edge, off], seed]) =>
      kind === "noise" ? noise(edge + off, seed) : Buffer.alloc(edge + off, kind === "ones" ? 1 : 0);
    const file = Buffer.concat(parts.map(make));
    expect(await lengthsOf(file, sizes)).toEqual(cut(file).map(({ length, bytes }) => (bytes ? length : -length)));
  });
  await fc.assert(property, { seed: 1, numRuns: 120 });
});

test("an inserted byte changes one chunk", async () => {
  const file = noise(8_000_000);
  const before = await lengthsOf(file);
  const after = await lengthsOf(
    Buffer.concat([file.subarray(0, 3_000_000), Buffer.from("x"), file.subarray(3_000_000)]),
  );
  expect(before.length).toBeGreaterThan(60);
  expect(after.map((length, index) => length - before[index]).filter(Boolean)).toEqual([1]);
});
