import { execFileSync, spawnSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import Database from "better-sqlite3";
import { expect, it, onTestFinished } from "vitest";
import { noise } from "../support/bytes.js";
import { needsPrograms } from "../support/needs.js";
import { refusal, scratch, write } from "../support/sandbox.js";
import { project } from "./run.js";

const numbered = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");
const latin1 = (text) => Buffer.from(text, "latin1");
const binary = (length, seed) => Buffer.concat([Buffer.alloc(1), noise(length, seed)], length);
const NAMES = [
  "with space",
  " edges ",
  'quo"te',
  "back\\slash",
  "tab\there",
  "new\nline",
  "日本 語",
  "a b/c",
  "-dash",
];

function git(root, cwd, args, input) {
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: "1", GIT_CEILING_DIRECTORIES: root };
  return String(execFileSync("git", args, { cwd, env, input, stdio: "pipe" }));
}

/** Every path with its mode and content hash, as git sees them. */
function asGitSees(root, directory) {
  const repository = [`--git-dir=${join(scratch(), "git")}`, `--work-tree=${directory}`];
  for (const args of [
    ["init", "-q"],
    ["add", "-A"],
  ])
    git(root, directory, [...repository, ...args]);
  return git(root, directory, [...repository, "ls-files", "-s"]);
}

it("prints patches that git applies, forwards and in reverse", async (context) => {
  needsPrograms(context, "git");
  const pairs = {
    hunks: [numbered(60, String), numbered(60, (index) => (index % 20 === 5 ? "changed" : index))],
    rewritten: [9, 7].map(
      (step) => `${numbered(9, String)}${numbered(4000, (index) => `${step} ${index}`)}1\n2\n3\n4\nend`,
    ),
    "gains-newline": ["a\nb", "a\nb\n"],
    "loses-newline": ["a\nb\n", "a\nb"],
    "never-newline": ["a\nb", "c\nb"],
    crlf: ["a\r\nb\r\n", "a\r\nc\r\nd\re\n"],
    "to-crlf": ["a\nb\n", "a\r\nb\r\n"],
    latin1: [latin1("caf\xe9\n"), latin1("caf\xe8\n\x85\xff\n")],
    "like-a-patch": ["-- a\n\\ b\n", "++ a\n@@ -1 +1 @@\n\n"],
    emptied: ["a\n", ""],
    filled: ["", "a\n"],
    "mode-and-text": ["a\n", "b\n"],
    ...Object.fromEntries(NAMES.map((name) => [name, ["old\n", "new\n"]])),
  };
  const side = (index) => Object.fromEntries(Object.entries(pairs).map(([name, texts]) => [name, texts[index]]));
  const { root, store, ws, varve } = await project({
    ...side(0),
    deleted: "a\nb",
    "deleted empty": "",
    "mode only": "a\n",
    "file-to-link": "a\n",
    "file-to-dir": "a\n",
    "dir-to-file/x": "a\n",
    "dir-to-link/x": "a\n",
  });
  const at = (name) => join(ws.path, name);
  const notUtf8 = Buffer.concat([Buffer.from(at("caf")), latin1("\xe9")]);
  for (const name of ["link", "link-to-file", "link-to-dir", "deleted-link"]) symlinkSync("old", at(name));
  writeFileSync(notUtf8, "old\n");
  await ws.snapshot({ name: "old" });

  const gone = "deleted,deleted empty,deleted-link,file-to-link,file-to-dir,dir-to-file,link,link-to-file";
  for (const name of [...gone.split(","), "dir-to-link", "link-to-dir"]) rmSync(at(name), { recursive: true });
  write(ws.path, { ...side(1), "new/deep/f": "a", "new empty": "", script: "#!/bin/sh\n" });
  write(ws.path, { "link-to-dir/x": "b\n", "link-to-file": "old", "file-to-dir/x": "b\n", "dir-to-file": "b\n" });
  for (const name of ["link", "file-to-link", "dir-to-link", "new-link"]) symlinkSync("../nowhere", at(name));
  for (const name of ["mode only", "mode-and-text", "script"]) chmodSync(at(name), 0o755);
  writeFileSync(notUtf8, "new\n");

  const live = varve.bytes("diff", "old", "--patch");
  await ws.snapshot({ name: "new" });
  expect(varve.bytes("diff", "old", "new", "--patch").equals(live)).toBe(true);
  expect(varve.bytes("diff", "--layer", "-p").equals(live)).toBe(true);

  const copy = (await store.workspaces.create({ from: "old", path: join(root, "copy") })).path;
  const before = asGitSees(root, copy);
  git(root, copy, ["apply"], live);
  expect(asGitSees(root, copy)).toBe(asGitSees(root, ws.path));
  git(root, copy, ["apply"], varve.bytes("diff", "new", "old", "--patch"));
  expect(asGitSees(root, copy)).toBe(before);

  const repository = await repositoryAt({ root, store }, "old", "repository");
  git(root, repository, ["apply", "--3way"], live);
  expect(git(root, repository, ["ls-files", "-s"])).toBe(asGitSees(root, ws.path));
});

/** A repository whose index and HEAD hold a fork of the snapshot. */
async function repositoryAt({ root, store }, from, name) {
  const { path } = await store.workspaces.create({ from, path: join(root, name) });
  git(root, path, ["init", "-q"]);
  commitAll(root, path);
  return path;
}

function commitAll(root, path) {
  git(root, path, ["add", "-A"]);
  git(root, path, ["-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "all"]);
}

it("carries binary and huge files, and passes over a FIFO", async (context) => {
  needsPrograms(context, "git");
  const lengths = Object.fromEntries([1, 3, 4, 40, 41, 42, 43, 44, 95].map((n) => [`n${n}`, binary(n)]));
  const made = await project({
    edited: binary(700_000),
    deleted: binary(10),
    emptied: binary(10),
    filled: "",
    "to text": binary(10),
    "to binary": "text\n",
    "to-link": binary(10),
    "mode only": binary(10),
    "mode and bytes": binary(10),
    shrunk: binary(100),
  });
  const { root, store, ws, varve } = made;
  const at = (name) => join(ws.path, name);
  for (const name of ["deleted", "to-link"]) rmSync(at(name));
  symlinkSync("edited", at("to-link"));
  write(ws.path, {
    ...lengths,
    edited: binary(900_000, "other"),
    emptied: "",
    filled: binary(5),
    "日本\n": binary(9),
  });
  write(ws.path, { "to text": "text\n", "to binary": binary(7), "mode and bytes": binary(11), shrunk: binary(50) });
  write(ws.path, { huge: "text\n".repeat(2000) });
  truncateSync(at("huge"), 2 ** 24 + 1);
  for (const name of ["mode only", "mode and bytes"]) chmodSync(at(name), 0o755);
  execFileSync("mkfifo", [at("pipe")]);

  const patch = varve.bytes("diff", "--patch");
  await ws.snapshot({ name: "new" });
  expect((await buffer(store.snapshots.patch("base", "new"))).equals(patch)).toBe(true);
  const wanted = asGitSees(root, ws.path);
  const copy = await repositoryAt(made, "base", "copy");
  const before = git(root, copy, ["ls-files", "-s"]);
  git(root, copy, ["apply", "--3way"], patch);
  expect(git(root, copy, ["ls-files", "-s"])).toBe(wanted);
  git(root, copy, ["apply", "--index", "--reverse"], patch);
  expect(git(root, copy, ["ls-files", "-s"])).toBe(before);
  git(root, copy, ["apply"], patch);
  expect(asGitSees(root, copy)).toBe(wanted);

  expect(await text(store.snapshots.patch("base", "new", { paths: ["edited"], binary: false }))).toBe(
    "diff --git a/edited b/edited\nBinary files a/edited and b/edited differ\n",
  );
});

it("gives --3way what it needs to merge with a commit that changed a line nearby", async (context) => {
  needsPrograms(context, "git");
  const made = await project({ a: "1\n2\n3\n4\n5\n" });
  const { root, ws } = made;
  write(ws.path, { a: "1\n2\n3\nfour\n5\n" });
  const patch = await buffer(ws.patch());
  const copy = await repositoryAt(made, "base", "copy");
  write(copy, { a: "1\ntwo\n3\n4\n5\n" });
  commitAll(root, copy);
  expect(() => git(root, copy, ["apply"], patch)).toThrow("does not apply");
  git(root, copy, ["apply", "--3way"], patch);
  expect(readFileSync(join(copy, "a"), "utf8")).toBe("1\ntwo\n3\nfour\n5\n");
});

it("leaves out .git at any depth, and all else for which git would refuse the patch", async (context) => {
  needsPrograms(context, "git");
  const made = await project();
  const { root, ws } = made;
  const refused = [".git/config", "a/b/.git/HEAD", "c/.git", "d/.GIT/x", "e/git~1/x", "f/.git./x"];
  const kept = [".gitignore", ".github/x", "x.git/y"];
  write(ws.path, Object.fromEntries([...refused, ...kept].map((path) => [path, "text\n"])));
  symlinkSync("elsewhere", join(ws.path, ".gitmodules"));
  const copy = await repositoryAt(made, "base", "copy");
  git(root, copy, ["apply", "--index"], await buffer(ws.patch()));
  expect(git(root, copy, ["diff", "--cached", "--name-only"]).split("\n")).toEqual([...kept.toSorted(), ""]);
});

it("leaves out what is excluded, and says by its exit code whether anything differs", async () => {
  const { store, ws, varve } = await project({ "src/a.ts": "1\n", "src/gen/b.ts": "1\n", "x.lock": "1\n" });
  expect(varve.run("diff", "--exit-code")).toMatchObject({ status: 0, stdout: "" });
  write(ws.path, { "src/a.ts": "2\n", "src/gen/b.ts": "2\n", "x.lock": "2\n" });
  expect(varve.run("diff", "--exit-code", "-x", "gen/", "--exclude", "*.lock")).toMatchObject({
    status: 1,
    stdout: "M src/a.ts\n",
  });
  expect(varve.run("diff", "--exit-code", "-p", "-x", "src", "-x", "*.lock")).toMatchObject({
    status: 0,
    stdout: "",
  });
  expect(varve.run("diff", "-q")).toMatchObject({ status: 1, stdout: "", stderr: "" });
  expect(varve.fails(2, "diff", "--exit-code", "missing")).toContain("SNAPSHOT_NOT_FOUND");

  await ws.snapshot({ name: "new" });
  const patch = await text(store.snapshots.patch("base", "new", { paths: ["src"], exclude: ["*.ts", "!b.ts"] }));
  expect(patch.match(/^diff.*/gm)).toEqual(["diff --git a/src/gen/b.ts b/src/gen/b.ts"]);
  await refusal(text(store.snapshots.patch("base", "new", { excludes: [] })), "INVALID_ARGUMENT");
  await refusal(text(ws.patch({ since: "missing" })), "SNAPSHOT_NOT_FOUND");
});

it("counts lines, for people and as JSON", async () => {
  const { ws, varve } = await project({ a: "1\n2\n3\n", bin: "\0" });
  write(ws.path, { a: "1\nx\ny\n3\n", bin: "\0\0" });
  expect(varve.ok("diff", "--stat").split("\n")).toEqual([
    "M a    3  ++-",
    "M bin     (binary, 1 B -> 2 B)",
    "2 paths changed, 2 lines added, 1 deleted",
    "",
  ]);
  expect(varve.json("diff", "--stat").map(({ lines }) => lines)).toEqual([{ added: 2, deleted: 1 }, null]);
  expect(varve.json("diff", "--patch")[0].patch).toContain("-2\n+x\n+y\n");
});

it("compares the state directory", async () => {
  const { ws, varve } = await project();
  write(ws.statePath, { chat: "hello\n" });
  await ws.snapshot();
  write(ws.statePath, { chat: "goodbye\n" });
  expect(varve.ok("diff", "--state", "-p")).toContain("-hello\n+goodbye\n");
  expect(varve.ok("diff")).toBe("");
});

/** The patch of "d/f", which `meddle` gets at after the scan and before it is read. */
async function patchAfter(content, meddle) {
  const { root, ws } = await project();
  write(root, { "outside/f": content });
  write(ws.path, { "d/f": content });
  const changes = ws.changes({ patch: true })[Symbol.asyncIterator]();
  expect((await changes.next()).value.path).toBe("d");
  meddle(join(ws.path, "d/f"), join(root, "outside"));
  return changes.next().then(async ({ value }) => (await changes.return()) && value.patch);
}

const replacing = (make) => (file, outside) => {
  rmSync(file);
  make(file, outside);
};

it.for([
  ["a symlink", replacing((file, outside) => symlinkSync(join(outside, "f"), file))],
  ["a FIFO", replacing((file) => execFileSync("mkfifo", [file]))],
  ["a directory", replacing((file) => mkdirSync(file))],
  ["other text", (file) => writeFileSync(file, "longer than it was")],
  ["less text", (file) => truncateSync(file, 2)],
  [
    "a file behind a symlink",
    (file, outside) => {
      renameSync(dirname(file), `${outside}-moved`);
      symlinkSync(outside, dirname(file));
    },
  ],
])("reads no live file that was swapped for %s after the scan", async ([, meddle]) => {
  const error = await refusal(patchAfter("inside", meddle), "IO");
  expect(error).toMatchObject({ retryable: true, message: expect.stringContaining("changed while") });
});

it("gives a file that grows as the scan saw it, and notices a change deep in a large one", async () => {
  expect(await patchAfter("one\n", (file) => appendFileSync(file, "two\n"))).toMatch(/@@\n\+one\n$/);
  const large = binary(900_000);
  const edited = Buffer.from(large).fill(1, 800_000, 800_010);
  await refusal(
    patchAfter(large, (file) => writeFileSync(file, edited)),
    "IO",
  );
});

it("keeps the host's lock on a database that it reads", async () => {
  const { ws } = await project();
  const path = join(ws.path, "app.db");
  const database = new Database(path);
  onTestFinished(() => database.close());
  database.exec("CREATE TABLE t (x); BEGIN EXCLUSIVE");
  expect(await text(ws.patch())).toContain("GIT binary patch");
  const write = 'new (require("better-sqlite3"))(process.argv[1], { timeout: 0 }).exec("BEGIN EXCLUSIVE")';
  expect(String(spawnSync(process.execPath, ["-e", write, path]).stderr)).toContain("database is locked");
});

it("lets go of its files when the reader leaves early", async () => {
  const { ws } = await project();
  write(ws.path, { large: binary(3_000_000) });
  const { dev, ino } = statSync(join(ws.path, "large"));
  const isOpen = () =>
    readdirSync("/proc/self/fd")
      .map((fd) => statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false }))
      .some((stat) => stat?.dev === dev && stat.ino === ino);
  const stream = ws.patch();
  let length = 0;
  for await (const block of stream) {
    length += block.length;
    if (length < 100_000) continue;
    expect(isOpen()).toBe(true);
    break;
  }
  await finished(stream).catch(() => {});
  await expect.poll(isOpen).toBe(false);
});
