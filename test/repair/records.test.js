import { expect, test } from "vitest";
import { NodeCodec } from "../../src/platform/codec.js";
import { readPackedRecord } from "../../src/repair/records.js";
import { EMPTY, Forge } from "../format/second-implementation.js";

function read(fields) {
  const { ancestors, ...snapshot } = new Forge().snapshot(EMPTY);
  const bytes = Buffer.from(JSON.stringify({ version: 1, ...snapshot, parent: null, trusted: false, ...fields }));
  return readPackedRecord({ codec: new NodeCodec(), objects: { read: () => bytes } }, "00");
}

test.for([
  { stats: {} },
  { skipped: [null] },
  { exclude: [1] },
  { name: "" },
  { absentAncestors: 1 },
  { version: 0 },
  { version: "1" },
  { version: 1.5 },
])("a record with %j, which no image could carry, is not taken for a snapshot", (fields) =>
  expect(read(fields)).toBeUndefined(),
);

test("a record that misdescribes its workspace still gives its snapshot", () => {
  const takenIn = { name: "main", path: "/main", settings: { exclude: [] } };
  expect(read({ takenIn }).takenIn).toEqual(takenIn);
  expect(read({ takenIn: { ...takenIn, path: 1 } })).toEqual({ snapshot: read({}).snapshot });
});

test("a newer record is refused by its version, whatever its shape", () => {
  expect(() => read({ version: 3, roots: undefined })).toThrow(/version 3/);
});
