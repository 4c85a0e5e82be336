import { expect, test } from "vitest";
import { MAX_HEADS, MAX_PARTIAL } from "../../src/store/catalog/version-vector.ts";
import { manifestShape } from "../../src/transfer/manifest.ts";
import { findBase } from "../../src/tree/merge-base.ts";
import { withApplied } from "../../src/tree/vectors.ts";
import { Forge } from "../format/second-implementation.js";

const head = (line, began, count = 1) => ({ line, began, count, id: `${line}-${count}` });
const ID = "1".repeat(32);
const MAIN = head("main", 0);
const forkAt = (time, count) => ({ heads: [head(`fork${time}`, time, count), MAIN] });

test.for([
  ["whole", MAX_HEADS, () => undefined],
  ["to one path", MAX_HEADS + 1, () => ["src1", "src2"]],
  ["to a path each", MAX_PARTIAL + 1, (time) => [`src${time}`]],
])("of many branches that were applied %s, the oldest needs a base, and no other", ([, count, pathsOf]) => {
  const rows = new Map([[MAIN.id, { id: MAIN.id, vector: { heads: [MAIN] } }]]);
  let ours = { heads: [MAIN] };
  for (let time = 1; time <= count; time++) {
    rows.set(`fork${time}-1`, { id: `fork${time}-1`, vector: forkAt(time) });
    ours = withApplied(ours, forkAt(time), pathsOf(time));
  }
  const baseWith = (theirs, path = "src1") => findBase({ catalog: { snapshots: rows } }, [ours, theirs], path);
  expect(ours.heads.length).toBeLessThanOrEqual(MAX_HEADS);
  expect(baseWith(forkAt(1, 2))).toMatchObject({ why: "unknown" });
  expect(baseWith(forkAt(2, 2), "src2").id).toBe("fork2-1");
  expect(baseWith(forkAt(count + 1)).id).toBe(MAIN.id);
});

test.for([
  ["a head without a count", { heads: [{ line: ID, began: 0, id: ID }] }],
  ["too many heads", { heads: Array(MAX_HEADS + 1).fill({ line: ID, began: 0, count: 1, id: ID }) }],
  ["a path that leads outside", { heads: [], partial: [{ paths: ["../x"], heads: [] }] }],
])("a snapshot that arrives with %s is refused", ([, vector]) => {
  const snapshot = new Forge().snapshot({ entries: 0 });
  manifestShape({ ...snapshot, vector: { heads: [{ line: ID, began: 0, count: 1, id: ID }] } }, "it");
  expect(() => manifestShape({ ...snapshot, vector }, "it")).toThrow();
});
