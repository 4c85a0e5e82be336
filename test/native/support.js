import { readdirSync, readlinkSync } from "node:fs";
import { onTestFinished } from "vitest";
import { addon } from "../support/addon.js";

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** Calls `watch` each time that a job of this name has been handed to the addon, until the test ends. */
export function onJob(name, watch) {
  const start = addon[name];
  addon[name] = (...args) => {
    const done = start(...args);
    watch();
    return done;
  };
  onTestFinished(() => {
    addon[name] = start;
  });
}

/** What this process has open at or below a directory. */
export function openIn(directory) {
  const targets = readdirSync("/proc/self/fd").map((descriptor) => {
    try {
      return readlinkSync(`/proc/self/fd/${descriptor}`);
    } catch {
      // The one that listed them.
      return "";
    }
  });
  return targets.filter((path) => `${path}/`.startsWith(`${directory}/`));
}

/** Small files in 12 directories of two levels each. */
export function smallFiles() {
  const paths = Array.from({ length: 60 }, (_, i) => `d${i % 12}/inner/file-${i}`);
  return Object.fromEntries(paths.map((path) => [path, `text of ${path}`]));
}
