import * as fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { collect, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { KiB } from "./specimens.js";

async function viewOf(files, edit = () => {}) {
  const { store, ws } = await sandbox(files);
  edit(ws.path);
  return store.snapshots.view((await ws.snapshot()).id);
}

describe("a view", () => {
  test("reads any range, across chunks and holes and past the end", async () => {
    const bytes = Buffer.concat([noise(300 * KiB, 0), Buffer.alloc(200 * KiB), noise(300 * KiB, 1)]);
    const view = await viewOf({ f: bytes });
    const edges = [0, 1, 64 * KiB, 300 * KiB - 1, 300 * KiB, 500 * KiB, bytes.length - 1, bytes.length + 9];
    for (const start of [undefined, ...edges]) {
      for (const end of [undefined, ...edges]) {
        const wanted = bytes.subarray(start, end === undefined ? undefined : end + 1);
        expect((await view.readFile("f", { start, end })).equals(wanted), `${start}-${end}`).toBe(true);
        expect((await buffer(view.createReadStream("f", { start, end }))).equals(wanted)).toBe(true);
      }
    }
  });

  test("gives bytes that the caller may change", async () => {
    const view = await viewOf({ f: "text" });
    (await view.readFile("f")).fill(0);
    for await (const block of view.createReadStream("f")) block.fill(0);
    expect(String(await view.readFile("f"))).toBe("text");
  });

  test("lists in byte order, each directory before its content", async () => {
    const view = await viewOf({ "a/z": "12", "a.b": "", B: "", "😀": "", "\uffee": "" });
    expect((await view.readdir()).map(({ name }) => name)).toEqual(["B", "a", "a.b", "\uffee", "😀"]);
    expect((await collect(view.walk())).map(({ path }) => path).slice(0, 4)).toEqual(["B", "a", "a/z", "a.b"]);
    expect(await view.stat("./a/")).toMatchObject({ path: "a", type: "directory", size: 2 });
  });

  test("follows no symlink, and refuses what it cannot read", async () => {
    const view = await viewOf({ "d/f": "text" }, (path) => fs.symlinkSync("d", join(path, "link")));
    await refusal(view.stat("missing"), "PATH_NOT_FOUND");
    await refusal(view.readFile("link/f"), "PATH_NOT_FOUND");
    await refusal(buffer(view.createReadStream("missing")), "PATH_NOT_FOUND");
    for (const path of ["d", "link", "../f"]) await refusal(view.readFile(path), "INVALID_ARGUMENT");
    await refusal(view.readdir("d/f"), "INVALID_ARGUMENT");
    await refusal(view.readFile("d/f", { start: -1 }), "INVALID_ARGUMENT");
  });
});

describe("changes", () => {
  async function edited() {
    const { store, ws } = await sandbox({ "d/edited": "1", "d/same": "", mode: "", "old/x": "", type: "" });
    const first = await ws.snapshot();
    write(ws.path, { "d/edited": "2" });
    fs.utimesSync(join(ws.path, "d/edited"), 1, 1);
    fs.chmodSync(join(ws.path, "mode"), 0o700);
    fs.renameSync(join(ws.path, "old"), join(ws.path, "new"));
    fs.rmSync(join(ws.path, "type"));
    write(ws.path, { "type/": "" });
    return { store, ws, first };
  }

  test("are the same as the live layer, as a snapshot's layer and as a diff", async () => {
    const { store, ws, first } = await edited();
    const live = await collect(ws.changes());
    expect(live.map(({ kind, path, fields }) => [kind, path, ...fields].join(" "))).toEqual([
      "modified d/edited content mtime",
      "modified mode mode",
      "added new",
      "added new/x",
      "deleted old",
      "deleted old/x",
      "modified type type",
    ]);
    const second = await ws.snapshot();
    expect(await collect(store.snapshots.layer(second.id))).toEqual(live);
    expect(await collect(store.snapshots.diff(first.id, second.id))).toEqual(live);
    expect(await collect(ws.changes({ since: first.id }))).toEqual(live);
    expect(await summary(ws.changes())).toEqual([]);
  });

  test("can be limited to paths, and taken to or from nothing", async () => {
    const { store, ws, first } = await edited();
    expect(await summary(ws.changes({ paths: ["d", "old/x"] }))).toEqual(["modified d/edited", "deleted old/x"]);
    const paths = ["old"];
    expect(await summary(store.snapshots.diff(null, first.id, { paths }))).toEqual(["added old", "added old/x"]);
    expect(await summary(store.snapshots.diff(first.id, null, { paths }))).toEqual([
      "deleted old",
      "deleted old/x",
    ]);
  });

  test("decide which layer supplies a path", async () => {
    const { store, ws, first } = await edited();
    const second = await ws.snapshot();
    write(ws.path, { mode: "unsaved" });
    const suppliers = (resolve) =>
      Promise.all(["d/same", "d/edited", "mode", "old/x"].map(async (path) => (await resolve(path))?.from));
    expect(await suppliers((path) => ws.resolve(path))).toEqual([first.id, second.id, "live", undefined]);
    expect(await suppliers((path) => store.snapshots.resolve(second.id, path))).toEqual([
      first.id,
      second.id,
      second.id,
      undefined,
    ]);
  });
});
