/** Takes damaged packs out of use. What is sound in them moves to new packs, and the files themselves are kept. */
import type { LongCall } from "../api/common.js";
import { batches, Jobs } from "../platform/jobs.js";
import { packPath } from "../storage/layout.js";
import { reframe } from "../storage/reframe.js";
import type { Storage } from "../storage/storage.js";
import { HEAVY_ROWS, WriteSession } from "../storage/write-session.js";
import type { DamagedPack } from "./survey.js";
import { strikePacks } from "./transactions.js";

/** Bounds the memory of a session that enters nothing before its commit. */
const ROUND_BYTES = 256 * 1024 * 1024;
const JOB_BYTES = 8 * 1024 * 1024;

function replace(storage: Storage, damaged: readonly DamagedPack[], { signal }: LongCall): Promise<void> {
  const { pool } = storage;
  const selections = damaged.flatMap(({ sound }) => [...sound.values()]).sort((a, b) => a.frame.id - b.frame.id);
  const change = { old: damaged.map(({ id }) => id), losing: damaged.some(({ lost }) => lost > 0) };
  // Atomic, since an object that was entered early would keep its old place, and be struck with it.
  return WriteSession.run(storage, { underQuota: false, atomic: true }, async (session) => {
    const jobs = [...batches(selections, JOB_BYTES, ({ frame }) => frame.rawLength)];
    await Jobs.each(pool.width, signal, jobs, async (batch) => {
      await session.add((await pool.run(reframe, batch, { heavy: jobs.length > 1 })).frames);
    });
    const isLarge = storage.catalog.objects.packBytes() > JOB_BYTES;
    await session.commit(strikePacks, (packs) => ({ ...change, packs }), isLarge ? HEAVY_ROWS + 1 : 0);
  });
}

/** Returns where the files now are. The caller keeps gc from running. */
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
      const path = packPath({ ...layout, packs: layout.damaged }, name);
      await disk.rename(packPath(layout, name), path);
      paths.push(path);
    }
    await disk.syncDirectory(layout.damaged);
    await disk.syncDirectory(layout.packs);
  }
  return paths;
}
