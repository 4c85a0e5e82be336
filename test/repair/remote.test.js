import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { newSite, useMinio } from "../remote/support.js";
import { readSnapshot } from "../support/disk.js";
import { affected, B, C, expectSound, spoil, twoSnapshots } from "./damage.js";

useMinio();

/** Only the first snapshot is pushed, and the workspace is of no help. */
async function pushed() {
  const made = await twoSnapshots();
  const site = await newSite();
  const remote = await site.open();
  await remote.push(made.store, "first");
  fs.rmSync(join(made.ws.path, "dir"), { recursive: true });
  return { ...made, site, remote };
}

test("a pull after a repair makes every snapshot with that content whole", async () => {
  const { store, remote, first, second } = await pushed();
  const before = await readSnapshot(store, second.id);
  spoil(store, B);
  expect(affected(await store.repair())).toEqual([`${first.id} dir/b`, `${second.id} dir/b`]);
  await remote.pull(store, first.id);
  await expectSound(store);
  expect(await readSnapshot(store, second.id)).toEqual(before);
});

test("repair takes what a remote has, and names what it has not", async () => {
  const { store, remote, first, second, firstPack } = await pushed();
  fs.rmSync(firstPack);
  spoil(store, C);
  const result = await store.repair({ from: [remote] });
  expect([result.healed, affected(result), result.notes]).toEqual([[first.id], [`${second.id} dir/c`], []]);
});

test("a remote that fails is told of, and the repair goes on", async () => {
  const { store, site, remote } = await pushed();
  spoil(store, B);
  for (const key of await site.keys("packs/")) await site.remove(key);
  expect(await store.repair({ from: [remote] })).toMatchObject({
    ok: false,
    notes: [expect.stringContaining("remote")],
  });
});

test("the command line verifies a remote and heals from it", async () => {
  const { root, store, site } = await pushed();
  const varve = commandLine(root, root, site.minio.env);
  spoil(store, B);
  expect(varve.ok("verify", "--full", "--remote", site.url)).toContain("No problems found");
  expect(varve.json("repair", "--from", site.url).healed).toHaveLength(2);
});
