import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { nextTick } from "../capture/specimens.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { sandbox, summary, write } from "../support/sandbox.js";

describe.for([".varveignore", "app/.varveignore"])("a revert that deletes the rule in %s", (file) => {
  const DATA = { "app/data/db": "precious" };

  async function withRule() {
    const box = await sandbox({ "app/a": "saved" }, { ignoreFile: ".varveignore" });
    const base = (await box.ws.snapshot()).id;
    write(box.ws.path, { ...DATA, [file]: "data\n" });
    await box.ws.snapshot();
    return { ...box, base };
  }

  test.for([undefined, [file]])("leaves what it excluded to no later revert or undo (paths: %j)", async (paths) => {
    const { ws, base } = await withRule();
    await ws.revert(base, { paths });
    for (const target of [base, null, base]) {
      expect((await ws.revert(target, { undo: false })).kept).toEqual(
        target ? [] : [expect.objectContaining({ path: "app" })],
      );
      expect(texts(readDisk(ws.path))).toMatchObject(DATA);
    }
    await ws.undo();
    expect(texts(readDisk(ws.path))).toMatchObject({ ...DATA, [file]: "data\n" });
  });

  test("does so in a live fork too", async () => {
    const { ws, base } = await withRule();
    await ws.revert(base);
    const copy = await ws.fork();
    await copy.revert(base);
    expect(texts(readDisk(copy.path))).toMatchObject(DATA);
  });

  test("does so until it is saved, or named", async () => {
    const { store, ws, base } = await withRule();
    await ws.revert(base);
    await ws.revert(base, { paths: ["app/data"] });
    expect(texts(readDisk(ws.path))).toEqual({ "app/a": "saved" });
    await ws.undo();
    const { id } = await ws.snapshot();
    await ws.revert(base);
    expect([texts(readDisk(ws.path)), texts(await readSnapshot(store, id))]).toEqual([
      { "app/a": "saved" },
      { "app/a": "saved", ...DATA },
    ]);
  });
});

test.for([
  ["excludes what the revert changed", "gen\n.varveignore\n"],
  ["is no text", Buffer.from([0, 0, 0])],
])("undo works after a revert to an ignore file that %s", async ([, rules]) => {
  const { store, ws: other } = await sandbox({ ".varveignore": rules, "gen/x": "theirs" });
  const { id } = await other.snapshot();
  const ws = await store.workspaces.create({ ignoreFile: ".varveignore" });
  const work = { ".varveignore": "secret\n", "gen/x": "work", secret: "stays" };
  write(ws.path, work);
  await ws.revert(id);
  await ws.undo();
  expect(texts(readDisk(ws.path))).toEqual(work);
});

describe("a revert leaves no stale build", () => {
  const MAKEFILE = "out/app: gen\n\tmkdir -p out; cp gen out/app\ngen: source\n\tcp source gen\n";

  async function project(context, settings) {
    needsPrograms(context, "make");
    const { root, ws } = await sandbox({ Makefile: MAKEFILE, source: "one" }, settings);
    const make = () => {
      execFileSync("make", ["-s"], { cwd: ws.path });
      return fs.readFileSync(join(ws.path, "out/app"), "utf8");
    };
    const edit = async (text) => {
      await nextTick(root);
      write(ws.path, { source: text });
    };
    make();
    return { ws, make, edit };
  }

  test.for([
    ["its output is excluded", { exclude: ["out/"] }, {}],
    ["only the source is reverted", {}, { paths: ["source"] }],
  ])("where %s", async ([, settings, options], context) => {
    const { ws, make, edit } = await project(context, settings);
    const { id } = await ws.snapshot();
    await edit("two");
    make();
    await ws.revert(id, options);
    expect(await summary(ws.changes({ paths: options.paths }))).toEqual([]);
    expect(make()).toBe("one");
    await ws.undo();
    expect(make()).toBe("two");
  });

  test("where a saved output was stale itself", async (context) => {
    const { ws, make, edit } = await project(context, { exclude: ["out/"] });
    await edit("two");
    const { id } = await ws.snapshot();
    await edit("three");
    make();
    await ws.revert(id);
    expect(make()).toBe("two");
  });

  test.for([
    ["nothing but .git stays", { exclude: [".git"] }, {}],
    ["touch is false", { exclude: ["out/"] }, { touch: false }],
  ])("and keeps the saved times where %s", async ([, settings, options], context) => {
    const { ws, edit } = await project(context, settings);
    write(ws.path, { ".git/HEAD": "" });
    const [saved, { id }] = [readDisk(ws.path), await ws.snapshot()];
    await edit("two");
    await ws.revert(id, options);
    expect(readDisk(ws.path)).toEqual(saved);
  });
});
