/** Kernel file locks. They end with their process, so nothing ever needs unlocking by hand. */

import { closeSync, fstatSync, openSync, unlinkSync } from "node:fs";
import { errnoOf } from "../errors.js";
import { makePrivate } from "./modes.js";
import { native } from "./native.js";

export interface FileLock {
  /** Unlocks, and deletes a file that was made for the lock. Calling it again does nothing. */
  release(): void;
}

function unlock(descriptor: number): void {
  // Closing would not unlock while a child that is being spawned still shares the descriptor.
  native().unlock(descriptor);
  closeSync(descriptor);
}

/** Creates and locks a file; undefined if someone else has it. */
export function tryLock(path: string): FileLock | undefined {
  for (;;) {
    const descriptor = openSync(path, "a", 0o600);
    makePrivate(descriptor);
    let held = false;
    try {
      if (!native().tryLock(descriptor, false)) return undefined;
      // The last holder may have deleted the file after we opened it.
      held = fstatSync(descriptor).nlink > 0;
    } finally {
      if (!held) closeSync(descriptor);
    }
    if (!held) continue;
    return {
      release() {
        if (!held) return;
        held = false;
        try {
          unlinkSync(path);
        } catch {
          // A file that stays behind is unlocked, which means the same.
        }
        unlock(descriptor);
      },
    };
  }
}

/** Locks a directory, which needs neither space nor an inode; undefined if someone else has it. */
export function tryLockDirectory(path: string, mode: "shared" | "exclusive"): FileLock | undefined {
  const descriptor = openSync(path, "r");
  let held = false;
  try {
    held = native().tryLock(descriptor, mode === "shared");
  } finally {
    if (!held) closeSync(descriptor);
  }
  if (!held) return undefined;
  return {
    release() {
      if (held) unlock(descriptor);
      held = false;
    },
  };
}

export function isLocked(path: string): boolean {
  let descriptor: number;
  try {
    descriptor = openSync(path, "r");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return false;
    throw error;
  }
  try {
    return !native().tryLock(descriptor, true);
  } finally {
    unlock(descriptor);
  }
}
