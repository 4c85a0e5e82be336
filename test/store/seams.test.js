import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { MiB, SPECIMENS } from "../capture/specimens.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, setXattr, texts, without } from "../support/disk.js";
import { refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { plainDisk } from "./plain-disk.js";

async function over(seams, path = scratch()) {
  const store = await openStoreOver(seams, path);
  onTestFinished(() => store.close());
  return { store, ws: await store.workspaces.create() };
}

describe("through the Disk", () => {
  test.for([
    ["a snapshot", (ws) => ws.snapshot()],
    ["an undo point", (ws) => ws.revert(null)],
  ])("the packs of %s and their directory are synced before the commit", async ([, save]) => {
    const steps = [];
    const { store, ws } = await over({ disk: plainDisk((...step) => steps.push(step.join(" "))) });
    write(ws.path, { large: noise(20 * MiB, 1), small: "text" });
    steps.length = 0;
    await save(ws);

    const packs = join(store.path, "packs");
    const before = steps.slice(0, steps.indexOf("commit commitWorkspace"));
    expect(fs.readdirSync(packs).length).toBeGreaterThan(1);
    for (const pack of fs.readdirSync(packs).map((name) => join(packs, name))) {
      expect(before).toContain(`append ${pack}`);
      expect(before.lastIndexOf(`sync ${pack}`)).toBeGreaterThan(steps.lastIndexOf(`append ${pack}`));
      expect(before.lastIndexOf(`syncDirectory ${packs}`)).toBeGreaterThan(steps.indexOf(`create ${pack}`));
    }
  });

  test.for(["create", "append", "sync", "syncDirectory", "commit"])(
    "a failed %s fails the snapshot, and a retry is whole",
    async (step) => {
      let failing;
      const disk = plainDisk((name) => {
        if (name === failing) throw Object.assign(new Error("injected"), { code: "EIO" });
      });
      const { store, ws } = await over({ disk });
      write(ws.path, { a: "text" });
      failing = step;
      expect((await refusal(ws.snapshot(), "IO")).details.errno).toBe("EIO");
      expect(await store.snapshots.list()).toEqual([]);
      failing = undefined;
      expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
    },
  );

  test("a revert whose last commit fails is taken back", async () => {
    let failures = 1;
    const disk = plainDisk();
    const { ws } = await over({ disk });
    write(ws.path, { "d/a": "saved" });
    const { id } = await ws.snapshot();
    write(ws.path, { "d/a": "work" });
    const work = readDisk(ws.path);
    const isSwapped = () => fs.readFileSync(join(ws.path, "d/a"), "utf8") === "saved";
    disk.commit = (_, run) => (isSwapped() && failures-- > 0 ? Promise.reject(new Error("injected")) : run());
    await refusal(ws.revert(id), "IO");
    expect([(await ws.info()).recovery, await ws.undoPoints(), readDisk(ws.path)]).toEqual([null, [], work]);
  });
});

describe("on node:fs alone", () => {
  const portable = SPECIMENS.filter(([name]) => /^(files|empty|symlinks|holes|all mode|mtimes|odd)/.test(name));

  test.for(portable)("%s come back, but for the finest part of their mtimes", async ([, make], context) => {
    const { store, ws } = await over({ portable: true });
    make(context, ws.path);
    const [original, saved] = [readDisk(ws.path), await ws.snapshot()];
    expect(await readSnapshot(store, saved.id)).toEqual(original);
    const copy = await ws.fork();
    await ws.revert(null);
    await ws.revert(saved.id);
    for (const each of [ws, copy, await store.workspaces.create({ from: saved.id })]) {
      const found = readDisk(each.path);
      expect(without(found, "mtimeNs")).toEqual(without(original, "mtimeNs"));
      for (const [path, { mtimeNs }] of Object.entries(found)) {
        expect(Math.abs(Number(BigInt(mtimeNs) - BigInt(original[path].mtimeNs)))).toBeLessThan(2000);
      }
      expect((await each.snapshot()).digest).toBe(saved.digest);
    }
  });

  test("xattrs and FIFOs are reported and carried forward, and hard links kept", async () => {
    const { store: native, ws: source } = await sandbox({ a: "text" });
    setXattr(join(source.path, "a"), "user.note", "text");
    fs.utimesSync(join(source.path, "a"), 1, 1);
    fs.linkSync(join(source.path, "a"), join(source.path, "b"));
    execFileSync("mkfifo", [join(source.path, "fifo")]);
    const saved = await source.snapshot();

    const { ws } = await over({ portable: true }, native.path);
    await ws.revert(saved.id);
    expect((await ws.unapplied()).map(({ path, fields }) => `${path} ${fields}`)).toEqual([
      "a xattrs",
      "b xattrs",
      "fifo entry",
    ]);
    expect(texts(readDisk(ws.path))).toEqual({ a: "text", b: "text" });
    expect(await summary(ws.changes())).toEqual([]);
    expect((await ws.snapshot()).digest).toBe(saved.digest);
  });
});
