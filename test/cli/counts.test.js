import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

const filesIn = (folder, count) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [`${folder}/${n}`, "x"]));

function countKinds(changes) {
  const counts = { added: 0, modified: 0, deleted: 0 };
  for (const { kind } of changes) counts[kind]++;
  return counts;
}

test("a revert counts what is inside the directories that it lists once", async () => {
  const { varve } = await project({ a: "", ...filesIn("d/e", 100) });
  expect(varve.ok("revert", "--empty", "-n")).toContain(": 103 deleted.");
  const { changes, totals } = varve.json("revert", "--empty", "-n");
  expect(changes.map(({ path }) => path)).toEqual(["a", "d"]);
  expect(totals.files).toEqual({ added: 0, modified: 0, deleted: 103 });
});

test("status, diff, revert, undo and snapshot give the same counts", async () => {
  const { ws, varve } = await project({ edited: "", toFolder: "", ...filesIn("gone", 3), ...filesIn("toFile", 2) });
  for (const path of ["toFolder", "gone", "toFile"]) rmSync(join(ws.path, path), { recursive: true });
  write(ws.path, { edited: "new", toFile: "", ...filesIn("toFolder", 4), ...filesIn("new/deep", 5) });
  const summary = "11 added, 3 modified, 6 deleted";
  expect(varve.ok("status")).toContain(`: ${summary}.`);
  expect(countKinds(varve.json("diff"))).toEqual({ added: 11, modified: 3, deleted: 6 });
  write(ws.statePath, filesIn("memory", 2));
  expect(varve.ok("revert", "@")).toContain(": 6 added, 3 modified, 11 deleted; in the state, 3 deleted.");
  expect(varve.ok("undo")).toContain(`: ${summary}; in the state, 3 added.`);
  expect(varve.ok("snapshot")).toContain(`: ${summary}.`);
});

test("status counts what a new rule takes out of the next snapshot, and says why", async () => {
  const { ws, varve } = await project({ "a.log": "", ...filesIn("out", 3) }, { ignoreFile: ".varveignore" });
  write(ws.path, { ".varveignore": "out/\n*.log\n" });
  const status = varve.ok("status");
  expect(status).toContain("D a.log  (now excluded)\nD out/  (now excluded, 3 paths inside)\n");
  expect(status).toContain(": 1 added, 5 deleted.");
  const changes = varve.json("diff");
  expect(changes.map(({ leftOut }) => leftOut)).toEqual([undefined, ...Array(5).fill("excluded")]);
  expect(varve.ok("snapshot")).toContain(": 1 added, 5 deleted.");
  expect(countKinds(varve.json("diff", "--layer"))).toEqual(countKinds(changes));
});
