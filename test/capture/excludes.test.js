import * as fs from "node:fs";
import { join } from "node:path";
import { AGENT_EXCLUDES } from "varve";
import { describe, expect, test } from "vitest";
import { readSnapshot, texts } from "../support/disk.js";
import { collect, directoryOnly, refusal, sandbox, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";
import { MiB, nextTick } from "./specimens.js";

const filesAt = (paths) => Object.fromEntries(paths.map((path) => [path, ""]));

async function savedPaths({ store, ws }, area) {
  return Object.keys(texts(await readSnapshot(store, (await ws.snapshot()).id, area))).sort();
}

test.for([
  [["*.log"], ["a.log", "d/b.log", "new\nline.log"], ["a.LOG", "log"]],
  [["/top"], ["top/x"], ["d/top"]],
  [["build/"], ["build/x", "d/build/x"], ["e/build"]],
  [["*.log", "!keep.log"], ["a.log"], ["keep.log"]],
  [["d", "!d/keep"], ["d/keep"], ["e"]],
  [["a/**/z"], ["a/z", "a/b/c/z"], ["b/z"]],
  [
    ["\\[x\\]", "\\#y", "雪*"],
    ["[x]", "#y", "雪の層"],
    ["...", "__proto__", "back\\slash", "x"],
  ],
  [AGENT_EXCLUDES, [".git/HEAD", "p/node_modules/m", ".env", "p/.env.local"], [".gitignore", "src/env.js"]],
])("the rules %j leave out %j", async ([exclude, out, kept]) => {
  const box = await sandbox(filesAt([...out, ...kept]), { exclude });
  expect(await savedPaths(box)).toEqual(kept);
});

test("rules do not apply to state", async () => {
  const box = await sandbox({}, { exclude: ["*"] });
  write(box.ws.statePath, { memory: "" });
  expect(await savedPaths(box, "state")).toEqual(["memory"]);
});

test("a change of rules takes effect although no file has changed", async () => {
  const box = await sandbox({ "d/a": "", "d/b": "12345" });
  await nextTick(box.root);
  expect(await savedPaths(box)).toEqual(["d/a", "d/b"]);
  await box.ws.update({ exclude: ["a"] });
  expect(await collect(box.ws.changes())).toMatchObject([{ path: "d/a", kind: "deleted", leftOut: "excluded" }]);
  expect(await savedPaths(box)).toEqual(["d/b"]);
  await box.ws.update({ exclude: [], maxFileSize: 4 });
  expect(await savedPaths(box)).toEqual(["d/a"]);
});

test("what is excluded need not be readable", async (context) => {
  directoryOnly(context);
  const box = await userSandbox({ a: "", "private/x": "" }, { exclude: ["private"] });
  fs.chmodSync(join(box.ws.path, "private"), 0);
  expect(await asUser(() => savedPaths(box))).toEqual(["a"]);
});

describe("an ignore file", () => {
  const clean = "*.log\n# a comment\n\n雪/\n";
  const windows = clean.replaceAll("\n", "\r\n");
  const utf16 = (text) => Buffer.from(text, "utf16le");

  test.for([
    ["plain UTF-8", clean],
    ["a BOM", `\ufeff${clean}`],
    ["CRLF", windows],
    ["UTF-16LE", utf16(`\ufeff${windows}`)],
    ["UTF-16BE", utf16(`\ufeff${windows}`).swap16()],
    ["UTF-16LE and no BOM", utf16(clean)],
    ["UTF-16BE and no BOM", utf16(clean).swap16()],
  ])("reads the same with %s", async ([, rules]) => {
    const box = await sandbox({ rules, ...filesAt(["a.log", "雪/x", "kept"]) }, { ignoreFile: "rules" });
    expect(await savedPaths(box)).toEqual(["kept", "rules"]);
    expect((await box.ws.lookup("@")).exclude).toEqual(["*.log", "雪/"]);
  });

  test("is read only if the host names it, and then anew by every call", async () => {
    const box = await sandbox({ ".varveignore": "a", ".gitignore": "a", a: "" });
    expect(await savedPaths(box)).toContain("a");
    const ignoreFile = join(box.root, "rules");
    await box.ws.update({ ignoreFile });
    expect(await savedPaths(box)).toContain("a");
    fs.writeFileSync(ignoreFile, "a");
    expect(await savedPaths(box)).not.toContain("a");
  });

  test("cannot negate the host's rules", async () => {
    const box = await sandbox({ rules: "!.env", ".env": "" }, { ignoreFile: "rules", exclude: [".env"] });
    expect(await savedPaths(box)).toEqual(["rules"]);
  });

  test.for([
    ["a symlink", "INVALID_ARGUMENT", (path) => fs.symlinkSync("a", path)],
    ["a directory", "INVALID_ARGUMENT", (path) => fs.mkdirSync(path)],
    ["not text", "INVALID_ARGUMENT", (path) => fs.writeFileSync(path, Buffer.alloc(7))],
    ["too long", "LIMIT_EXCEEDED", (path) => fs.writeFileSync(path, "x".repeat(MiB + 1))],
  ])("is refused if it is %s", async ([, code, make]) => {
    const { ws } = await sandbox({ a: "" }, { ignoreFile: "rules" });
    make(join(ws.path, "rules"));
    expect((await refusal(ws.snapshot(), code)).details.path).toBe("rules");
  });
});
