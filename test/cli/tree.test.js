import { join } from "node:path";
import { expect, it } from "vitest";
import { drawGraph } from "../../src/display/graph.ts";
import { project } from "./run.js";

/** The drawing without its ids, times and sizes. */
function shape(text) {
  const lines = text.trimEnd().split("\n");
  return lines.map((line) => line.replace(/ [0-9a-f]{8}| +\d{4}-.*? B( {2}\+\d)?/g, "").replace(/ +\[/, " ["));
}

async function branched() {
  const made = await project();
  const { ws } = made;
  await ws.snapshot({ name: "a1", labels: { keep: "yes" } });
  await ws.snapshot({ name: "a2" });
  await ws.revert("base");
  for (const name of ["b1", "b2", "b3"]) await ws.snapshot({ name });
  return made;
}

it("draws branches, and marks the selections and templates without colour", async () => {
  const { root, store, ws, varve } = await branched();
  await ws.setDefault("base");
  await store.templates.set("golden", "b1");
  await store.workspaces.create({ name: "worker", from: "a2", path: join(root, "worker") });
  expect(shape(varve.ok("tree"))).toEqual([
    "○ base [default]",
    expect.stringMatching(/^├─○ a1 +keep=yes$/),
    "│ ○ a2 [active in worker]",
    "○ b1 [template golden]",
    "○ b2",
    "● b3 [active]",
  ]);
  expect(varve.json("tree")).toEqual(await store.snapshots.tree());
});

it("shows unrelated trees only on request, or outside a workspace", async () => {
  const { root, store, varve } = await project();
  await (await store.workspaces.create({ name: "other" })).snapshot({ name: "theirs", allowEmpty: true });
  const names = (nodes) => nodes.map(({ name }) => name);
  expect(shape(varve.ok("tree"))).toEqual([
    "● base [active]",
    "",
    "--all adds 1 snapshot of unrelated workspaces.",
  ]);
  expect(names(varve.json("tree", "--all"))).toEqual(["base", "theirs"]);
  expect(names(varve.in(root).json("tree"))).toEqual(["base", "theirs"]);
  expect(names(varve.json("tree", "--taken-by", "other"))).toEqual(["theirs"]);
});

it("filters by label, age and date", async () => {
  const { base, varve } = await branched();
  expect(varve.json("tree", "-l", "keep=yes").map(({ name }) => name)).toEqual(["a1"]);
  expect(varve.json("tree", "--since", "7d")).toHaveLength(6);
  expect(varve.ok("tree", "--until", "2 weeks ago")).toBe("No snapshot matches.\n");
  // That far west, the same clock time comes twelve hours later.
  const clock = base.createdAt.slice(0, 16).replace("T", " ");
  expect(varve.with({ TZ: "Etc/GMT+12" }).json("tree", "--since", clock)).toEqual([]);
  for (const time of ["01/02/2026", "2026-02-30", "yesterday", "5"]) varve.fails(2, "tree", "--since", time);
});

it("hangs a snapshot under its nearest shown ancestor", () => {
  const nodes = [
    ["a", null],
    ["b", "a"],
    ["c", "b"],
    ["d", "a"],
    ["e", "d"],
  ].map(([id, parent]) => ({ id, parent }));
  const rows = drawGraph(nodes, ({ id }) => "ace".includes(id));
  expect(rows.map(({ lines, node }) => lines + node.id)).toEqual(["a", "├─c", "e"]);
});

it("stays narrow on a deep chain with a dead end at every step", () => {
  const steps = Array.from({ length: 20_000 }, (_, index) => index);
  const chain = steps.map((index) => ({ id: `${index}`, parent: index ? `${index - 1}` : null }));
  const deadEnds = steps.map((index) => ({ id: `end-${index}`, parent: `${index}` })).reverse();
  const rows = drawGraph([...chain, ...deadEnds], () => true);
  expect(rows).toHaveLength(40_000);
  expect(new Set(rows.map(({ lines }) => lines))).toEqual(new Set(["", "├─"]));
});
