import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { uptime } from "node:os";
import { errnoOf } from "../errors.js";
import { native } from "./native.js";

/** Asks the kernel to kill this process as soon as the thread that started it exits. */
export function dieWithParent(parent: number): void {
  if (process.platform === "linux") native().dieWithParent();
  if (process.ppid !== parent) process.exit();
}

/** An id that changes with each reboot. */
export function bootId(): string {
  try {
    if (process.platform === "darwin") return native().bootId();
    return readFileSync("/proc/sys/kernel/random/boot_id", "latin1").trim();
  } catch {
    // Fall back on the boot time in minutes. If that value drifts, the only cost is one extra check.
    return String(Math.round((Date.now() / 1000 - uptime()) / 60));
  }
}

/**
 * A string that distinguishes a process from any other with the same pid. Undefined once the process has exited.
 */
export function processIdentity(pid: number): string | undefined {
  if (process.platform !== "linux") return identityFromPs(pid);
  let stat: string;
  try {
    stat = readFileSync(`/proc/${pid}/stat`, "latin1");
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || errnoOf(error) === "ESRCH") return undefined;
    throw error;
  }
  // The fields after the command's name, which may itself hold spaces and brackets. See proc_pid_stat(5).
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const [state, threads, startTime] = [fields[0], fields[17], fields[19]];
  // A zombie counts as exited, unless only its main thread has exited.
  return (state === "Z" || state === "X") && Number(threads) <= 1 ? undefined : `${bootId()}:${startTime}`;
}

function identityFromPs(pid: number): string | undefined {
  try {
    const options = { encoding: "latin1", env: { LC_ALL: "C", TZ: "UTC" }, stdio: "pipe" } as const;
    const line = execFileSync("/bin/ps", ["-o", "state=,lstart=", "-p", String(pid)], options).trim();
    return line.startsWith("Z") ? undefined : line.replace(/^\S+\s+/, "");
  } catch (error) {
    if ((error as { status?: number }).status === 1) return undefined;
    throw error;
  }
}
