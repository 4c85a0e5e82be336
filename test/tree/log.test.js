import { chmodSync, readFileSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { exportImage, openImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { NodeCodec } from "../../src/platform/codec.ts";
import { ImageReader } from "../../src/transfer/image/reader.ts";
import { history } from "../../src/tree/history.ts";
import { refusal, sandbox, write } from "../support/sandbox.js";

async function chain() {
  const made = await sandbox({ "src/a": "1", "src/b": "1", other: "1" });
  const { ws } = made;
  const at = (path) => join(ws.path, path);
  const steps = {
    base() {},
    edit: () => write(ws.path, { "src/a": "2" }),
    touch: () => utimesSync(at("src/a"), 5, 5),
    chmod: () => chmodSync(at("src/a"), 0o700),
    aside: () => write(ws.path, { other: "2" }),
    state: () => write(ws.statePath, { memory: "1" }),
    delete: () => rmSync(at("src/a")),
    link: () => symlinkSync("b", at("src/a")),
    mkdir: () => write(ws.path, { "src/empty/": "" }),
    gone: () => rmSync(at("src"), { recursive: true }),
  };
  for (const [name, step] of Object.entries(steps)) {
    step();
    await ws.snapshot({ name });
  }
  return { ...made, all: Object.keys(steps) };
}

test("the log lists the snapshots that changed a path's content, in a store and in an image", async () => {
  const { root, store, all } = await chain();
  await exportImage(store, all, join(root, "all.varve"));
  const image = await openImage(join(root, "all.varve"));
  onTestFinished(() => image.close());
  for (const { snapshots } of [store, image]) {
    const log = async (options, ref = "gone") =>
      (await snapshots.log(ref, options)).map(({ name }) => name).join(" ");
    expect(await log()).toBe(all.toReversed().join(" "));
    expect(await log({ limit: 2 }, "gone~1")).toBe("mkdir link");
    expect(await log({ paths: ["src/a"] })).toBe("gone link delete edit base");
    expect(await log({ paths: ["src"] })).toBe("gone mkdir link delete edit base");
    expect(await log({ paths: ["src/b", "other"] })).toBe("gone aside base");
    expect(await log({ paths: ["src/a"], limit: 2 }, "aside")).toBe("edit base");
    expect(await log({ paths: ["src"], exclude: ["a"] })).toBe("gone mkdir base");
    expect(await log({ include: ["[bo]*"] })).toBe("gone aside base");
    expect(await log({ paths: ["memory"], area: "state" })).toBe("state");
    expect(await log({ paths: ["never", "other/below"] })).toBe("");
    expect(await log({ limit: 0 })).toBe("");
    expect(await text(snapshots.patch("base", "edit"))).toContain("-1\n\\ No newline at end of file\n+2\n");
    await refusal(snapshots.log("gone", { limit: -1 }), "INVALID_ARGUMENT");
    await refusal(snapshots.log("gone", { signal: AbortSignal.abort() }), "ABORTED");
  }
  await store.snapshots.remove("edit");
  expect((await store.snapshots.log("aside", { paths: ["src/a"] })).map(({ name }) => name)).toEqual([
    "touch",
    "base",
  ]);
});

test("the log reads no further than its limit, and only the way to its path", async () => {
  const { root, store, ws } = await sandbox();
  const ids = [];
  for (let step = 0; step < 12; step++) {
    write(ws.path, { "one/f": `${step}`, "two/deep/f": `${step}`, "three/f": `${step}` });
    ids.push((await ws.snapshot()).id);
  }
  await exportImage(store, ids, join(root, "all.varve"));
  const bytes = readFileSync(join(root, "all.varve"));
  const source = {
    size: bytes.length,
    read: async (at, length) => new Uint8Array(bytes.subarray(at, at + length)),
  };
  const forest = await ImageReader.open(source, new NodeCodec());
  const read = [];
  const objects = { get: (hash) => read.push(hash) && forest.objects.get(hash) };
  const found = await history(
    forest,
    () => forest.find(ids.at(-1)),
    { paths: ["one/f"], limit: 3 },
    { objects, pause() {} },
  );
  expect(found.map(({ id }) => id)).toEqual(ids.slice(-3).reverse());
  // The root and "one", of those three and of the last one's parent.
  expect(read.length).toBe(8);
});
