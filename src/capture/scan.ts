import type { LongCall } from "../api/common.js";
import { ROOT } from "../encoding/paths.js";
import { directoryEntry, PLAIN_DIRECTORY, type Tree } from "../layers/entry.js";
import { Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import type { Storage } from "../storage/storage.js";
import { type Findings, noFindings, type ScanSettings, scanDirectories, type Visit } from "./scan-task.js";

/** Long enough to make a message cheap, and short enough that an idle worker soon gets a share. */
const JOB_MS = 8;
const MAX_VISITS_PER_JOB = 64;
/** With this many files to read, the workers will be needed anyway. */
const MANY_UNREAD = 1000;

/** Finds how a directory differs from a stored tree, without reading any file. */
export async function scan(
  storage: Storage,
  settings: ScanSettings,
  base: Tree,
  call: LongCall,
): Promise<Findings> {
  const { pool } = storage;
  const findings = noFindings();
  const advance = meter(call, "scan", "entries");
  let todo: Visit[] = [
    { path: ROOT, depth: 0, base: directoryEntry(ROOT, PLAIN_DIRECTORY, base), replaces: false },
  ];
  let heavy = false;

  async function run(visits: Visit[], budgetMs: number): Promise<void> {
    const input = { settings, todo: visits, budgetMs, mayDefer: pool.threads > 0 };
    const output = await pool.run(scanDirectories, input, { heavy });
    for (const list of Object.keys(findings) as (keyof Findings)[]) {
      for (const item of output[list]) (findings[list] as unknown[]).push(item);
    }
    todo = todo.concat(output.todo);
    heavy ||= output.heavy || findings.unread.length > MANY_UNREAD;
    advance(output.entries);
  }

  await Jobs.run(pool.width, call.signal, async (jobs) => {
    // The first job only fans out.
    await run(todo.splice(0), 0);
    while (todo.length > 0 || jobs.running > 0) {
      await jobs.room();
      const share = Math.min(MAX_VISITS_PER_JOB, Math.ceil(todo.length / (pool.width - jobs.running)));
      if (share === 0) await jobs.next();
      else await jobs.start(() => run(todo.splice(-share), JOB_MS));
    }
  });
  return findings;
}
