import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { open, refusal, sandbox, scratch, write } from "../support/sandbox.js";
import { asUser } from "../support/user.js";
import { A, afterDamage, catalogOf, expectSound, spoil, twoSnapshots } from "./damage.js";

describe("a store is private to its owner", () => {
  test("under any umask, in a directory that was open to all, and after a repair", async () => {
    const old = process.umask(0);
    onTestFinished(() => void process.umask(old));
    const root = scratch();
    fs.mkdirSync(join(root, "store"), 0o777);
    const store = await open(join(root, "store"));
    const ws = await store.workspaces.create({ path: join(root, "main") });
    write(ws.path, { a: A });
    await ws.snapshot();
    await ws.start();
    spoil(store, A);
    expect((await store.repair({ rebuild: true })).setAside.length).toBeGreaterThan(1);
    expect(execFileSync("find", [store.path, "-perm", "/077"], { encoding: "utf8" })).toBe("");
  });

  test("another user cannot open it, even to read", async (context) => {
    needsRoot(context);
    const { root, store } = await twoSnapshots();
    fs.chmodSync(root, 0o755);
    for (const readOnly of [false, true])
      expect((await asUser(() => refusal(open(store.path, { readOnly }), "IO"))).details.errno).toBe("EACCES");
  });

  test("verify tells of a directory that has been opened up, and repair closes it", async () => {
    const { store } = await twoSnapshots();
    fs.chmodSync(store.path, 0o755);
    expect((await store.verify()).problems).toMatchObject([{ message: expect.stringContaining("other users") }]);
    expect((await store.repair()).ok).toBe(true);
    expect(fs.statSync(store.path).mode & 0o777).toBe(0o700);
  });
});

test.for([
  ["lost", (path) => fs.rmSync(path)],
  ["damaged", (path) => fs.writeFileSync(path, "\0\0\0")],
])("a store whose marker is %s is not made anew, and gets it back", async ([, damage]) => {
  const { store: old } = await sandbox();
  write((await old.workspaces.create({ name: "inside" })).path, { work: "never saved" });
  const marker = join(old.path, "varve.json");
  const text = fs.readFileSync(marker, "utf8");
  const store = await afterDamage(old, () => damage(marker));
  expect((await store.verify()).ok).toBe(false);
  expect((await store.repair()).ok).toBe(true);
  await store.gc();
  expect(fs.readFileSync(marker, "utf8")).toBe(text);
  expect(texts(readDisk((await store.workspaces.get("inside")).path))).toEqual({ work: "never saved" });
});

test("the packs alone are enough to get the snapshots back", async () => {
  const { store: old, first, second } = await twoSnapshots();
  const path = scratch();
  fs.cpSync(join(old.path, "packs"), join(path, "packs"), { recursive: true });
  const store = await open(path);
  expect(fs.existsSync(catalogOf(store))).toBe(false);
  expect((await store.repair()).rebuilt.recovered).toEqual([first.id, second.id]);
  await expectSound(store);
});
