import { dirname, resolve } from "node:path";
import type { RetentionPolicy } from "../../api/store.js";
import type { Recovery, WorkspaceInfo } from "../../api/workspaces.js";
import type { Path } from "../../layers/encoding/paths.js";
import type { Connection, Parameter } from "./connection.js";
import type { DirectoryAccess, Saved, SnapshotRecord } from "./snapshots.js";
import type { VersionVector } from "./version-vector.js";

export type Settings = Pick<
  WorkspaceInfo,
  | "exclude"
  | "ignoreFile"
  | "maxFileSize"
  | "labels"
  | "config"
  | "compat"
  | "requireStopped"
  | "autoDelete"
  | "undoLimit"
  | "undoMaxAge"
> & { retention?: RetentionPolicy };

/** The content that a revert restores. */
export interface RestoreTarget {
  saved: Saved;
  /** The snapshot that becomes active, unless there are `paths`. */
  active: string | null;
  paths: string[] | null;
  state: boolean;
  touch: boolean;
  /** The workspace's new version vector. Absent if it does not change. */
  vector?: VersionVector;
}

export interface RestoreJournal {
  kind: "revert";
  to: RestoreTarget;
  /**
   * The undo point with the files as the revert found them. If null, the active snapshot has those files, unless
   * `discardsBefore` is set.
   */
  undoPoint: string | null;
  /** The time at which the revert began. Set only if it discards unsaved changes without an undo point. */
  discardsBefore?: number;
  /** The original modes of read-only directories, which the revert makes writable for a time. */
  modes: [path: string, mode: number][];
  /** The rules of the ignore file when the revert began. */
  ignored: string[];
  /** For an undo, the id of the undo point that is being restored. */
  undoing: string | null;
  /** The workspace's protected paths after the revert. */
  spared?: string[];
}

/**
 * An operation that has begun to change the workspace's directories. After a crash, the next call recovers from it.
 * The kind "land" is the last step of a create, which installs the staged files at the workspace's path.
 */
export type Journal =
  | { kind: "create"; staging: string | null }
  | { kind: "land"; staging: string | null; adopts?: boolean; directory?: DirectoryAccess }
  | RestoreJournal
  | { kind: "destroy"; trash: string | null; copy: string | null };

/** What an overlay workspace is mounted on. */
export interface Mounting {
  /** The name of the generation, which has the upper directory. */
  generation: string;
  /** The key of the topmost cached layer. */
  layer: string;
  /**
   * Encoded roots whose files tree is what the layers show. The upper directory holds the changes from that tree.
   */
  roots: string;
  trusted: boolean;
  /** The xattr namespace that overlayfs uses. A user namespace cannot set `trusted.` xattrs. */
  marks: "trusted.overlay." | "user.overlay.";
  /** Paths to carry over from another generation before this one is mounted. */
  carry: { from: string; paths: Path[] } | null;
}

interface Pause extends Saved {
  unstable: SnapshotRecord["unstable"];
  boot: string;
}

/** The files with which a fork of unsaved work began, used as the merge base of applies. `id` is the fork's id. */
export interface ForkPoint extends Saved {
  id: string;
  createdAt: number;
  vector: VersionVector;
  /** The snapshot that was active then. It may have been removed. */
  origin: string | null;
}

export interface WorkspaceRow {
  /** A short key that other tables use instead of the id, since they have many rows for each workspace. */
  key: number;
  id: string;
  name: string;
  path: string;
  active: string | null;
  default: string | null;
  origin: string | null;
  journal: Journal | null;
  /** The family of the origin, which is kept after the origin has been removed. */
  originFamily: string | null;
  /** Whether its files began as a snapshot's or another workspace's. */
  forked?: boolean;
  /** Whether its root takes the mode and owner from snapshots that other workspaces took. */
  inheritsAccess?: boolean;
  /** Set by `relocate: false`. */
  keepsBytes?: boolean;
  driver: WorkspaceInfo["driver"];
  /** Only if the driver is "overlay". */
  mounting?: Mounting;
  /** Whether the store chose the directory. */
  managed: boolean;
  createdAt: number;
  settings: Settings;
  pause: Pause | null;
  /** The boot in which a checkout wrote files that may not have reached the disk yet. */
  checkoutBoot: string | null;
  recovery: Recovery | null;
  /**
   * The protected paths: those that a revert left alone because they were excluded. Later reverts also leave them
   * alone, whatever the rules, until a snapshot is taken.
   */
  spared?: string[];
  /** The version vector of its files. Absent in format 1. */
  vector?: VersionVector;
  /** The id of the last snapshot that it took, which may have been removed. */
  lastTaken?: string;
  /** The id of the last fork of its unsaved work. */
  lastForked?: string;
  forkPoint?: ForkPoint;
}

export interface RunRow {
  id: string;
  pid: number;
  startedAt: number;
  /** The `processIdentity` of the process that the run is tied to. Null if the run is tied to a lease instead. */
  identity: string | null;
  stopped: boolean;
}

export interface UndoRow {
  id: string;
  active: string | null;
  saved: Saved;
  createdAt: number;
  unsaved: boolean;
  restored: boolean;
  /** What the revert was limited to, or what the apply changed. */
  paths: string[] | null;
  state: boolean;
  /** Whether a snapshot has been taken since. */
  superseded: boolean;
  /**
   * Set if the point holds what was written between a crash and recovery. The user did not choose to discard that,
   * so `undoLimit` does not apply.
   */
  rescued: boolean;
  /** Whether the revert changed the ignore file. */
  changedIgnoreFile?: true;
  /** The workspace's version vector before the revert. Absent in format 1. */
  vector?: VersionVector;
  /** With `paths`: what the vector became, if it changed. */
  vectorAfter?: VersionVector;
  /**
   * Set if an apply made the point: the id of the applied snapshot, and a fingerprint of the paths after the apply.
   */
  applied?: { snapshot: string; fingerprint: string };
}

type Stored = Omit<WorkspaceRow, "journal"> & { journal: string | null; body: string };

/** Whether the workspace exists for callers: not while it is being made or destroyed. */
export function isVisible({ journal }: WorkspaceRow): boolean {
  return journal?.kind !== "create" && journal?.kind !== "destroy";
}

function withStaging(journal: Journal | null, convert: (path: string) => string): Journal | null {
  const has = journal && "staging" in journal && journal.staging !== null;
  return has ? { ...journal, staging: convert(journal.staging as string) } : journal;
}

export class WorkspaceTable {
  readonly #sql: Connection;
  readonly #root: string;

  constructor(sql: Connection, root: string) {
    this.#sql = sql;
    this.#root = root;
  }

  /**
   * Paths inside the store are saved as relative paths, so that a copy of the store does not use the original's
   * files.
   */
  readonly #toStored = (path: string): string =>
    path.startsWith(`${this.#root}/`) ? path.slice(this.#root.length + 1) : path;
  readonly #fromStored = (path: string): string => resolve(this.#root, path);

  #where(condition: string, ...parameters: Parameter[]): WorkspaceRow[] {
    const select = `SELECT key, id, name, path, active, fallback AS "default", origin, journal, body FROM workspaces`;
    return this.#sql
      .rows<Stored>(`${select} WHERE ${condition}`, ...parameters)
      .map(({ body, journal, ...columns }) => ({
        ...JSON.parse(body),
        ...columns,
        path: this.#fromStored(columns.path),
        journal: withStaging(JSON.parse(journal ?? "null"), this.#fromStored),
      }));
  }

  get(id: string): WorkspaceRow | undefined {
    return this.#where("id = ?", id)[0];
  }

  find(idOrName: string): WorkspaceRow | undefined {
    return this.get(idOrName) ?? this.#where("name = ?", idOrName)[0];
  }

  all(): WorkspaceRow[] {
    return this.#where("1 ORDER BY key");
  }

  /** The workspace at or above a path. */
  holding(path: string): WorkspaceRow | undefined {
    for (let at = path; ; at = dirname(at)) {
      const [row] = this.#where("path = ?", this.#toStored(at));
      if (row || at === dirname(at)) return row;
    }
  }

  /** The workspaces below a path, leaving out those whose directory the store chose. */
  below(path: string): WorkspaceRow[] {
    const prefix = path.replace(/\/$/, "");
    return this.#where("path > ? AND path < ?", `${prefix}/`, `${prefix}0`).filter(({ managed }) => !managed);
  }

  /** The workspaces that have the snapshot as their active snapshot, default or origin. */
  selecting(snapshot: string): WorkspaceRow[] {
    return this.#where("active = ? OR fallback = ? OR origin = ?", snapshot, snapshot, snapshot);
  }

  withJournal(): WorkspaceRow[] {
    return this.#where("journal IS NOT NULL");
  }

  withRuns(): WorkspaceRow[] {
    return this.#where("key IN (SELECT workspace FROM runs)");
  }

  /** Adds the row, or replaces it if it has a key. Returns the key. */
  save(row: Omit<WorkspaceRow, "key"> & { key?: number }): number {
    const { key, id, name, path, active, default: fallback, origin, journal, ...body } = row;
    const sql = `
      INSERT INTO workspaces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
      ON CONFLICT (key) DO UPDATE SET (name, path, active, fallback, origin, journal, body) =
        (excluded.name, excluded.path, excluded.active, excluded.fallback, excluded.origin, excluded.journal, excluded.body)`;
    const columns = [
      id,
      name,
      this.#toStored(path),
      active,
      fallback,
      origin,
      journal && JSON.stringify(withStaging(journal, this.#toStored)),
      JSON.stringify(body),
    ];
    const { lastInsertRowid } = this.#sql.run(sql, key ?? null, ...columns);
    return key ?? Number(lastInsertRowid);
  }

  delete(key: number): void {
    this.#sql.run("DELETE FROM workspaces WHERE key = ?", key);
  }

  /**
   * Updates references to a snapshot that is being removed: `active` moves to its parent, and `origin` is cleared.
   */
  releaseSnapshot(id: string, parent: string | null): void {
    this.#sql.run("UPDATE workspaces SET active = ? WHERE active = ?", parent, id);
    this.#sql.run("UPDATE workspaces SET origin = NULL WHERE origin = ?", id);
    this.#sql.run("UPDATE undo_points SET active = ? WHERE active = ?", parent, id);
  }

  runs(key: number): RunRow[] {
    return this.#sql
      .values<string>("SELECT body FROM runs WHERE workspace = ?", key)
      .map((body) => JSON.parse(body));
  }

  saveRun(key: number, run: RunRow): void {
    this.#sql.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", run.id, key, JSON.stringify(run));
  }

  deleteRun(id: string): void {
    this.#sql.run("DELETE FROM runs WHERE id = ?", id);
  }

  /** Newest first. */
  undoPoints(key: number): UndoRow[] {
    const sql = "SELECT id, active, body FROM undo_points WHERE workspace = ? ORDER BY seq DESC";
    return this.#sql
      .tuples<[string, string | null, string]>(sql, key)
      .map(([id, active, body]) => ({ ...JSON.parse(body), id, active }));
  }

  /** Adds an undo point, or updates all of its fields but `active`. */
  saveUndoPoint(key: number, { id, active, ...body }: UndoRow): void {
    const sql = `
      INSERT INTO undo_points (id, workspace, active, body) VALUES (?, ?, (SELECT id FROM snapshots WHERE id = ?), ?)
      ON CONFLICT (id) DO UPDATE SET body = excluded.body`;
    this.#sql.run(sql, id, key, active, JSON.stringify(body));
  }

  deleteUndoPoint(id: string): void {
    this.#sql.run("DELETE FROM undo_points WHERE id = ?", id);
  }
}
