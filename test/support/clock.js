import { vi } from "vitest";

/** Runs `work` while this thread's calendar stands at `time`. Timers run as usual. */
export async function atTime(time, work) {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(time) });
  try {
    return await work();
  } finally {
    vi.useRealTimers();
  }
}
