/** What a process can tell about itself, on Linux. */
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const counter = (file, name) =>
  Number(readFileSync(`/proc/self/${file}`, "utf8").split(`${name}:`)[1].match(/\d+/));

/** The milliseconds that this thread has spent on a processor. */
const threadTime = () => Number.parseInt(readFileSync("/proc/thread-self/schedstat", "utf8"), 10) / 1e6;

/**
 * Runs `work`, and adds to its result how late the event loop was. The percentile is over events that fall due each
 * millisecond, so that a long block counts for all that it holds up, and not as one sample among thousands.
 *
 * `busySeconds` is the most processor time between two turns. Unlike the delays, it hardly depends on other load.
 */
export async function watchingLoop(work) {
  const delays = [];
  let [turn, used, busy] = [performance.now(), threadTime(), 0];
  const tick = () => {
    const [now, total] = [performance.now(), threadTime()];
    for (let due = turn + 1; due < now; due++) delays.push(now - due);
    [turn, used, busy] = [now, total, Math.max(busy, total - used)];
  };
  const timer = setInterval(tick, 1);
  const result = await work().finally(() => clearInterval(timer));
  tick();
  delays.sort((a, b) => a - b);
  const percentile = (share) => (delays[Math.ceil(share * delays.length) - 1] ?? 0) / 1000;
  return { ...result, p99Seconds: percentile(0.99), worstSeconds: percentile(1), busySeconds: busy / 1000 };
}

/** What the process holds once its garbage is gone. It needs --expose-gc. */
export async function footprint() {
  // Native memory is freed by finalisers, which run in a later turn.
  for (let pass = 0; pass < 2; pass++) {
    globalThis.gc();
    await sleep(20);
  }
  const { heapUsed, external, rss } = process.memoryUsage();
  return {
    heapBytes: heapUsed + external,
    residentBytes: rss,
    descriptors: readdirSync("/proc/self/fd").length,
    threads: counter("status", "Threads"),
  };
}
