import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

const namesIn = async (store) => (await store.snapshots.list()).map(({ name }) => name);

/** base, and beside it "big", which alone holds 1 MiB. */
async function withBigBranch() {
  const made = await project();
  write(made.ws.path, { big: randomBytes(2 ** 20) });
  await made.ws.snapshot({ name: "big" });
  await made.ws.revert("base", { undo: false });
  return made;
}

it("edits a snapshot, adding to its labels", async () => {
  const { store, base, varve } = await project();
  await store.snapshots.update(base.id, { labels: { a: "1", b: "2" } });
  const edited = varve.json("edit", "base", "--name", "", "-m", "why", "-l", "c=3", "--drop-label", "a");
  expect(edited).toEqual({
    ...(await store.snapshots.get(base.id)),
    name: null,
    description: "why",
    labels: { b: "2", c: "3" },
  });
});

it("selects a default, which cleanup returns to", async () => {
  const { store, ws, base, varve } = await project();
  expect(varve.json("default", "base").default).toBe(base.id);
  write(ws.path, { later: "" });
  await ws.snapshot({ name: "later" });
  expect(varve.run("cleanup", "--delete-snapshots").stderr).toMatch(/1 snapshot still needed.*\n.*default/);
  expect(readdirSync(ws.path)).toEqual(["a.txt"]);
  expect(await namesIn(store)).toEqual(["base"]);
  expect(varve.ok("default", "--clear")).toContain("no default");
});

it("sets, lists and removes templates, which pin their snapshot", async () => {
  const { base, varve } = await project();
  varve.ok("template", "set", "golden");
  expect(varve.json("template")).toEqual([{ name: "golden", snapshot: base.id }]);
  expect(varve.fails(1, "rm", "base")).toMatch(/template "golden".*\nhint: "varve template rm/);
  varve.ok("template", "rm", "golden");
  expect(varve.ok("rm", "base")).toContain('merging it into the unsaved changes of "main"');
});

describe("workspace", () => {
  it("creates one from a snapshot, in the store", async () => {
    const { store, base, varve } = await project(undefined, { exclude: ["old"] });
    const made = varve.json("workspace", "create", "job", "--from", "base", "-x", "new", "--auto-delete", "active");
    expect(made).toMatchObject({ name: "job", origin: base.id, exclude: ["old", "new"], autoDelete: "active" });
    expect(made.path.startsWith(store.path)).toBe(true);
    expect(varve.ok("workspace")).toMatch(/^\* +main +stopped +base /m);
  });

  it("edits only the settings that are named, and can clear each", async () => {
    const settings = { exclude: ["a", "b"], labels: { x: "1" }, maxFileSize: 99, config: 1, ignoreFile: "i" };
    const { ws, varve } = await project(undefined, { ...settings, requireStopped: true, autoDelete: "active" });
    const before = await ws.info();
    expect(varve.json("workspace", "edit", "-x", "c", "-l", "y=2", "--undo-max-age", "2 weeks")).toEqual({
      ...before,
      exclude: ["a", "b", "c"],
      labels: { x: "1", y: "2" },
      undoMaxAge: 14 * 86_400_000,
    });
    const clear = "--drop-exclude a --drop-label x --max-file-size none --config null --auto-delete none";
    expect(
      varve.json("workspace", "edit", ...clear.split(" "), "--no-require-stopped", "--no-ignore-file"),
    ).toEqual({
      ...before,
      exclude: ["b", "c"],
      labels: { y: "2" },
      undoMaxAge: 14 * 86_400_000,
      maxFileSize: null,
      config: null,
      autoDelete: null,
      requireStopped: false,
      ignoreFile: null,
    });
  });

  it("follows a moved directory", async () => {
    const { root, ws, varve } = await project();
    renameSync(ws.path, join(root, "moved"));
    const moved = varve.in(join(root, "moved"));
    expect(moved.fails(1, "status")).toContain("workspace edit NAME --path .");
    expect(moved.fails(1, "-w", "main", "exec", "true")).toContain("missing");
    moved.ok("workspace", "edit", "main", "--path", ".");
    expect(moved.ok("status")).toContain("No unsaved changes");
  });

  it("pauses, and rebuilds a lost directory on resume", async () => {
    const { root, ws, varve } = await project();
    write(ws.path, { unsaved: "" });
    expect(varve.json("workspace", "pause").status).toBe("paused");
    expect(varve.fails(1, "snapshot")).toContain("varve workspace resume");
    rmSync(ws.path, { recursive: true });
    varve.in(root).ok("workspace", "resume", "main");
    expect(readdirSync(ws.path).sort()).toEqual(["a.txt", "unsaved"]);
  });

  it("does not blame a resume for the mtimes that an earlier revert touched", async () => {
    const { ws, varve } = await project();
    write(ws.path, { "a.txt": "edited" });
    await ws.revert("@", { touch: true });
    await ws.pause();
    expect(varve.run("workspace", "resume")).toMatchObject({ status: 0, stderr: "" });
  });

  it("destroys unsaved work only with --discard", async () => {
    const { store, ws, varve } = await project();
    write(ws.path, { unsaved: "" });
    expect(varve.fails(1, "workspace", "destroy", "--delete-files")).toContain("--discard");
    varve.ok("workspace", "destroy", "--delete-files", "--discard");
    expect(existsSync(ws.path)).toBe(false);
    expect(await namesIn(store)).toEqual(["base"]);
  });
});

describe("space", () => {
  it("is foretold by du and rm, and freed by gc", async () => {
    const { store, varve } = await withBigBranch();
    expect(varve.ok("du", "big")).toContain("Removing it would free about 1.0 MiB.");
    expect(varve.ok("rm", "big", "--dry-run")).toContain("free about 1.0 MiB");
    expect(await namesIn(store)).toEqual(["base", "big"]);
    expect(varve.ok("rm", "big")).toContain('The next "varve gc" frees about 1.0 MiB.');
    expect(varve.ok("gc", "--dry-run")).toContain("Would free about 1.0 MiB");
    expect(varve.ok("gc")).toContain("Freed 1.0 MiB");
  });

  it("names the flags that remove a shared snapshot", async () => {
    const { varve } = await withBigBranch();
    expect(varve.fails(1, "rm", "base")).toMatch(/"big".*"main".*\nhint: .*--reparent.*--recursive/);
    expect(varve.json("rm", "base", "--reparent").outcome).toBe("reparented");
  });

  it("is priced", async () => {
    const { store, varve } = await withBigBranch();
    const { cost } = await store.usage({ pricePerGbMonth: 2000, freeAllowance: "1MB" });
    expect(varve.json("du", "--price", "$2000", "--free-allowance", "1 MB").cost).toEqual(cost);
    expect(varve.ok("du", "-s", "--price", "2000", "--free-allowance", "1GB")).toContain(
      "0.00 a month, 0.00 a day",
    );
  });

  it("is limited by a quota", async () => {
    const { ws, varve } = await project();
    write(ws.path, { big: randomBytes(2 ** 16) });
    const limited = varve.with({ VARVE_QUOTA: "10kB" });
    expect(limited.fails(1, "snapshot")).toContain("QUOTA_EXCEEDED");
    expect(varve.with({ VARVE_QUOTA: "lots" }).fails(2, "snapshot")).toContain("$VARVE_QUOTA");
    limited.ok("snapshot", "--quota", "1MB");
  });

  it("is pruned for the current workspace alone, with the reasons for what stays", async () => {
    const { store, ws, varve } = await project();
    const other = await store.workspaces.create({ name: "other" });
    for (const each of [ws, ws, other, other]) await each.snapshot({ allowEmpty: true });
    expect(varve.fails(1, "prune")).toContain("--keep-none");
    const said = varve.ok("prune", "--keep-last", "1");
    expect(said).toMatch(/^keep +base \(\w+\) +named\nkeep +\w+ +among the last, active$/m);
    expect(said).toMatch(/Removed 1 of 3 snapshots that "main" took\.\nThe next "varve gc" frees/);
    expect(varve.json("prune", "--keep-none", "--all", "--dry-run").removed).toHaveLength(1);
    expect(await store.snapshots.list()).toHaveLength(4);
  });
});
