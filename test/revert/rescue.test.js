import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { KiB, MiB, manyFiles } from "../capture/specimens.js";
import { linesOf, node, started } from "../live/support.js";
import { noise } from "../support/bytes.js";
import { readDisk, texts } from "../support/disk.js";
import { mountImage, mountTmpfs, remount } from "../support/mounts.js";
import { directoryOnly, open, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";

/** Appends until the disk is full, and returns the file's size. */
function fill(path, block) {
  for (const bytes of [block, () => block().subarray(0, KiB)])
    expect(() => {
      for (;;) fs.appendFileSync(path, bytes());
    }).toThrow(/ENOSPC/);
  return fs.statSync(path).size;
}

describe.for([
  ["tmpfs", (context) => mountTmpfs(context, { size: "16m" })],
  ["ext4", (context) => mountImage(context, "ext4", [], { megabytes: 24 })],
])("a runaway log has filled a %s", ([, mount]) => {
  const SAVED = noise(2 * MiB, 1);
  let seed = 1;

  async function runAway(ws, block) {
    write(ws.path, { f: SAVED });
    const { id } = await ws.snapshot();
    write(ws.path, { f: "edited" });
    return { id, size: fill(join(ws.path, "app.log"), block) };
  }

  test.for([false, true])(
    "under the workspace: it goes, into the undo point (still open: %s)",
    async (isOpen, context) => {
      directoryOnly(context);
      const { ws } = await sandbox({ "app.log": "" }, { path: join(mount(context), "ws") });
      if (!isOpen) fs.rmSync(join(ws.path, "app.log"));
      const { id, size } = await runAway(ws, () => noise(256 * KiB, ++seed));
      const server =
        isOpen &&
        (await started(ws.path, [
          "sh",
          "-c",
          "exec 3>> app.log; echo started; read line; echo later >&3; echo done",
        ]));
      const { undoPoint } = await ws.revert(id);
      expect(fs.readFileSync(join(ws.path, "f")).equals(SAVED)).toBe(true);
      expect(await summary(ws.changes())).toEqual([]);
      if (server) await server.ask();
      expect(texts(readDisk(ws.path))["app.log"]).toBe(isOpen ? "later\n" : undefined);
      await ws.update({ path: fs.mkdtempSync(join(ws.statePath, "../../../../elsewhere-")) });
      await ws.undo({ id: undoPoint });
      expect([fs.statSync(join(ws.path, "app.log")).size, fs.readFileSync(join(ws.path, "f"), "utf8")]).toEqual([
        size,
        "edited",
      ]);
    },
  );

  test("under the store too: the reserve takes the undo point, or the error names the way out", async (context) => {
    directoryOnly(context);
    const ws = await (await open(join(mount(context), "store"))).workspaces.create();
    const { id } = await runAway(ws, () => Buffer.alloc(256 * KiB, "the same line\n"));
    expect((await ws.revert(id)).undoPoint).not.toBeNull();
    expect(fs.readdirSync(ws.path)).toEqual(["f"]);

    fill(join(ws.path, "app.log"), () => noise(256 * KiB, ++seed));
    expect((await refusal(ws.revert(id), "IO")).details.reason).toBe("no-room-for-undo");
    await ws.revert(id, { undo: false });
    expect([fs.readdirSync(ws.path), fs.readFileSync(join(ws.path, "f")).equals(SAVED)]).toEqual([["f"], true]);
  });
});

test.for([
  ["has less room than the log takes", 6],
  ["is full", 9],
])("a revert beside a busy log loses no line where the disk %s", async ([, megabytes], context) => {
  directoryOnly(context);
  const mount = mountTmpfs(context, { size: "10m" });
  const { ws } = await sandbox({ f: noise(2 * MiB, 1) }, { path: join(mount, "ws") });
  const { id } = await ws.snapshot();
  write(ws.path, { f: "edited", "app.log": Buffer.alloc(megabytes * MiB, "filler\n".padStart(64)) });
  const logger = await started(
    ws.path,
    node(`const log = fs.openSync("app.log", "a")`, `fs.writeSync(log, count + "\\n")`),
  );
  await ws.revert(id);
  const count = Number(await logger.ask());
  await logger.kill();
  const later = linesOf(ws.path, "app.log");
  remount(mount, "size=20m");
  await ws.undo();
  const lines = [...linesOf(ws.path, "app.log"), ...later];
  expect(lines.slice((megabytes * MiB) / 64)).toEqual(Array.from({ length: count }, (_, index) => String(index)));
});

describe("paths that their owner has made unreadable", () => {
  const modeOf = (ws, path) => fs.lstatSync(join(ws.path, path)).mode & 0o777;

  async function shut(context) {
    directoryOnly(context);
    const { ws } = await userSandbox({ "d/e/f": "saved", file: "saved", other: "saved" });
    return asUser(async () => {
      const [saved, { id }] = [readDisk(ws.path), await ws.snapshot()];
      write(ws.path, { "d/e/f": "work", other: "work", "new/g": "work" });
      for (const path of ["d/e/f", "d/e", "d", "file", "new"]) fs.chmodSync(join(ws.path, path), 0);
      return { ws, saved, id };
    });
  }

  test("are mended by a revert, and come back as they were by undo", async (context) => {
    const { ws, saved, id } = await shut(context);
    await asUser(async () => {
      await ws.revert(id, { dryRun: true });
      expect(["d", "file", "new"].map((path) => modeOf(ws, path))).toEqual([0, 0, 0]);
      await ws.revert(id);
      expect(readDisk(ws.path)).toEqual(saved);
      await ws.undo();
      for (const path of ["d", "d/e", "d/e/f", "file", "new"]) {
        expect(modeOf(ws, path)).toBe(0);
        fs.chmodSync(join(ws.path, path), 0o700);
      }
      expect(texts(readDisk(ws.path))).toEqual({ "d/e/f": "work", file: "saved", other: "work", "new/g": "work" });
    });
  });

  test("are no concern of a revert of another path, or of one below them", async (context) => {
    const { ws, id } = await shut(context);
    await asUser(async () => {
      const before = fs.lstatSync(join(ws.path, "d")).ctimeMs;
      await ws.revert(id, { paths: ["other"] });
      expect([fs.readFileSync(join(ws.path, "other"), "utf8"), fs.lstatSync(join(ws.path, "d")).ctimeMs]).toEqual([
        "saved",
        before,
      ]);
      await ws.revert(id, { paths: ["d/e/f"] });
      expect(["d", "file"].map((path) => modeOf(ws, path))).toEqual([0, 0]);
      for (const path of ["d", "d/e"]) fs.chmodSync(join(ws.path, path), 0o700);
      expect(fs.readFileSync(join(ws.path, "d/e/f"), "utf8")).toBe("saved");
    });
  });

  test("include the workspace's own directory", async (context) => {
    const { ws, saved, id } = await shut(context);
    await asUser(async () => {
      fs.chmodSync(ws.path, 0);
      await ws.revert(id);
      expect(readDisk(ws.path)).toEqual(saved);
    });
  });
});

test("a revert of one path looks at no other, and stores no other", async () => {
  const { store, ws } = await sandbox({ ...manyFiles(500), "src/a": "saved" });
  const { id } = await ws.snapshot();
  write(ws.path, { "src/a": "work", large: noise(MiB, 1) });
  const before = (await store.usage()).packBytes;
  const scanned = [];
  await ws.revert(id, {
    paths: ["src/a"],
    onProgress: ({ phase, done }) => phase === "scan" && scanned.push(done),
  });
  expect([scanned.at(-1), (await store.usage()).packBytes - before < 10 * KiB]).toEqual([2, true]);
  await ws.undo();
  expect(await summary(ws.changes())).toEqual(["added large", "modified src/a"]);
});
