/**
 * Holds processes still with ptrace(2). Unlike SIGSTOP, that is not reported to their parents, so no shell sees a stopped
 * job, and the kernel ends it when the tracer dies. Only the helper process may use it: in the host, libuv would take
 * the stop of one of its children for that child's exit.
 */
import { cFunction, errno } from "./libc.js";
import { blockedIn, hasExited, threadsOf } from "./open-files.js";
import { pollSync } from "./waiting.js";

const ptrace = cFunction("long ptrace(long, long, long, long)");
const ptraceInto = cFunction("long ptrace(long, long, long, void *)");
const waitpid = cFunction("int waitpid(int, void *, int)");

const PTRACE_DETACH = 17;
const PTRACE_GETSIGINFO = 0x4202;
const PTRACE_SEIZE = 0x4206;
const PTRACE_INTERRUPT = 0x4207;
const PTRACE_EVENT_STOP = 128;
const WNOHANG = 1;
const WALL = 0x40000000;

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

const signalInfo = new Int32Array(32);

/** The signal that a stopped thread was about to get, or 0. Undefined if it has not stopped. */
function stoppedWith(thread: number): number | undefined {
  if (ptraceInto(PTRACE_GETSIGINFO, thread, 0, new Uint8Array(signalInfo.buffer)) < 0) return undefined;
  const [signal, , code = 0] = signalInfo;
  return code >> 8 === PTRACE_EVENT_STOP ? 0 : signal;
}

function detach(thread: number): boolean {
  const signal = stoppedWith(thread);
  if (signal !== undefined) return ptrace(PTRACE_DETACH, thread, 0, signal) === 0;
  // A parent learns of a death only once the tracer has.
  return hasExited(thread) && waitpid(thread, null, WNOHANG | WALL) !== 0;
}

/** All threads that this process traces. */
const traced = new Set<number>();

/** Whether a thread could not be let go, as it is stuck in the kernel. Only the end of this process frees it. */
export function isHolding(): boolean {
  return traced.size > 0;
}

export class Hold {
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
      stoppedWith(thread) !== undefined || hasExited(thread) || HARMLESS.has(blockedIn(thread));
    const hasStopped = threadsOf(pid).every((thread) => !traced.has(thread) || isStill(thread));
    let isComplete = true;
    for (const thread of threadsOf(pid).filter((each) => !traced.has(each))) {
      if (ptrace(PTRACE_SEIZE, thread, 0, 0) === 0) {
        traced.add(thread);
        ptrace(PTRACE_INTERRUPT, thread, 0, 0);
        isComplete = false;
      } else if (errno() !== "ESRCH" && !hasExited(thread)) return "refused";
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
