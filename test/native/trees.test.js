import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDisk, readSnapshot } from "../support/disk.js";
import { sandbox, write } from "../support/sandbox.js";
import { openIn, smallFiles } from "./support.js";

/** Paths of 12 KiB: three times what one system call takes. */
const [NAME, LEVELS] = ["n".repeat(255), 48];

function atBottom(root, command) {
  const script = `for level in $(seq ${LEVELS}); do mkdir -p ${NAME} && cd -P ${NAME} || exit; done; ${command}`;
  execFileSync("bash", ["-c", script], { cwd: root });
}

test.for([0, 4])("with %i threads, every job reaches the bottom of a deep tree", async (threads) => {
  const { root, store, ws } = await sandbox(smallFiles(), { store: { threads } });
  atBottom(ws.path, "echo one > file && ln -s file link");
  const [first, before] = [await ws.snapshot(), readDisk(ws.path)];
  expect(await readSnapshot(store, first.id)).toEqual(before);

  atBottom(ws.path, "echo two > file && mkdir new");
  const copy = await ws.fork({ path: join(root, "copy") });
  expect(readDisk(copy.path)).toEqual(readDisk(ws.path));
  expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  expect(readDisk((await store.workspaces.create({ from: first.id })).path)).toEqual(before);

  await store.workspaces.destroy(copy.id, { deleteFiles: true, discard: true });
  expect(fs.existsSync(copy.path)).toBe(false);
  await store.close();
  expect(openIn(root)).toEqual([]);
});

test("erasing follows no symlink", async () => {
  const { root, store } = await sandbox();
  write(root, { "outside/file": "kept" });
  const ws = await store.workspaces.create();
  write(ws.path, smallFiles());
  fs.symlinkSync(join(root, "outside"), join(ws.path, "d1/link"));
  await store.workspaces.destroy(ws.id, { deleteFiles: true, discard: true });
  expect(fs.existsSync(ws.path)).toBe(false);
  expect(fs.readFileSync(join(root, "outside/file"), "utf8")).toBe("kept");
});

test.runIf(process.env.VARVE_TEST_ADDON)("the addon under test is the one with sanitizers", async () => {
  await (await sandbox({ file: "text" })).ws.snapshot();
  const maps = fs.readFileSync("/proc/self/maps", "utf8");
  expect(maps).toContain(process.env.VARVE_TEST_ADDON);
  expect(maps).not.toMatch(/\/dist\/.*\.node/);
});
