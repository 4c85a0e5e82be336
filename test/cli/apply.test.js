import { join } from "node:path";
import { expect, test } from "vitest";
import { forked, lines, save, textIn } from "../apply/support.js";
import { write } from "../support/sandbox.js";
import { commandLine } from "./run.js";

test("apply takes paths from the current directory, lists conflicts, and is undone", async () => {
  const { root, ws, fork } = await forked({ text: lines(), "src/a": "old" });
  const varve = commandLine(root, ws.path);
  await save(fork, { text: lines({ 1: "theirs" }), "src/a": "new" }, "try");
  write(ws.path, { text: lines({ 1: "ours" }) });
  expect(varve.fails(1, "apply", "try")).toMatch(/^C text {2}\(both changed the same lines\)$.*--on-conflict/ms);
  expect(JSON.parse(varve.run("apply", "try", "--json").stdout).error).toMatchObject({
    code: "APPLY_CONFLICT",
    details: { conflicts: [{ path: "text", reason: "content" }] },
  });
  expect(varve.in(join(ws.path, "src")).ok("apply", "try", "--", "a")).toMatch(/^M src\/a\nApplied 1 path of /);
  expect(varve.fails(1, "apply", "try", "--", "t*")).toContain("C text");
  expect(varve.ok("apply", "try", "--on-conflict", "markers")).toContain("marked in the file");
  expect(varve.ok("undo")).toContain("Undid the apply");
  expect([textIn(ws, "text"), textIn(ws, "src/a")]).toEqual([lines({ 1: "ours" }), "new"]);
});

test("apply names its flags when it lacks a base or an operand", async () => {
  const { root, store, ws } = await forked();
  const varve = commandLine(root, ws.path);
  const { id } = await save(await store.workspaces.create(), { other: "" });
  expect(varve.fails(1, "apply", id)).toMatch(/no common ancestor.*--base REF/s);
  varve.fails(2, "apply");
  varve.fails(2, "apply", id, "--");
  expect(varve.json("apply", id, "--empty-base", "-n")).toMatchObject({
    dryRun: true,
    changes: [{ path: "other" }],
  });
});
