/**
 * Holds processes still with ptrace(2). Unlike SIGSTOP, that is not reported to their parents, so no shell sees a stopped
 * job, and the kernel ends it when the tracer dies. Only the helper process may use it: in the host, libuv would take
 * the stop of one of its children for that child's exit.
 */
import { errnoOf } from "../errors.js";
import { native } from "./native.js";
import { blockedIn, hasExited, threadsOf } from "./proc.js";
import { pollSync } from "./waiting.js";

/** A thread stops when its system call ends, and a write may be long. */
const STOP_TIMEOUT_MS = 1000;
const RELEASE_TIMEOUT_MS = 5000;

/**
 * Calls that may last long and change no file, so that a thread in one is as good as stopped: fsync, fdatasync, msync,
 * sync_file_range, syncfs, and those in which vfork waits for a child, which may be held too.
 */
const HARMLESS = new Set(
  process.arch === "arm64" ? [82, 83, 227, 84, 267, 220, 435] : [74, 75, 26, 277, 306, 56, 58, 435],
);

function detach(thread: number): boolean {
  const signal = native().stopSignal(thread);
  if (signal >= 0) return native().detach(thread, signal);
  // A parent learns of a death only once the tracer has.
  return hasExited(thread) && native().reap(thread);
}

/** All threads that this process traces. */
const traced = new Set<number>();

/** Whether a thread could not be let go, as it is stuck in the kernel. Only the end of this process frees it. */
export function hasStuckThread(): boolean {
  return traced.size > 0;
}

export class Suspension {
  readonly #held = new Set<number>();

  has(pid: number): boolean {
    return this.#held.has(pid);
  }

  /** Holds those of the processes that it can. */
  add(pids: Iterable<number>): void {
    const waiting = new Set(pids);
    pollSync(() => {
      // All are interrupted before any is waited for.
      const states = [...waiting].map((pid) => [pid, this.#interrupt(pid)] as const);
      for (const [pid, state] of states) {
        if (state === "stopping") continue;
        if (state === "stopped") this.#held.add(pid);
        waiting.delete(pid);
      }
      return waiting.size === 0;
    }, STOP_TIMEOUT_MS);
  }

  /** A thread that runs can start another, so a process has stopped only if a listing made after its stop has no more. */
  #interrupt(pid: number): "stopped" | "stopping" | "refused" {
    const isStill = (thread: number): boolean =>
      native().stopSignal(thread) >= 0 || hasExited(thread) || HARMLESS.has(blockedIn(thread));
    const hasStopped = threadsOf(pid).every((thread) => !traced.has(thread) || isStill(thread));
    let isComplete = true;
    for (const thread of threadsOf(pid).filter((each) => !traced.has(each))) {
      try {
        native().seize(thread);
        traced.add(thread);
        isComplete = false;
      } catch (error) {
        if (errnoOf(error) !== "ESRCH" && !hasExited(thread)) return "refused";
      }
    }
    return hasStopped && isComplete ? "stopped" : "stopping";
  }

  release(): void {
    this.#held.clear();
    pollSync(() => {
      for (const thread of traced) if (detach(thread)) traced.delete(thread);
      return traced.size === 0;
    }, RELEASE_TIMEOUT_MS);
  }
}
