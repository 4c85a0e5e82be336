import { existsSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { write } from "../support/sandbox.js";
import { project, short } from "./run.js";

const names = (records) => records.map(({ name }) => name).join(" ");
const paths = (records) => records.map(({ path }) => path);

test("log and show", async () => {
  const { root, ws, varve } = await project({ "src/a.ts": "one\n", "old.md": "old\n" });
  write(ws.path, { "src/a.ts": "two\n", other: "" });
  const edit = await ws.snapshot({ name: "edit", description: "Why" });
  rmSync(join(ws.path, "old.md"));
  await ws.snapshot({ name: "last" });

  expect(names(varve.json("log"))).toBe("last edit base");
  expect(varve.ok("log", "@~1", "-n", "1")).toMatch(new RegExp(`^${short(edit)} edit .* \\+1 ~1  "Why"\n$`));
  expect(names(varve.in(join(ws.path, "src")).json("log", "--", "a.ts"))).toBe("edit base");
  expect(names(varve.json("log", "--", "*.md"))).toBe("last base");
  expect(varve.ok("log", "-p", "--", "src")).toMatch(/edit.*-one\n\+two\n\n.*base.*\+one\n$/s);
  const counted = varve.in(root).json("log", "main@", "--stat", "--", "src/a.ts");
  expect(counted.map(({ changes }) => changes[0].lines.deleted)).toEqual([1, 0]);
  expect(varve.run("log", "--", "never")).toMatchObject({
    status: 0,
    stdout: "",
    stderr: expect.stringContaining("matches nothing"),
  });
  expect(varve.fails(1, "log", "--", "*.py")).toContain("matches nothing");
  expect(varve.fails(1, "log", "src")).toContain('after "--"');
  expect(varve.in(root).fails(2, "log")).toContain("Name a snapshot");

  expect(varve.json("show", "edit")).toEqual(await ws.lookup("edit"));
  expect(varve.ok("show", "edit")).toMatch(/Name: +edit\n.*\n\nA other\nM src\/a.ts\n$/s);
  expect(varve.ok("show", "-p")).toContain("-old\n");
});

test("paths take globs, and a name that exists keeps its meaning", async () => {
  const files = ["a.ts", "b.md", "src/c.ts", "src/deep/d.ts", "app/[id]/e.ts", "app/i/e.ts", "[ab].md"];
  const filled = (text) => Object.fromEntries(files.map((path) => [path, text]));
  const { root, ws, varve } = await project(filled("old"), { exclude: ["\\[ab].ts"] });
  write(ws.path, { ...filled("new"), "src/added.ts": "", "[ab].ts": "excluded" });
  const diff = (cli, ...typed) => paths(cli.json("diff", "--", ...typed));

  expect(diff(varve, "src/*.ts", "b.md")).toEqual(["b.md", "src/added.ts", "src/c.ts"]);
  expect(diff(varve.in(join(ws.path, "src")), "[cd].ts")).toEqual(["src/c.ts", "src/deep/d.ts"]);
  expect(diff(varve, "[ab].md", "[ab].ts", "app/[id]/*.ts")).toEqual(["[ab].md", "app/[id]/e.ts"]);
  expect(diff(varve.in(join(ws.path, "app/[id]")), "*", ":/b.m?")).toEqual(["app/[id]/e.ts", "b.md"]);
  expect(paths(varve.json("ls", "base", "src/**/*.ts"))).toEqual(["src/c.ts", "src/deep/d.ts"]);
  expect(varve.ok("cat", "base", "d.t?")).toBe("old");
  expect(varve.fails(1, "cat", "base", "*.md")).toContain("matches 2 paths");
  varve.ok("export", "base", "--subtree", "de*/", "-o", join(root, "deep.tar"));
  expect(varve.shell("tar tf ../deep.tar").stdout).toContain("d.ts");

  const content = (path) => readFileSync(join(ws.path, path), "utf8");
  expect(varve.fails(1, "revert", "@", "--", "a.ts", "*.py")).toContain('"*.py" matches nothing');
  varve.ok("revert", "@", "--", "src/*.ts", "[ab].md");
  expect(["src/c.ts", "[ab].md", "src/deep/d.ts", "b.md", "a.ts"].map(content).join()).toBe("old,old,new,new,new");
  expect(existsSync(join(ws.path, "src/added.ts"))).toBe(false);
  expect(varve.ok("which", "*.md")).toMatch(/^\[ab\].md: base .*\nb.md: live/);
});

test("snapshot --if-changed saves only what status would list, in the files or the state", async () => {
  const { store, ws, base, varve } = await project({ "d/a": "1" });
  utimesSync(join(ws.path, "d"), 5, 5);
  expect(varve.json("snapshot", "--if-changed")).toMatchObject({ id: base.id, unchanged: true, storedBytes: 0 });
  expect(varve.run("snapshot", "name", "--if-changed").stderr).toContain("was not set");
  write(ws.statePath, { memory: "1" });
  expect(varve.run("snapshot", "--if-changed", "-q")).toMatchObject({ status: 0, stdout: "", stderr: "" });
  write(ws.path, { "d/a": "2" });
  expect(await ws.snapshot({ ifChanged: true })).not.toHaveProperty("unchanged");
  expect(await store.snapshots.list()).toHaveLength(3);
  expect(varve.ok("-q", "workspace", "list")).toContain("main");
});

test("rm takes several snapshots, and removes none if one would be refused", async () => {
  const { store, ws, varve } = await project();
  for (const [name, parent] of Object.entries({ a: "base", b: "a", c: "a", d: "base", e: "d", f: "e" })) {
    await ws.revert(parent);
    await ws.snapshot({ name });
  }
  expect(varve.fails(1, "rm", "b", "missing")).toContain("SNAPSHOT_NOT_FOUND");
  expect(varve.fails(1, "rm", "e", "a")).toContain("SNAPSHOT_SHARED");
  const effects = (results) => results.map(({ id, outcome, children }) => [id, outcome, children]);
  const planned = varve.json("rm", "a", "b", "@~1", "@~2", "b", "--dry-run");
  expect(await store.snapshots.list()).toHaveLength(7);
  expect(effects(varve.json("rm", "a", "b", "@~1", "@~2", "b"))).toEqual(effects(planned));
  expect(names(await store.snapshots.list())).toBe("base c f");
  await ws.revert(null);
  expect(varve.ok("rm", "-r", "c", "base")).toContain("and 2 descendants");
});

test("workspace destroy takes several, and goes on past one that is refused", async () => {
  const { store, varve } = await project();
  for (const name of ["a", "b", "c"]) await store.workspaces.create({ name, from: "base" });
  write((await store.workspaces.get("b")).path, { unsaved: "" });
  expect(varve.fails(1, "workspace", "destroy", "a", "missing")).toContain("WORKSPACE_NOT_FOUND");
  const { status, stdout } = varve.run("workspace", "destroy", "a", "b", "c", "--json");
  expect(status).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject([{ name: "a" }, { error: { code: "UNSAVED_CHANGES" } }, { name: "c" }]);
  expect(names(await store.workspaces.list())).toMatch(/^(main b|b main)$/);
});

test("git's words lead to varve's", async () => {
  const { varve } = await project();
  for (const [word, command] of Object.entries({ restore: "revert", checkout: "revert", merge: "apply" }))
    expect(varve.fails(2, word, "-b", "x")).toContain(`hint: "varve ${command} `);
  expect(varve.fails(2, "stauts")).toContain("Did you mean status");
});
