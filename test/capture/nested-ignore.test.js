import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Random } from "../../stress/random.js";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { DRIVER, refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";

const GIT = { ignoreFile: ".gitignore" };

async function savedPaths({ store, ws }) {
  return Object.keys(texts(await readSnapshot(store, (await ws.snapshot({ allowEmpty: true })).id))).sort();
}

const FOLDERS = ["a", "b", "ab", "[x]", "#c", "!d", "e ", "**", "f\ng", "雪の層"];
const FILES = ["x", "y.log", "z.log", "x.o", "#x", "!x", "x ", "*"];
const GLOBS =
  String.raw`a b ab x * ** *** *.log ?.o x* *x* a*b [a-b] [!a] [^x-y].log [[:alpha:]] []x] [x \#x \!x \* \[x\] 雪の層`
    .split(" ")
    .concat("x\\ ", "x  ");

function randomRules(random) {
  const some = (most, make) => Array.from({ length: 1 + random.below(most) }, make);
  const maybe = (text) => (random.chance(0.25) ? text : "");
  const rule = () =>
    maybe("!") + maybe("/") + some(random.pick([1, 3]), () => random.pick(GLOBS)).join("/") + maybe("/");
  return some(4, rule).join("\n");
}

test.for(Array.from({ length: 12 }, (_, seed) => seed))(
  "leaves out what git does (seed %i)",
  async (seed, context) => {
    needsPrograms(context, "git");
    const random = new Random("nested", seed);
    const folders = [""];
    while (folders.length < 25) folders.push(`${random.pick(folders)}${random.pick(FOLDERS)}/`);
    const files = folders.flatMap((folder) => FILES.map((name) => [folder + name, ""]));
    const box = await sandbox(Object.fromEntries(files), GIT);
    const env = { PATH: process.env.PATH, GIT_DIR: scratch(), GIT_WORK_TREE: box.ws.path };
    const git = (...args) => execFileSync("git", args, { cwd: box.ws.path, env, encoding: "utf8", stdio: "pipe" });
    git("init");
    for (let round = 0; round < 8; round++) {
      for (let edit = random.below(6); edit >= 0; edit--) {
        const file = join(box.ws.path, random.pick(folders), ".gitignore");
        if (random.chance(0.25)) fs.rmSync(file, { force: true });
        else fs.writeFileSync(file, randomRules(random));
      }
      const listed = git("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore");
      expect(await savedPaths(box)).toEqual(listed.split("\0").slice(0, -1).sort());
      // A fork without the ignore file's name inherits the same rules as plain patterns.
      if (round % 4 === 3) {
        const ws = await box.store.workspaces.create({ from: (await box.ws.lookup("@")).id });
        write(ws.path, Object.fromEntries(files));
        expect(await savedPaths({ ...box, ws })).toEqual(listed.split("\0").slice(0, -1).sort());
      }
    }
  },
);

test.for([
  [".gitignore", ".gitignore", false],
  [".varveignore", ".varveignore", false],
  ["./.gitignore", ".gitignore", true],
  ["rules", "rules", true],
])("the setting %j: beside a nested %s, a file is saved: %s", async ([ignoreFile, name, isSaved]) => {
  const box = await sandbox({ [`d/${name}`]: "x", "d/x": "" }, { ignoreFile });
  expect((await savedPaths(box)).includes("d/x")).toBe(isSaved);
});

test("what a new nested rule excludes is not read into the store, and no revert deletes it", async () => {
  const { ws } = await sandbox({ "d/a": "" }, GIT);
  const base = await ws.snapshot();
  const secret = randomBytes(1_000_000);
  write(ws.path, { "d/e/.gitignore": "one", "d/e/one": secret, "d/e/f/.gitignore": "*", "d/e/f/two": secret });
  expect((await ws.snapshot()).storedBytes).toBeLessThan(100_000);
  write(ws.path, { "d/.gitignore": "three", "d/three": "" });
  await ws.revert(base.id);
  expect(Object.keys(texts(readDisk(ws.path)))).toEqual([
    "d/a",
    "d/e/f/.gitignore",
    "d/e/f/two",
    "d/e/one",
    "d/three",
  ]);
});

test("an ignore file in an excluded directory does not count, even if it did before", async () => {
  const box = await sandbox({ "d/e/.gitignore": "x", "host/.gitignore": "!x" }, { ...GIT, exclude: ["host"] });
  await box.ws.snapshot();
  write(box.ws.path, { "d/.gitignore": "e", "d/e/.gitignore": Buffer.alloc(7) });
  expect((await box.ws.snapshot()).exclude).toEqual(["/d/**/e", "host"]);
});

test("a nested ignore file cannot negate the host's rules", async () => {
  const box = await sandbox({ "d/.gitignore": "!.env", "d/.env": "" }, { ...GIT, exclude: [".env"] });
  expect(await savedPaths(box)).toEqual(["d/.gitignore"]);
});

test("no symlink is followed, to an ignore file or on the way to one", async () => {
  const { root, ws } = await sandbox({ "d/.gitignore": "a", "e/.gitignore": "b" }, GIT);
  await ws.snapshot();
  write(root, { "host/.gitignore": "secret" });
  for (const [path, target] of [
    ["d", "host"],
    ["e/.gitignore", "host/.gitignore"],
  ]) {
    fs.rmSync(join(ws.path, path), { recursive: true });
    fs.symlinkSync(join(root, target), join(ws.path, path));
  }
  expect((await ws.snapshot()).exclude).toEqual([]);
});

test("a nested ignore file that cannot be understood is refused by name", async () => {
  const { ws } = await sandbox({ "d/.gitignore": "a" }, GIT);
  await ws.snapshot();
  write(ws.path, { "d/.gitignore": Buffer.alloc(7) });
  expect((await refusal(ws.snapshot(), "INVALID_ARGUMENT")).details.path).toBe("d/.gitignore");
});

test.for([
  [
    "lie below too many others",
    Array.from({ length: 65 }, (_, depth) => [`${"a/".repeat(depth + 1)}.gitignore`, "x"]),
  ],
  ["are too long together", [[`${"long".repeat(60)}/.gitignore`, "x\n".repeat(20_000)]]],
])("ignore files that %s are refused", async ([, files]) => {
  const { ws } = await sandbox(Object.fromEntries(files), GIT);
  expect((await refusal(ws.snapshot(), "LIMIT_EXCEEDED")).details.limit).toBe("ignore-file");
});

test("nested files count in a fork of a snapshot that was taken without them", async () => {
  const { store, ws } = await sandbox({ "d/e/.gitignore": "x", "d/e/x": "" });
  const fork = await store.workspaces.create({ from: (await ws.snapshot()).id, ...GIT });
  expect(await savedPaths({ store, ws: fork })).toEqual(["d/e/.gitignore"]);
});

test("the rules travel in an image", async () => {
  const { store, ws } = await sandbox({ "d/.gitignore": "x", "d/x": "" }, GIT);
  const saved = await ws.snapshot();
  const other = await otherHost();
  await importBytes(other, await imageOf(store, saved.id));
  const fork = await other.workspaces.create({ from: saved.id });
  write(fork.path, { "d/x": "", x: "" });
  expect(await summary(fork.changes())).toEqual(["added x"]);
  expect((await fork.info()).exclude).toEqual(["/d/**/x"]);
});

test("a scan looks at nothing twice, and on an overlay only at what has changed", async () => {
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`lib/many/${index}`, ""]));
  const { store, ws } = await sandbox({ ...many, "lib/.gitignore": "*.o", ".venv/.gitignore": "*" }, GIT);
  async function scanned(workspace) {
    let entries = 0;
    const onProgress = ({ phase, done }) => {
      if (phase === "scan") entries = Math.max(entries, done);
    };
    await workspace.snapshot({ onProgress });
    return entries;
  }
  expect(await scanned(ws)).toBe(305);
  const fork = await store.workspaces.create({ from: (await ws.lookup("@")).id, ...GIT });
  for (const edit of [{ "lib/a.o": "" }, { ".cache/.gitignore": "*", ".cache/x": "" }, { b: "" }]) {
    write(fork.path, edit);
    expect(await scanned(fork)).toBeLessThan(DRIVER === "overlay" ? 20 : 320);
  }
  expect(await savedPaths({ store, ws: fork })).toEqual([...Object.keys(many), "b", "lib/.gitignore"].sort());
});
