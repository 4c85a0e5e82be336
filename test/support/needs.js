import { spawnSync } from "node:child_process";

export const isRoot = process.getuid() === 0;

/** Skips the test with a visible reason where the machine lacks something. Under CI that is a failure instead. */
export function needs(context, isThere, what) {
  if (isThere) return;
  if (process.env.CI) throw new Error(`CI must provide ${what}.`);
  context.skip(`needs ${what}`);
}

export function needsRoot(context) {
  needs(context, isRoot, "root");
}

export function needsPrograms(context, ...programs) {
  for (const program of programs) {
    needs(context, spawnSync("sh", ["-c", 'command -v "$0"', program]).status === 0, `the program ${program}`);
  }
}
