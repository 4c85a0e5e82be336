import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { MiB } from "../capture/specimens.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { refusal, scratch, write } from "../support/sandbox.js";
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
    const before = steps.slice(
      0,
      steps.findIndex((step) => step.startsWith("commit ")),
    );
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
