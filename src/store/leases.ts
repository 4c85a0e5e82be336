/**
 * Leases tell other processes what is in use. Each is an empty, locked file whose name says it all, so that taking
 * one needs no disk space, and it ends with its process however that dies.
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
import type { Layout } from "./layout.js";

/** Kinds that keep a snapshot from removal. Their subject is its id. */
export const HOLD_KINDS = ["view", "fork", "revert", "export"] as const;
export type HoldKind = (typeof HOLD_KINDS)[number];

/**
 * "read" only keeps its trees from gc. The subject of "write" starts the names of the packs being written; that of
 * "writer" is a workspace, and that of "run" a run.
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

/** Well under any filesystem's limit on the names of one file. */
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

  /** In a read-only store, a lease holds nothing. */
  take(kind: LeaseKind, subject: string, roots?: Roots): Lease {
    if (this.#readOnly) return { file: "", release() {} };
    for (;;) {
      const file = leaseName(kind, subject, roots);
      // It fails only if someone probes the file in the moment between its creation and its locking.
      const lock = this.#lock(file);
      if (lock) return { file, release: lock.release };
    }
  }

  /** Leases on many subjects for the price of one descriptor: further names of a locked file are locked too. */
  takeMany(kind: LeaseKind, subjects: readonly [subject: string, roots: Roots][]): FileLock {
    const locks: FileLock[] = [];
    const links: string[] = [];
    const release = (): void => {
      for (const link of links.splice(0)) rmSync(link, { force: true });
      for (const lock of locks) lock.release();
    };
    try {
      let locked = "";
      for (const [index, [subject, roots]] of (this.#readOnly ? [] : subjects).entries()) {
        if (index % MAX_LINKS === 0) {
          const lease = this.take(kind, subject, roots);
          locks.push(lease);
          locked = join(this.#layout.leases, lease.file);
          continue;
        }
        links.push(join(this.#layout.leases, leaseName(kind, subject, roots)));
        linkSync(locked, links.at(-1) as string);
      }
      return { release };
    } catch (error) {
      release();
      throw error;
    }
  }

  /** A lock that one holder has at a time; undefined if it is taken. */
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
  sweep(dryRun: boolean): number {
    const dead = readdirSync(this.#layout.leases).filter((file) => !isLocked(join(this.#layout.leases, file)));
    if (!dryRun) for (const file of dead) this.#lock(file)?.release();
    return dead.length;
  }

  /** Ends the leases of a kind and subject that this store holds; without arguments, all that it holds. */
  release(...kindAndSubject: [LeaseKind, string] | []): void {
    const prefix = kindAndSubject.join(".");
    for (const [file, lock] of this.#held) {
      if (!file.startsWith(prefix)) continue;
      this.#held.delete(file);
      lock.release();
    }
  }
}
