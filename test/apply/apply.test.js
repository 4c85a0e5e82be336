import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { describe, expect, test } from "vitest";
import { inChild, killedAt } from "../store/child.js";
import { readDisk, readSnapshot, setXattr, texts, without } from "../support/disk.js";
import { lose, open, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { forked, lines, save, textIn } from "./support.js";

const statIn = ({ path }, file) => fs.lstatSync(join(path, file));

/** Both sides have edited one file, and the fork two more. */
async function diverged(settings) {
  const made = await forked({ a: "old", text: lines(), z: "old" }, settings);
  await save(made.fork, { a: "new", text: lines({ 9: "theirs" }), z: "new" }, "try");
  write(made.ws.path, { text: lines({ 1: "ours" }) });
  return { ...made, merged: { a: "new", text: lines({ 1: "ours", 9: "theirs" }), z: "new" } };
}

test("merges into unsaved work, leaves active and the state, and is taken back by undo", async () => {
  const { store, ws, base, fork, merged } = await diverged();
  write(fork.statePath, { memory: "theirs" });
  await fork.snapshot({ name: "last" });
  const [before, packs] = [readDisk(ws.path), fs.readdirSync(join(store.path, "packs"))];
  const planned = await ws.apply("last", { dryRun: true });
  expect([readDisk(ws.path), fs.readdirSync(join(store.path, "packs"))]).toEqual([before, packs]);

  const result = await ws.apply("last");
  expect(result).toEqual({ ...planned, dryRun: false, undoPoint: expect.any(String) });
  expect(result).toMatchObject({
    active: base.id,
    base: base.id,
    conflicts: [],
    totals: { files: { modified: 3 } },
  });
  expect([texts(readDisk(ws.path)), readDisk(ws.statePath)]).toEqual([merged, {}]);
  expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  expect(await ws.undoPoints()).toMatchObject([{ id: result.undoPoint, applied: result.snapshot }]);
  await ws.undo({ touch: false });
  expect(readDisk(ws.path)).toEqual(before);
  expect((await store.verify({ full: true })).problems).toEqual([]);
});

test("brings modes, xattrs, links, deletions, type changes and renames", async () => {
  const files = { run: lines(), "gone/a": "a", "dir/a": "b", file: "c", old: "d", same: "e", mine: "f" };
  const { ws, fork } = await forked(files);
  const at = (path) => join(fork.path, path);
  fs.chmodSync(at("run"), 0o755);
  setXattr(at("run"), "user.theirs", "1");
  for (const path of ["gone", "dir", "file"]) fs.rmSync(at(path), { recursive: true });
  fs.symlinkSync("run", at("dir"));
  fs.renameSync(at("old"), at("new"));
  fs.linkSync(at("same"), at("twin"));
  await save(fork, { "file/inside": "g", "empty/": "", mine: "edited there" }, "try");
  write(ws.path, { run: "ours", old: "edited here" });
  setXattr(join(ws.path, "run"), "user.ours", "2");
  fs.renameSync(join(ws.path, "mine"), join(ws.path, "moved"));

  await ws.apply("try");
  const disk = readDisk(ws.path);
  expect(Object.keys(disk).sort().join(" ")).toBe("dir empty file file/inside moved new run same twin");
  expect(disk).toMatchObject({
    run: { content: "ours", mode: 0o755, xattrs: { "user.ours": btoa("2"), "user.theirs": btoa("1") } },
    dir: { target: "run" },
    new: { content: "edited here" },
    moved: { content: "edited there" },
  });
  expect(statIn(ws, "twin").ino).toBe(statIn(ws, "same").ino);
});

test("a time alone is no change, and what is applied gets the present time, in the order that it had", async () => {
  const { ws, fork } = await forked({ touched: "a", deleted: "b" });
  write(fork.path, { "new/built": "c", "new/source": "d" });
  for (const [path, time] of Object.entries({ touched: 1, deleted: 1, "new/built": 2, "new/source": 3 }))
    fs.utimesSync(join(fork.path, path), time, time);
  await fork.snapshot({ name: "try" });
  fs.rmSync(join(ws.path, "deleted"));
  const [{ touched }, began] = [readDisk(ws.path), BigInt(Date.now()) * 1_000_000n];
  expect((await ws.apply("try")).changes).toEqual([
    { path: "new", area: "files", kind: "added", type: "directory" },
  ]);
  const disk = readDisk(ws.path);
  expect(disk.touched).toEqual(touched);
  expect(BigInt(disk["new/built"].mtimeNs)).toBeGreaterThanOrEqual(began);
  expect(BigInt(disk["new/source"].mtimeNs)).toBeGreaterThan(BigInt(disk["new/built"].mtimeNs));
  expect(await ws.unapplied()).toEqual([]);
});

test("merges a long file exactly, on a worker", async () => {
  const middle = Array.from({ length: 40_000 }, (_, i) => `line \xff${i}\r\n`).join("");
  const bytes = (first, last) => Buffer.from(`${first}\r\n${middle}${last}`, "latin1");
  const { ws, fork } = await forked({ long: bytes("a", "z") });
  await save(fork, { long: bytes("a", "Z") }, "try");
  write(ws.path, { long: bytes("A", "z") });
  await ws.apply("try");
  expect(fs.readFileSync(join(ws.path, "long")).equals(bytes("A", "Z"))).toBe(true);
});

describe("conflicts", () => {
  async function conflicting() {
    const made = await forked({ text: lines(), picture: "\0old", doomed: "old", huge: "old" });
    const side = (name, at) => ({ text: lines({ 5: name, [at]: name }), picture: `\0${name}`, added: `${name}\n` });
    await save(made.fork, { ...side("theirs", 9), doomed: "new", clean: "new", huge: "new" }, "try");
    write(made.ws.path, { ...side("ours", 1), huge: "x".repeat(9 * 2 ** 20) });
    fs.rmSync(join(made.ws.path, "doomed"));
    return made;
  }
  const REASONS = {
    added: "both-added",
    doomed: "deleted-by-us",
    huge: "too-large",
    picture: "binary",
    text: "content",
  };
  const LISTED = Object.entries(REASONS).map(([path, reason]) => ({ path, reason }));

  test("change nothing by default, and are all listed", async () => {
    const { store, ws } = await conflicting();
    const [before, packs] = [readDisk(ws.path), fs.readdirSync(join(store.path, "packs"))];
    for (const dryRun of [true, false])
      expect((await refusal(ws.apply("try", { dryRun }), "APPLY_CONFLICT")).details.conflicts).toEqual(LISTED);
    expect([readDisk(ws.path), await ws.undoPoints()]).toEqual([before, []]);
    expect(fs.readdirSync(join(store.path, "packs"))).toEqual(packs);
  });

  const MARKED = "<<<<<<< workspace\nours\n=======\ntheirs\n>>>>>>> try";
  test.for([
    ["markers", MARKED, "\0ours", "new"],
    ["ours", "ours", "\0ours", undefined],
    ["theirs", "theirs", "\0theirs", "new"],
  ])("are settled by %s", async ([onConflict, line, picture, doomed]) => {
    const { ws } = await conflicting();
    expect((await ws.apply("try", { onConflict })).conflicts).toMatchObject(LISTED);
    const { huge, ...rest } = texts(readDisk(ws.path));
    const text = lines({ 1: "ours", 5: line, 9: "theirs" });
    expect(rest).toEqual({ text, added: `${line}\n`, picture, doomed, clean: "new" });
    expect(huge === "new").toBe(onConflict === "theirs");
  });
});

describe("excluded paths", () => {
  test("are neither written, made nor deleted", async () => {
    const { ws, forkOf, base } = await forked({ "dir/a": "a" }, { exclude: ["*.env"] });
    const fork = await forkOf(base, "other", { exclude: [] });
    fs.rmSync(join(fork.path, "dir"), { recursive: true });
    await save(fork, { "a.env": "theirs", "new/b.env": "theirs", "new/b": "b" }, "try");
    write(ws.path, { "a.env": "ours", "dir/c.env": "ours" });
    const { kept } = await ws.apply("try");
    expect(texts(readDisk(ws.path))).toEqual({ "a.env": "ours", "dir/c.env": "ours", "new/b": "b" });
    expect(kept.map(({ path }) => path).sort()).toEqual(["a.env", "dir", "new/b.env"]);
  });

  test("that the snapshot leaves out are no deletions", async () => {
    const { ws, fork } = await forked({ "build/a": "a", large: "x".repeat(100), gone: "b" });
    await fork.update({ exclude: ["build/"], maxFileSize: 50 });
    fs.rmSync(join(fork.path, "gone"));
    await fork.snapshot({ name: "try" });
    await ws.apply("try");
    expect(await summary(ws.changes())).toEqual(["deleted gone"]);
  });
});

describe("files that name their directory", () => {
  const environment = ({ path }, name, more = "") => ({
    [`${name}/pyvenv.cfg`]: `command = python -m venv ${path}/${name}\n`,
    [`${name}/bin/activate`]: `VIRTUAL_ENV="${path}/${name}"\n${lines()}${more}`,
  });

  test("come to name the workspace, merge by lines, and are relocated by its later forks", async () => {
    const { root, store, ws } = await sandbox();
    const forkOf = ({ id }, name) => store.workspaces.create({ from: id, path: join(root, name) });
    const fork = await forkOf(await save(ws, environment(ws, "old")), "fork");
    fs.symlinkSync(join(fork.path, "new"), join(fork.path, "link"));
    const extra = ({ path }) => `PATH="${path}/bin"\n`;
    await save(fork, { ...environment(fork, "old", extra(fork)), ...environment(fork, "new") }, "try");
    const edit = (files) => ({ ...files, "old/bin/activate": `# ours\n${files["old/bin/activate"]}` });
    write(ws.path, edit(environment(ws, "old")));

    await ws.apply("try", { dryRun: true });
    await ws.apply("try");
    const later = await forkOf(await ws.snapshot(), "later");
    for (const each of [ws, later]) {
      expect(texts(readDisk(each.path))).toMatchObject(
        edit({ ...environment(each, "old", extra(each)), ...environment(each, "new") }),
      );
      expect(fs.readlinkSync(join(each.path, "link"))).toBe(join(each.path, "new"));
    }
  });

  test("are the same file under two directories, between forks too", async () => {
    const { base, fork, forkOf } = await forked();
    const other = await forkOf(base, "other");
    const { id } = await save(other, environment(other, "env"));
    write(fork.path, environment(fork, "env"));
    expect((await fork.apply(id)).changes).toEqual([]);
  });
});

describe("in a live workspace", () => {
  test("a write after the look is in the undo point, or with freeze, in the merge", async () => {
    const { ws, merged } = await diverged();
    const late = { text: lines({ 1: "ours", 5: "late" }) };
    let isDue = true;
    const onProgress = ({ phase }) => {
      if (phase === "write" && isDue) write(ws.path, late);
      isDue &&= phase !== "write";
    };
    await ws.apply("try", { onProgress });
    expect(texts(readDisk(ws.path))).toEqual(merged);
    await ws.undo();
    expect(textIn(ws, "text")).toBe(late.text);
    await ws.apply("try", { freeze: () => write(ws.path, { text: lines({ 3: "frozen" }) }) });
    expect(textIn(ws, "text")).toBe(lines({ 3: "frozen", 9: "theirs" }));
  });

  test("a file that is open for writing stops it, unless it is forced", async () => {
    const { ws, merged } = await diverged();
    const before = readDisk(ws.path);
    const descriptor = fs.openSync(join(ws.path, "a"), "r+");
    try {
      expect((await refusal(ws.apply("try"), "WORKSPACE_BUSY")).details.reason).toBe("open-for-writing");
      expect(readDisk(ws.path)).toEqual(before);
      await ws.apply("try", { force: true });
    } finally {
      fs.closeSync(descriptor);
    }
    expect(texts(readDisk(ws.path))).toEqual(merged);
  });

  test("a kill before the swap leaves all as it was", async () => {
    const { store, ws, merged } = await diverged();
    const before = readDisk(ws.path);
    expect(await inChild(store, 'await ws.apply("try", { freeze: die });')).toBe("killed");
    await ws.info();
    expect(readDisk(ws.path)).toEqual(before);
    await ws.apply("try");
    expect(texts(readDisk(ws.path))).toEqual(merged);
  });

  test.for([10, 0])("a kill in the swap is finished after a gc, with undoLimit %i", async (undoLimit, context) => {
    const { store, ws, merged } = await diverged({ undoLimit });
    expect(await killedAt(context, ["renameat2", 2], store, 'await ws.apply("try");')).toBe("killed");
    await store.gc({ thorough: true });
    expect((await ws.info()).recovery.kind).toBe("revert-finished");
    expect(texts(readDisk(ws.path))).toEqual(merged);
    write(ws.path, { a: "old" });
    expect((await ws.apply("try")).changes).toEqual([]);
  });
});

test("undo takes back just the apply, although the ring is full of unsaved work", async () => {
  const { ws } = await diverged({ undoLimit: 1 });
  await ws.revert("@");
  const before = readDisk(ws.path);
  await ws.apply("try");
  await ws.undo();
  expect(without(readDisk(ws.path), "mtimeNs")).toEqual(without(before, "mtimeNs"));
  await ws.undo();
  expect(textIn(ws, "text")).toBe(lines({ 1: "ours" }));
});

test("undo steps back through several applies", async () => {
  const { ws, fork } = await diverged();
  const before = readDisk(ws.path);
  await ws.apply("try");
  await ws.apply((await save(fork, { "more/file": "new" })).id);
  await ws.undo();
  await ws.undo({ touch: false });
  expect(readDisk(ws.path)).toEqual(before);
});

test("an untrusted snapshot brings no setuid bit", async () => {
  const { root, store, ws, base } = await forked();
  const other = await open(join(root, "other"));
  await exportImage(store, base.id, join(root, "base.varve"));
  await importImage(other, join(root, "base.varve"));
  const far = await other.workspaces.create({ from: base.id });
  write(far.path, { program: "text" });
  fs.chmodSync(join(far.path, "program"), 0o4755);
  await exportImage(other, (await far.snapshot({ name: "try" })).id, join(root, "try.varve"));
  await importImage(store, join(root, "try.varve"));
  await ws.apply("try");
  expect(statIn(ws, "program").mode & 0o7777).toBe(0o755);
});

test("refuses bad input, a paused workspace and a lost directory", async () => {
  const { ws } = await diverged();
  for (const options of [{ paths: [] }, { paths: ["../x"] }, { onConflict: "union" }, { base: 1 }, { touch: true }])
    await refusal(ws.apply("try", options), "INVALID_ARGUMENT");
  await refusal(ws.apply(null), "INVALID_ARGUMENT");
  await refusal(ws.apply("try", { paths: ["nowhere"] }), "PATH_NOT_FOUND");
  await refusal(ws.apply("try", { base: "nothing" }), "SNAPSHOT_NOT_FOUND");
  await ws.pause();
  await refusal(ws.apply("try"), "NOT_RUNNING");
  await ws.resume();
  lose(ws);
  expect((await refusal(ws.apply("try"), "IO")).details.reason).toBe("missing-directory");
});
