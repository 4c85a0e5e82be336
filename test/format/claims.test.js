import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { Claims } from "../../src/storage/claims.ts";

const hashes = (from, count) =>
  Array.from({ length: count }, (_, n) =>
    createHash("sha256")
      .update(String(from + n))
      .digest("latin1"),
  );

test("claims keep those made so far, and invent none", () => {
  const claims = new Claims(Claims.allocate(4000));
  const made = hashes(0, 100);
  for (const hash of made) claims.claim(hash);
  expect(made.filter((hash) => claims.claim(hash))).toEqual([]);
  expect(hashes(100, 4000).filter((hash) => !claims.claim(hash))).toEqual([]);
});

test("the memory of claims is bounded", () => {
  expect(Claims.allocate(1e9).byteLength).toBe(Claims.allocate(1e6).byteLength);
});
