/**
 * Leases tell other processes what is in use. A lease is an empty, locked file with all its information in its
 * name, so it needs no disk space, and ends when its process dies.
 *
 *   leases/KIND.SUBJECT.PID.RANDOM[.TREE...]
 */

import { randomBytes } from "node:crypto";
import { linkSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fromHex, toHex } from "../layers/encoding/bytes.js";
import type { Roots } from "../layers/entry.js";
import type { Hash } from "../layers/packs/object.js";
import { type FileLock, isLocked, tryLock } from "../platform/locks.js";
import type { TimeSlice } from "../platform/time-slice.js";
import type { Layout } from "./layout.js";

/** The kinds of lease that prevent a snapshot's removal. Their subject is the snapshot's id. */
export const HOLD_KINDS = ["view", "fork", "revert", "export"] as const;
export type HoldKind = (typeof HOLD_KINDS)[number];

/**
 * A "read" lease only protects its trees from gc. The subject of "write" is the prefix of the names of the packs
 * being written. The subject of "writer" is a workspace id, and that of "run" is a run id.
 */
type LeaseKind = HoldKind | "read" | "write" | "writer" | "run";

interface LeaseInfo {
  file: string;
  kind: LeaseKind;
  subject: string;
  pid: number;
  /** The top pages of trees that gc must keep. */
  trees: Hash[];
}

export interface Lease extends FileLock {
  file: string;
}

/** Well under any filesystem's limit on hard links to one file. */
const MAX_LINKS = 1000;

function leaseName(kind: LeaseKind, subject: string, roots: Roots | undefined): string {
  const trees = roots ? [roots.files.hash, roots.state.hash].filter(Boolean).map(toHex) : [];
  return [kind, subject, process.pid, randomBytes(6).toString("hex"), ...trees].join(".");
}

/** The leases that are held now, by any process. */
export function liveLeases(layout: Layout, wanted: (kind: LeaseKind, subject: string) => boolean): LeaseInfo[] {
  const leases: LeaseInfo[] = [];
  for (const file of readdirSync(layout.leases)) {
    const [kind, subject = "", pid, random, ...trees] = file.split(".") as [LeaseKind, ...string[]];
    if (random === undefined || !wanted(kind, subject) || !isLocked(join(layout.leases, file))) continue;
    leases.push({ file, kind, subject, pid: Number(pid), trees: trees.map((hex) => fromHex(hex) as Hash) });
  }
  return leases;
}

/** Whether any process has the lock that `Leases.tryLock` gives for this name. */
export function isLockTaken(layout: Layout, name: string): boolean {
  return isLocked(join(layout.leases, `lock.${name}`));
}

/** The leases and locks of one open store. */
export class Leases {
  readonly #layout: Layout;
  readonly #readOnly: boolean;
  readonly #held = new Map<string, FileLock>();

  constructor(layout: Layout, readOnly: boolean) {
    this.#layout = layout;
    this.#readOnly = readOnly;
  }

  /** In a read-only store, the lease is a no-op. */
  take(kind: LeaseKind, subject: string, roots?: Roots): Lease {
    if (this.#readOnly) return { file: "", release() {} };
    for (;;) {
      const file = leaseName(kind, subject, roots);
      // Locking fails only if another process probes the file between its creation and its locking.
      const lock = this.#lock(file);
      if (lock) return { file, release: lock.release };
    }
  }

  /** Takes many leases with few descriptors, since hard links to a locked file share its lock. */
  async takeMany(
    kind: LeaseKind,
    subjects: readonly [subject: string, roots: Roots][],
    timeSlice: TimeSlice,
  ): Promise<{ release(): Promise<void> }> {
    const locks: FileLock[] = [];
    const links: string[] = [];
    const release = async (): Promise<void> => {
      await timeSlice.eachSlow(links.splice(0), (link) => rmSync(link, { force: true }));
      for (const lock of locks) lock.release();
    };
    try {
      let locked = "";
      await timeSlice.eachSlow((this.#readOnly ? [] : subjects).entries(), ([index, [subject, roots]]) => {
        if (index % MAX_LINKS === 0) {
          const lease = this.take(kind, subject, roots);
          locks.push(lease);
          locked = join(this.#layout.leases, lease.file);
          return;
        }
        links.push(join(this.#layout.leases, leaseName(kind, subject, roots)));
        linkSync(locked, links.at(-1) as string);
      });
      return { release };
    } catch (error) {
      await release();
      throw error;
    }
  }

  /** Takes an exclusive lock by name. Returns undefined if the lock is taken. */
  tryLock(name: string): FileLock | undefined {
    return this.#lock(`lock.${name}`);
  }

  #lock(file: string): FileLock | undefined {
    const lock = tryLock(join(this.#layout.leases, file));
    if (!lock) return undefined;
    this.#held.set(file, lock);
    return {
      release: () => {
        if (this.#held.get(file) === lock) this.#held.delete(file);
        lock.release();
      },
    };
  }

  /** Deletes the files that dead processes left, and returns their number. */
  removeDead(dryRun: boolean): number {
    const dead = readdirSync(this.#layout.leases).filter((file) => !isLocked(join(this.#layout.leases, file)));
    if (!dryRun) for (const file of dead) this.#lock(file)?.release();
    return dead.length;
  }

  /** Releases this store's leases of one kind and subject. Without arguments, releases all its leases and locks. */
  release(...kindAndSubject: [LeaseKind, string] | []): void {
    const prefix = kindAndSubject.join(".");
    for (const [file, lock] of this.#held) {
      if (!file.startsWith(prefix)) continue;
      this.#held.delete(file);
      lock.release();
    }
  }
}
