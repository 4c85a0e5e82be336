import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { Claims } from "../../src/storage/claims.ts";

const hashes = (from, count) =>
  Array.from({ length: count }, (_, n) =>
    createHash("sha256")
      .update(String(from + n))
      .digest("latin1"),
  );

test("claims that grow keep those made so far, and invent none", () => {
  const small = Claims.allocate(1000);
  const made = hashes(0, 100);
  for (const hash of made) new Claims(small).claim(hash);
  expect(Claims.grow(small, 1000)).toBe(small);

  const grown = Claims.grow(small, 4000);
  expect(grown.byteLength).toBeGreaterThan(small.byteLength);
  const claims = new Claims(grown);
  expect(made.filter((hash) => claims.claim(hash))).toEqual([]);
  expect(hashes(100, 4000).filter((hash) => !claims.claim(hash))).toEqual([]);
});

test("claims stop growing at their full size", () => {
  const full = Claims.grow(Claims.allocate(0), 1e6);
  expect(Claims.grow(full, 1e9)).toBe(full);
});
