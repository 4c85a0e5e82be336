import { expect, test } from "vitest";
import { splitManifest } from "../../src/transfer/image/split-manifest.ts";

function parse(text) {
  const parts = splitManifest(Buffer.from(text));
  const lists = [];
  let part = parts.next();
  for (; !part.done; part = parts.next()) lists.push(JSON.parse(Buffer.from(part.value)));
  return { lists, rest: JSON.parse(Buffer.from(part.value)) };
}

const snapshots = Array.from({ length: 2000 }, (_, i) => ({
  name: `${'"},{\\]é'.repeat(20)}${i}\\`,
  list: [{}, {}],
}));
const text = JSON.stringify({ snapshots, base: null });

test("a large manifest is cut between its snapshots, whatever their strings hold", () => {
  const { lists, rest } = parse(text);
  expect(lists.length).toBeGreaterThan(2);
  expect([lists.flat(), rest]).toEqual([snapshots, { snapshots: [], base: null }]);
});

test("a manifest that another program laid out stays whole", () => {
  const manifest = { base: null, snapshots: [{ name: "a" }] };
  expect(parse(JSON.stringify(manifest))).toEqual({ lists: [], rest: manifest });
});

test.for([
  ["is cut short", text.slice(0, 300_000)],
  ["has a trailing comma", text.replace('}],"base"', '},],"base"')],
  ["closes its list with a brace", text.replace('}],"base"', '}},"base"')],
])("a manifest that %s is not JSON in parts either", ([, malformed]) => {
  expect(() => parse(malformed)).toThrow(SyntaxError);
});
