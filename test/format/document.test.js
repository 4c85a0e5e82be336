import { execFileSync } from "node:child_process";
import { linkSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { sandbox } from "../support/sandbox.js";
import { Forge, parseImage, sha256 } from "./second-implementation.js";
import { forgeSnapshot } from "./trees.js";

/** A real directory, as a tree that is given as data. */
function treeAt(root) {
  const withBytes = ([path, { size, content, ...entry }]) => [
    path,
    { ...entry, bytes: entry.type === "file" && readFileSync(join(root, path)) },
  ];
  return Object.fromEntries(Object.entries(readDisk(root)).map(withBytes));
}

test("an implementation written from the document gets the same digest and the same objects", async () => {
  const wide = Object.fromEntries(Array.from({ length: 700 }, (_, i) => [`wide/file-${i}`, `${i % 50}`]));
  const { root, store, ws } = await sandbox({
    ...wide,
    "empty/": "",
    "a/none": "",
    "a/é": "text",
    "a/long": Buffer.concat([
      noise(9_000_000),
      Buffer.alloc(4096),
      noise(100, 1),
      Buffer.alloc(4095),
      noise(70_000, 2),
    ]),
    zeros: Buffer.alloc(50_000),
  });
  linkSync(join(ws.path, "a/é"), join(ws.path, "a.link"));
  symlinkSync("../nowhere", join(ws.path, "a/symlink"));
  setXattr(join(ws.path, "zeros"), "user.b", Buffer.from([0, 255]));
  setXattr(join(ws.path, "zeros"), "user.a", "");
  execFileSync("mkfifo", [join(ws.path, "fifo")]);
  execFileSync("touch", ["-d", "1969-12-31 23:59:58.25 UTC", join(ws.path, "a/none")]);
  const snapshot = await ws.snapshot();
  await exportImage(store, snapshot.id, join(root, "image"));

  const forge = new Forge();
  const { digest } = forgeSnapshot({ files: treeAt(ws.path) }, {}, forge);
  const { manifest, objects, framed } = parseImage(readFileSync(join(root, "image")));
  expect(snapshot.digest).toBe(digest);
  expect([...objects.keys()]).toEqual([...forge.objects.keys()].sort());
  expect(framed).toHaveLength(objects.size);
  for (const [hex, bytes] of objects) expect(sha256(bytes).toString("hex")).toBe(hex);
  const { directory, vector, ...required } = manifest.snapshots[0];
  const head = { line: snapshot.id, began: required.createdAt, count: 1, id: snapshot.id };
  expect(vector).toEqual({ heads: [head] });
  expect(Object.keys(required).sort()).toEqual(Object.keys(forge.snapshot({ entries: 0 })).sort());
  const { mode, uid, gid } = statSync(ws.path);
  expect(directory).toEqual({ mode: mode & 0o7777, uid, gid });
});

test("an image written from the document imports, and its digest is the one of format 1", async () => {
  const { store } = await sandbox();
  const forge = new Forge();
  const inner = forge.directory([{ name: "big", ...forge.content(noise(600_000)) }]);
  const files = forge.directory([
    { name: "dir", type: "directory", mode: 0o755, mtimeNs: 1_500_000_000_123_456_789n, tree: inner },
    { name: "hello", ...forge.content("hello\n") },
  ]);
  const { snapshots } = await importImage(store, ReadableStream.from([forge.image([forge.snapshot(files)])]));

  expect(snapshots[0].digest).toMatchInlineSnapshot(
    `"sha256:1a7d214d7320fe55fc685ce1d3a1742e6fae8c55e1e6f306cd576f71dd6dbc70"`,
  );
  expect(texts(await readSnapshot(store, "forged"))).toEqual({
    "dir/big": `sha256:${sha256(noise(600_000)).toString("hex")}`,
    hello: "hello\n",
  });
});
