/** Locks based on flock(2). The kernel releases them when their process exits, so a lock is never stale. */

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

/** Creates and locks a file. Returns undefined if the lock is already held. */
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
          // A leftover file is harmless, because an unlocked file means the same as a missing one.
        }
        unlock(descriptor);
      },
    };
  }
}

/**
 * Locks a directory, which needs no disk space and no new inode. Returns undefined if a conflicting lock is held.
 */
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
