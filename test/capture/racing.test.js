import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { sandbox } from "../support/sandbox.js";

/** Makes, rewrites, links, renames and deletes a few paths as fast as it can. Most of its calls are refused. */
const WRITER = `
  const pick = (list) => list[Math.floor(Math.random() * list.length)];
  const path = () => pick(["a", "b", "c", "a/a", "a/b", "b/a"]);
  const edits = [
    () => fs.mkdirSync(path()),
    () => fs.writeFileSync(path(), "x".repeat(Math.random() * 99_999)),
    () => fs.appendFileSync(path(), "y"),
    () => fs.rmSync(path(), { recursive: true }),
    () => fs.renameSync(path(), path()),
    () => fs.linkSync(path(), path()),
    () => fs.symlinkSync("no/where", path()),
  ];
  console.log("started");
  for (const parent = process.ppid; process.ppid === parent; ) {
    try {
      pick(edits)();
    } catch {}
  }`;

test("another process at work fails no snapshot or copy, and misleads no later one", async () => {
  const { store, ws } = await sandbox({ still: "text" });
  const writer = spawn(process.execPath, ["--eval", WRITER], { cwd: ws.path });
  onTestFinished(() => void writer.kill());
  await once(writer.stdout, "data");
  const copies = [];
  for (let round = 0; round < 15; round++) {
    const { id, stats } = await ws.snapshot();
    const restored = readDisk((await store.workspaces.create({ from: id })).path);
    expect(texts(await readSnapshot(store, id))).toEqual(texts(restored));
    expect(Object.values(restored).reduce((sum, { size = 0 }) => sum + size, 0)).toBe(stats.bytes);
    copies.push(await ws.fork());
  }
  writer.kill();
  await once(writer, "exit");

  for (const each of [ws, ...copies]) {
    expect(await readSnapshot(store, (await each.snapshot()).id)).toEqual(readDisk(each.path));
  }
});
