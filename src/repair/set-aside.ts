/**
 * Takes damaged packs out of use. Their intact objects are copied to new packs, and the files move to `damaged/`.
 */
import { existsSync } from "node:fs";
import type { LongCall } from "../api/common.js";
import { fromHex } from "../layers/encoding/bytes.js";
import type { Hash } from "../layers/packs/object.js";
import { newId } from "../platform/ids.js";
import { batches, TaskGroup } from "../platform/task-group.js";
import { packPath } from "../store/layout.js";
import { type FrameSelection, reframe } from "../store/packs/reframe.js";
import { HEAVY_ROWS, WriteSession } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import { allSnapshots } from "../tree/store-graph.js";
import type { DamagedPack } from "./check-packs.js";
import { rescueObjects } from "./salvage-frames.js";
import { unregisterPacks } from "./transactions.js";

/** Bounds the memory of an atomic session, which registers nothing before its commit. */
const ROUND_BYTES = 256 * 1024 * 1024;
const JOB_BYTES = 8 * 1024 * 1024;

function jobsOf(byFrame: readonly Map<number, FrameSelection>[]): FrameSelection[][] {
  const selections = byFrame.flatMap((each) => [...each.values()]).sort((a, b) => a.frame.id - b.frame.id);
  return [...batches(selections, JOB_BYTES, ({ frame }) => frame.rawLength)];
}

async function replace(storage: Storage, damaged: readonly DamagedPack[], { signal }: LongCall): Promise<void> {
  const { pool, catalog } = storage;
  const heavy = catalog.objects.packBytes() > JOB_BYTES / 4;
  // Rescued objects go into chunk frames, where a rebuild would not find a record. Records are rewritten from rows.
  const except = new Set((await allSnapshots(storage)).map(({ record }) => fromHex(record) as Hash));
  let lost = damaged.reduce((sum, pack) => sum + pack.lost, 0);
  // The session is atomic because an object registered early would keep its old location, and be unregistered with
  // the damaged pack.
  await WriteSession.run(storage, { enforcesQuota: false, atomic: true }, async (session) => {
    await TaskGroup.each(pool.width, signal, jobsOf(damaged.map(({ intact }) => intact)), async (selections) => {
      await session.add((await pool.run(reframe, selections, { heavy })).frames);
    });
    await TaskGroup.each(
      pool.width,
      signal,
      jobsOf(damaged.map(({ undecodable }) => undecodable)),
      async (selections) => {
        const { frames } = await pool.run(rescueObjects, { selections, except }, { heavy });
        for (const { sizes } of frames) lost -= sizes.length;
        await session.add(frames);
      },
    );
    const change = { old: damaged.map(({ id }) => id), losing: lost > 0 };
    await session.commit(unregisterPacks, (packs) => ({ ...change, packs }), heavy ? HEAVY_ROWS + 1 : 0);
  });
}

/** Returns the new paths of the files. The caller must keep gc from running. */
export async function setAside(
  storage: Storage,
  damaged: readonly DamagedPack[],
  call: LongCall,
): Promise<string[]> {
  const { layout } = storage;
  const { disk } = storage.options;
  const paths: string[] = [];
  for (const round of batches(damaged, ROUND_BYTES, ({ size }) => size)) {
    await disk.createDirectory(layout.damaged);
    await disk.syncDirectory(layout.root);
    await replace(storage, round, call);
    for (const { name } of round.filter(({ exists }) => exists)) {
      const aside = { ...layout, packs: layout.damaged };
      // The name may be taken, if this pack was set aside before and then restored from a backup.
      const path = packPath(aside, existsSync(packPath(aside, name)) ? `${newId()}-0` : name);
      await disk.rename(packPath(layout, name), path);
      paths.push(path);
    }
    await disk.syncDirectory(layout.damaged);
    await disk.syncDirectory(layout.packs);
  }
  return paths;
}
