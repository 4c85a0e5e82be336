/**
 * Suspends processes with ptrace(2). Unlike SIGSTOP, this is not reported to their parents, so no shell sees a
 * stopped job, and the kernel resumes them if the tracer dies. Only the helper process may use this module: in the
 * host, libuv would mistake the stop of a child for its exit.
 */
import { errnoOf } from "../errors.js";
import { native } from "./native.js";
import { blockedIn, hasExited, threadsOf } from "./proc.js";
import { pollSync } from "./waiting.js";

/** A thread stops when its system call ends, and a write may be long. */
const STOP_TIMEOUT_MS = 1000;
const RELEASE_TIMEOUT_MS = 5000;

/**
 * System calls that may block for long but change no file, so a thread inside one counts as stopped: fsync,
 * fdatasync, msync, sync_file_range, syncfs, and the vfork and clone calls, which may wait for a child that is also
 * suspended.
 */
const HARMLESS = new Set(
  process.arch === "arm64" ? [82, 83, 227, 84, 267, 220, 435] : [74, 75, 26, 277, 306, 56, 58, 435],
);

function detach(thread: number): boolean {
  const signal = native().stopSignal(thread);
  if (signal >= 0) return native().detach(thread, signal);
  // The parent is notified of an exit only after the tracer has reaped the thread.
  return hasExited(thread) && native().reap(thread);
}

/** All threads that this process traces. */
const traced = new Set<number>();

/** Whether a thread could not be detached because it is stuck in the kernel. Only the tracer's exit releases it. */
export function hasStuckThread(): boolean {
  return traced.size > 0;
}

/** A set of suspended processes, which `release` resumes together. */
export class Suspension {
  readonly #suspended = new Set<number>();

  has(pid: number): boolean {
    return this.#suspended.has(pid);
  }

  /** Suspends the processes, skipping any that cannot be traced or do not stop in time. */
  add(pids: Iterable<number>): void {
    const waiting = new Set(pids);
    pollSync(() => {
      // All are interrupted before any is waited for.
      const states = [...waiting].map((pid) => [pid, this.#interrupt(pid)] as const);
      for (const [pid, state] of states) {
        if (state === "stopping") continue;
        if (state === "stopped") this.#suspended.add(pid);
        waiting.delete(pid);
      }
      return waiting.size === 0;
    }, STOP_TIMEOUT_MS);
  }

  /**
   * A running thread can start another. So a process counts as stopped only if all its traced threads have stopped,
   * and a later listing shows no new thread.
   */
  #interrupt(pid: number): "stopped" | "stopping" | "refused" {
    const isStopped = (thread: number): boolean =>
      native().stopSignal(thread) >= 0 || hasExited(thread) || HARMLESS.has(blockedIn(thread));
    const hasStopped = threadsOf(pid).every((thread) => !traced.has(thread) || isStopped(thread));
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
    this.#suspended.clear();
    pollSync(() => {
      for (const thread of traced) if (detach(thread)) traced.delete(thread);
      return traced.size === 0;
    }, RELEASE_TIMEOUT_MS);
  }
}
