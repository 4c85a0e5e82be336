/** Fits threads into a limit on virtual memory (`ulimit -v`). V8 aborts the process if a worker does not fit. */
import { readFileSync } from "node:fs";

const MiB = 1024 * 1024;
/** A worker and a thread of the addon: stacks, the worker's code and heap, and 64 MiB each for malloc's arenas. */
const THREAD_BYTES = 320 * MiB;
/** Left for the host's heap, and for the arenas that Node's own threads may not have made yet. */
const SPARE_BYTES = 640 * MiB;

function numberIn(file: string, pattern: RegExp): number {
  try {
    return Number(pattern.exec(readFileSync(file, "latin1"))?.[1]);
  } catch {
    // Only Linux enforces the limit, and only /proc tells it.
    return Number.NaN;
  }
}

/** How many of the wanted threads the process has room for now. */
export function threadsThatFit(wanted: number): number {
  const limit = numberIn("/proc/self/limits", /^Max address space +(\d+)/m);
  if (Number.isNaN(limit)) return wanted;
  const free = limit - 1024 * numberIn("/proc/self/status", /^VmSize:\s*(\d+)/m);
  return Math.max(0, Math.min(wanted, Math.floor((free - SPARE_BYTES) / THREAD_BYTES)));
}
