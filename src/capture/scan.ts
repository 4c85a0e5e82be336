import type { LongCall } from "../api/common.js";
import { ROOT } from "../encoding/paths.js";
import { directoryEntry, PLAIN_DIRECTORY, type Tree } from "../layers/entry.js";
import { Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import type { Storage } from "../storage/storage.js";
import type { NestedIgnoreFiles } from "./excludes/nested.js";
import { type Findings, noFindings, type ScanSettings, type Visit } from "./findings.js";
import type { Focus } from "./focus.js";
import { identifyIn } from "./hard-links.js";
import { scanDirectories } from "./scan-task.js";
import type { Unread } from "./unread.js";

const MAX_VISITS_PER_JOB = 256;

/** A worker that has only just started must first compile the scan, which pays only in a tree larger than this. */
const COLD_ENTRIES = 30_000;
/** A focused scan is mostly too short to be worth the messages. */
const FOCUSED_ENTRIES = 1000;

/** Who takes the files that may have changed, as they are found. */
interface Recipient {
  take(runs: Unread[]): Promise<unknown> | undefined;
  /** Whether it has work for all the workers, so that the scan had better keep to this thread. */
  isBusy?(): boolean;
}

/** Finds how a directory differs from a stored tree, without reading any file. */
export async function scan(
  storage: Storage,
  settings: ScanSettings,
  base: Tree,
  focus: Focus | undefined,
  call: LongCall,
  recipient: Recipient,
  nested?: NestedIgnoreFiles,
): Promise<Findings> {
  const { pool } = storage;
  const findings = noFindings();
  const advance = meter(call, "scan", "entries");
  let todo: Visit[] = [
    { path: ROOT, depth: 0, base: directoryEntry(ROOT, PLAIN_DIRECTORY, base), replaces: false, focus },
  ];
  let waiting: Visit[] = [];
  let heavy = false;
  let entries = 0;
  const inlineEntries = !pool.ready ? COLD_ENTRIES : focus ? FOCUSED_ENTRIES : 0;
  // Each job keeps what it finds to itself, which saves messages, until this says that a thread has nothing to do.
  const hunger = new Int32Array(new SharedArrayBuffer(4));

  const stays = (): boolean => !heavy && (entries < inlineEntries || (recipient.isBusy?.() ?? false));

  async function run(visits: Visit[]): Promise<void> {
    const input = { settings, todo: visits, hunger, mayDefer: pool.threads > 0 };
    const output = await pool.run(scanDirectories, input, { heavy, stay: stays(), urgent: true });
    entries += output.entries;
    for (const list of Object.keys(findings) as (keyof Findings)[]) {
      for (const item of output[list]) (findings[list] as unknown[]).push(item);
    }
    todo = todo.concat(output.todo);
    waiting = waiting.concat(output.waiting);
    heavy ||= output.heavy;
    advance(output.entries);
    await recipient.take(output.unread);
  }

  const width = Math.max(1, pool.threads);
  await Jobs.run(width, call.signal, async (jobs) => {
    while (todo.length > 0 || jobs.running > 0 || waiting.length > 0) {
      await jobs.room();
      if (nested && todo.length === 0 && jobs.running === 0 && waiting.length > 0) {
        todo = waiting.splice(0);
        settings = { ...settings, ...(await nested.add(todo.map(({ path }) => path))) };
      }
      const idle = (stays() ? 1 : width) - jobs.running;
      const share = idle > 0 ? Math.min(MAX_VISITS_PER_JOB, Math.ceil(todo.length / idle)) : 0;
      Atomics.store(hunger, 0, share === 0 ? 1 : 0);
      if (share === 0) await jobs.next();
      else await jobs.start(() => run(todo.splice(-share)));
    }
  });
  if (settings.inodes && findings.linked.length > 0)
    await identifyIn(storage.context, settings.inodes, findings.linked);
  return findings;
}
