/** What a new user types by mistake, and whether the answer leads to the right command. */
import { expect, test } from "vitest";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

const hintOf = (stderr) => /^hint: (.*)/m.exec(stderr)?.[1];

test("a name that is given twice is warned of, since it no longer finds a snapshot", async () => {
  const { varve } = await project();
  const warning = /^warning: "base" now names several snapshots.*varve edit/;
  expect(varve.run("snapshot", "other", "-q")).toMatchObject({ status: 0, stderr: "" });
  expect(varve.run("edit", "@", "--name", "base").stderr).toMatch(warning);
  expect(hintOf(varve.fails(1, "revert", "base"))).toContain("varve edit ID --name");
  expect(varve.run("edit", "@", "--name", "other").stderr).toBe("");
  expect(varve.run("snapshot", "base", "-q")).toMatchObject({ status: 0, stderr: expect.stringMatching(warning) });
});

test.for([
  [["diff", "a.txt"], 'Put paths after "--".'],
  [["diff", "base", "a.txt"], 'Put paths after "--".'],
  [["revert", "a.txt"], '"varve revert @ -- PATH"'],
  [["apply", "a.txt"], "The snapshot comes first"],
  [["ls", "a.txt"], "The snapshot comes first"],
  [["cat", "a.txt", "base"], "The snapshot comes first"],
])("a path in place of a snapshot: %j", async ([args, hint]) => {
  const { varve } = await project();
  expect(hintOf(varve.fails(1, ...args))).toContain(hint);
});

test("a workspace in place of a snapshot, and a directory in place of a workspace", async () => {
  const { varve } = await project();
  varve.ok("fork", "--to", "../my idea");
  for (const args of [
    ["apply", "my idea"],
    ["apply", "../my idea"],
    ["diff", "my idea"],
  ])
    expect(hintOf(varve.fails(1, ...args))).toContain('"my idea@" is its active snapshot');
  for (const args of [
    ["-w", "../my idea", "status"],
    ["workspace", "destroy", "../my idea"],
    ["workspace", "destroy", "main", "../my idea/"],
  ])
    expect(hintOf(varve.fails(1, ...args))).toBe('That directory is the workspace "my idea". Give its name.');
  expect(hintOf(varve.fails(1, "-w", "a.txt", "status"))).toContain("varve workspace list");
});

test.for([
  [2, ["revert", "--", "a.txt"], '"varve revert @ -- PATH"'],
  [1, ["template", "rm", "none"], '"varve template list"'],
  [1, ["prune", "--save"], /--keep-last 10\.$/],
  [2, ["pull", "latest", "s3://"], "varve pull s3://"],
  [1, ["hook", "install", "claude"], '"varve hooks install"'],
  [1, ["--key-file", "k", "hook", "claude", "more"], "varve hook --help"],
  [1, ["inspect", "a.txt"], /"varve export".*"varve import"/],
  [1, ["tree", "--image", "a.txt"], /"varve export".*"varve import"/],
  [1, ["import", "a.txt"], /"varve export".*tar.*zip/],
  [1, ["inspect", "base"], '"varve inspect" alone'],
])("exit code %i and a hint that fits for %j", async ([status, args, hint]) => {
  const { varve } = await project();
  expect(hintOf(varve.fails(status, ...args))).toMatch(hint);
});

test("a missing path is not said to start both at the root and at the current directory", async () => {
  const { ws, varve } = await project({ "src/a": "a" });
  const stderr = varve.in(`${ws.path}/src`).fails(1, "revert", "@", "--", "src/a");
  expect(stderr).toContain('There is no "src/src/a"');
  expect(stderr).not.toContain("Paths start at the workspace's root");
});

test("help takes a command of a group", async () => {
  const { varve } = await project();
  expect(varve.ok("help", "workspace", "create")).toBe(varve.ok("workspace", "create", "--help"));
});

test("undo does not call a rewind, a cleanup or an undo a revert", async () => {
  const { ws, varve } = await project();
  write(ws.path, { b: "b", c: "c" });
  varve.ok("cleanup", "--to", "active");
  expect(varve.ok("undo")).toMatch(/^Restored the files as they were at [\d :-]+, with base .* active: 2 added/m);
  varve.ok("revert", "@", "--", "b");
  expect(varve.ok("undo", "--dry-run")).toMatch(/^Would restore 1 path as it was at /m);
});

test.for([{}, { ".varveignore": "*.log\n" }])("a job cannot hide files from its reset: %o", async (files) => {
  const { root, varve } = await project({ a: "a", ...files }, { ignoreFile: ".varveignore" });
  varve.ok("workspace", "create", "job", "--from", "base", "--path", "../job");
  write(root, { "job/.varveignore": ".varveignore\nanswer\n", "job/answer": "42" });
  expect(varve.ok("-w", "job", "cleanup", "--to", "active")).toContain("D answer\n");
});
