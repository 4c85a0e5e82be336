import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { scratch, write } from "../support/sandbox.js";
import { commandLine, project, short } from "./run.js";

const read = (...path) => readFileSync(join(...path), "utf8");

function newProject(files) {
  const root = scratch();
  const app = join(root, "app");
  write(app, files);
  return { root, app, varve: commandLine(root, app) };
}

it("takes a directory through init, snapshot, status, diff, revert and fork", () => {
  const { root, app, varve } = newProject({ edit: "1\n", gone: "2\n", old: "3\n", run: "4\n", ".git/HEAD": "one" });
  chmodSync(join(app, "run"), 0o644);
  expect(varve.ok("init", ".")).toContain("leave out .git");
  expect(varve.ok("snapshot", "after-setup")).toMatch(/^Saved after-setup \(\w{8}\): 4 added/);

  write(app, { edit: "changed\n", "lib/deep/x": "", ".git/HEAD": "two" });
  rmSync(join(app, "gone"));
  renameSync(join(app, "old"), join(app, "new"));
  chmodSync(join(app, "run"), 0o755);
  const changes = (lib) => `M edit\nD gone\n${lib}\nA new\nD old\nM run  (mode 644 -> 755)\n`;
  expect(varve.ok("status")).toContain(changes("A lib/  (2 paths inside)"));
  varve.ok("snapshot", "try-1");
  expect(varve.ok("diff", "after-setup", "try-1")).toBe(changes("A lib/\nA lib/deep/\nA lib/deep/x"));

  expect(varve.ok("revert", "after-setup")).toContain("Reverted to after-setup");
  expect(readdirSync(app).sort()).toEqual([".git", "edit", "gone", "old", "run"]);
  expect(read(app, ".git/HEAD")).toBe("two");
  expect(varve.json("status")).toMatchObject({ name: "app", changes: [] });

  expect(varve.json("fork", "try-1", "--to", "../worker")).toMatchObject({
    name: "worker",
    ignoreFile: ".varveignore",
  });
  expect(read(root, "worker/edit")).toBe("changed\n");
});

describe("init", () => {
  it("is harmless the second time, and says that its options were not applied", () => {
    const { varve } = newProject({ a: "" });
    const first = varve.json("init");
    const again = varve.run("init", "--with-git");
    expect(again).toMatchObject({ status: 0, stdout: expect.stringContaining("already") });
    expect(again.stderr).toContain("not applied");
    expect(varve.json("workspace", "list")).toEqual([first]);
  });

  it("turns its flags into settings, and numbers a name that is taken", () => {
    const { varve } = newProject({ a: "" });
    varve.ok("init");
    const flags = "--with-git --agent-excludes -x *.log --max-file-size 1.5k -l a=b=c --compat m=2 --config [1]";
    expect(varve.json("init", "../other/app", ...flags.split(" "))).toMatchObject({
      name: "app-2",
      exclude: ["node_modules", ".env*", "*.log"],
      maxFileSize: 1536,
      labels: { a: "b=c" },
      compat: { m: "2" },
      config: [1],
    });
    expect(varve.json("init", "../@scope").name).toBe("scope");
    expect(varve.fails(1, "init", "sub")).toContain("cannot be nested");
  });

  it("has snapshots follow .varveignore, and warn of what they skip", () => {
    const { varve } = newProject({ ".varveignore": "*.log\n", "x.log": "", big: "x".repeat(2000) });
    varve.ok("init", "--max-file-size", "1kB");
    expect(varve.run("snapshot").stderr).toBe("warning: 1 path skipped:\n  big (over the size limit)\n");
    expect(varve.ok("ls", "@")).toBe(".varveignore\n");
  });
});

describe("fork", () => {
  it("copies unsaved and excluded files when it gets no ref, and needs an empty directory", async () => {
    const { root, ws, varve } = await project(undefined, { exclude: ["*.log"] });
    write(ws.path, { unsaved: "u", "x.log": "l" });
    varve.ok("fork", "--to", "../copy");
    expect(readdirSync(join(root, "copy")).sort()).toEqual(["a.txt", "unsaved", "x.log"]);
    write(root, { "full/x": "" });
    expect(varve.fails(1, "fork", "base", "--to", "../full")).toContain("not empty");
  });

  it("keeps the rules of an ignore file that leaves itself out", async () => {
    const { root, varve } = await project({ ".varveignore": ".*\n", a: "" }, { ignoreFile: ".varveignore" });
    expect(varve.json("fork", "base", "--to", "../w").ignoreFile).toBe(".varveignore");
    write(root, { "w/.env": "secret" });
    expect(varve.in(join(root, "w")).json("status").changes).toEqual([]);
  });

  it("restores state only with matching compat pairs", async () => {
    const { ws, varve } = await project(undefined, { compat: { mem: "2" } });
    write(ws.statePath, { image: "vm" });
    await ws.snapshot({ name: "vm" });
    expect(varve.fails(1, "fork", "vm", "--to", "../a")).toMatch(/hint: --no-state.*--compat/);
    expect(readdirSync(varve.json("fork", "vm", "--to", "../a", "--no-state").statePath)).toEqual([]);
    expect(read(varve.json("fork", "vm", "--to", "../b", "--compat", "mem=2").statePath, "image")).toBe("vm");
    expect(varve.ok("cat", "vm", "--state", "image")).toBe("vm");
  });
});

describe("revert and undo", () => {
  it("changes nothing in a dry run, and brings unsaved work back", async () => {
    const { ws, varve } = await project();
    write(ws.path, { "a.txt": "unsaved" });
    expect(varve.ok("revert", "--empty", "--dry-run")).toBe(
      "D a.txt\nWould revert to the empty state: 1 deleted.\n",
    );
    expect(read(ws.path, "a.txt")).toBe("unsaved");
    const { undoPoint } = varve.json("revert", "@");
    varve.ok("revert", "--empty");
    expect(varve.ok("undo", "--list")).toMatch(new RegExp(`${undoPoint.slice(0, 8)} .* unsaved changes`));
    varve.ok("undo", undoPoint.slice(0, 8));
    expect(read(ws.path, "a.txt")).toBe("unsaved");
  });

  it("passes on --no-undo, --no-state and --touch", async () => {
    const { ws, varve } = await project();
    write(ws.path, { "a.txt": "unsaved" });
    write(ws.statePath, { kept: "" });
    const edited = statSync(join(ws.path, "a.txt")).mtimeMs;
    expect(varve.json("revert", "@", "--no-undo", "--no-state", "--touch").undoPoint).toBeNull();
    expect(statSync(join(ws.path, "a.txt")).mtimeMs).toBeGreaterThanOrEqual(edited);
    expect(readdirSync(ws.statePath)).toEqual(["kept"]);
  });

  it("warns of what it leaves alone", async () => {
    const { ws, varve } = await project(undefined, { exclude: ["*.log"] });
    write(ws.path, { "out/x.log": "" });
    expect(varve.run("revert", "@").stderr).toMatch(/^warning: .* left alone:\n {2}out/);
  });

  it("never takes a missing ref or an empty list of paths for everything", async () => {
    const { ws, varve } = await project({ base: "saved" });
    write(ws.path, { base: "unsaved" });
    varve.fails(2, "revert", "--", "base");
    varve.fails(2, "revert", "base", "--");
    varve.fails(2, "revert", "--empty", "base");
    varve.fails(1, "revert", "base", "--", "");
    expect(read(ws.path, "base")).toBe("unsaved");
  });

  it("undoes from a directory that the revert deleted", async () => {
    const { ws, varve } = await project();
    write(ws.path, { "new/work": "w" });
    expect(varve.shell("cd new && varve revert @ && varve undo")).toMatchObject({ status: 0, stderr: "" });
    expect(read(ws.path, "new/work")).toBe("w");
  });
});

describe("paths", () => {
  it("start at the current directory, or with :/ at the root", async () => {
    const { root, ws, base, varve } = await project({ f: "top", "sub/f": "below", "sub/g": "" });
    const below = varve.in(join(ws.path, "sub"));
    expect(below.ok("ls", "@")).toBe("f\ng\n");
    expect(below.ok("cat", "@", "f")).toBe("below");
    expect(below.ok("cat", "@", ":/f")).toBe("top");
    write(ws.path, { f: "1", "sub/f": "2" });
    expect(below.ok("diff", "--", ".")).toBe("M sub/f\n");
    below.ok("revert", "@", "--", "f");
    expect(below.ok("which", "f")).toBe(`sub/f: base (${short(base)})\n`);
    expect(below.ok("which", "../f")).toBe("f: live (unsaved)\n");
    expect(below.fails(1, "revert", "@", "--", "../../f")).toContain("outside the workspace");

    symlinkSync(ws.path, join(root, "alias"));
    expect(below.ok("cat", "@", join(root, "alias/sub/f"))).toBe("below");
    expect(varve.in(root).ok("cat", "base", "sub/f")).toBe("below");
    expect(varve.in(root).ok("-w", "main", "ls", "-R", "@")).toBe("f\nsub/\nsub/f\nsub/g\n");
  });

  it("are listed with their metadata", async () => {
    const { ws, varve } = await project();
    chmodSync(join(ws.path, "a.txt"), 0o4750);
    symlinkSync("a.txt", join(ws.path, "link"));
    await ws.snapshot();
    expect(varve.ok("ls", "-l", "@")).toMatch(/^-rwsr-x--- .* 4 B .* a\.txt\nl.* link -> a\.txt\n$/);
    expect(varve.fails(1, "which", "missing")).toContain("PATH_NOT_FOUND");
  });
});

describe("refs", () => {
  it("never reach into an unrelated project by name", async () => {
    const { root, store, varve } = await project();
    const other = await store.workspaces.create({ path: join(root, "other") });
    await other.snapshot({ name: "theirs", allowEmpty: true });
    for (const command of [
      "revert",
      "rm",
      "ls",
      "diff",
      "edit",
      "default",
      "du",
      "fork --to ../x",
      "template set t",
    ])
      expect(varve.fails(1, ...command.split(" "), "theirs")).toContain("SNAPSHOT_NOT_FOUND");
    expect(existsSync(join(root, "x"))).toBe(false);
  });

  it("are refused with the candidates when they are ambiguous", async () => {
    const { ws, base, varve } = await project();
    const twin = await ws.snapshot({ name: "base" });
    expect(varve.fails(1, "revert", "base")).toMatch(new RegExp(`(?=.*${short(base)})(?=.*${short(twin)})`));
    expect(varve.json("edit", "@-").id).toBe(base.id);
  });
});

describe("the store", () => {
  it("is --store, then $VARVE_STORE, then the data directory", () => {
    const { root, varve } = newProject({ a: "" });
    const unset = varve.with({ VARVE_STORE: "" });
    const home = process.platform === "darwin" ? "Library/Application Support" : ".local/share";
    expect(varve.ok("--store", "../first", "init", "--store", "../flag")).toContain(join(root, "flag"));
    expect(unset.with({ XDG_DATA_HOME: join(root, "xdg") }).ok("init")).toContain(join(root, "xdg/varve"));
    expect(unset.ok("init")).toContain(join(root, home, "varve"));
    expect(existsSync(join(root, "store"))).toBe(false);
  });

  it("is not created by a command that has nothing to put in it", () => {
    const { root, varve } = newProject({ a: "" });
    for (const command of ["tree", "snapshot", "gc"]) expect(varve.fails(1, command)).toContain("no store");
    expect(existsSync(join(root, "store"))).toBe(false);
    mkdirSync(join(root, "store"));
    varve.fails(1, "du");
    expect(readdirSync(join(root, "store"))).toEqual([]);
  });

  it("is refused when it is none, or a newer one", () => {
    const { root, varve } = newProject({ a: "" });
    expect(varve.fails(1, "init", "--store", ".")).toContain("not a varve store");
    write(root, { "store/varve.json": '{"format":"varve-store","version":99}' });
    expect(varve.fails(1, "tree")).toContain("Upgrade varve");
  });
});
