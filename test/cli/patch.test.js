import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readLiveFile } from "../../src/cli/diff/live-files.ts";
import { needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";
import { project } from "./run.js";

const numbered = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");
const latin1 = (text) => Buffer.from(text, "latin1");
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
  });
  const at = (name) => join(ws.path, name);
  const notUtf8 = Buffer.concat([Buffer.from(at("caf")), latin1("\xe9")]);
  for (const name of ["link", "link-to-file", "deleted-link"]) symlinkSync("old", at(name));
  writeFileSync(notUtf8, "old\n");
  await ws.snapshot({ name: "old" });

  const gone = "deleted,deleted empty,deleted-link,file-to-link,file-to-dir,dir-to-file,link,link-to-file";
  for (const name of gone.split(",")) rmSync(at(name), { recursive: true });
  write(ws.path, { ...side(1), "new/deep/f": "a", "new empty": "", script: "#!/bin/sh\n" });
  write(ws.path, { "link-to-file": "old", "file-to-dir/x": "b\n", "dir-to-file": "b\n" });
  for (const name of ["link", "file-to-link", "new-link"]) symlinkSync("../nowhere", at(name));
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
});

it("only names binary and huge files, and passes over a FIFO", async () => {
  const { ws, varve } = await project({ binary: "a\0b" });
  write(ws.path, { binary: "a\0cd", huge: "text\n".repeat(2000) });
  truncateSync(join(ws.path, "huge"), 2 ** 25);
  execFileSync("mkfifo", [join(ws.path, "pipe")]);
  expect(varve.ok("diff", "--patch").split("\n")).toEqual([
    "diff --git a/binary b/binary",
    "Binary files a/binary and b/binary differ",
    "diff --git a/huge b/huge",
    "new file mode 100644",
    "Binary files /dev/null and b/huge differ",
    "",
  ]);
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

it("reads no live file that was swapped for a symlink or a FIFO after the scan", async () => {
  const root = scratch();
  const live = join(root, "live");
  write(root, { "outside/f": "secret", "live/d/f": "inside" });
  expect(String(await readLiveFile(live, "d/f", 100))).toBe("inside");
  renameSync(join(live, "d"), join(live, "moved"));
  symlinkSync("../outside", join(live, "d"));
  symlinkSync("../outside/f", join(live, "link"));
  execFileSync("mkfifo", [join(live, "pipe")]);
  mkdirSync(join(live, "directory"));
  for (const path of ["d/f", "link", "pipe", "directory"])
    await expect(readLiveFile(live, path, 100)).rejects.toThrow("changed while");
  await expect(readLiveFile(live, "moved/f", 2)).rejects.toThrow("changed while");
});
