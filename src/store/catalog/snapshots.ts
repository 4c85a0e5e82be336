import type { Json, Pairs } from "../../api/common.js";
import type { SkippedPath } from "../../api/files.js";
import type { Repository, Snapshot, Template } from "../../api/snapshots.js";
import { corrupt, damageIn } from "../../errors.js";
import type { Connection, Parameter } from "./connection.js";
import { encodeField, type SharedFields, withoutShared, withShared } from "./shared-fields.js";
import type { VersionVector } from "./version-vector.js";

/** The exclude rules of a capture, and the paths that it had to skip. */
export interface Coverage {
  /** `exclude` comes from the workspace's settings, and `ignored` from its ignore file. */
  exclude: string[];
  ignored: string[];
  maxFileSize: number | null;
  skipped: SkippedPath[];
}

/** The files that contain the absolute path of their original directory, grouped by that path. */
export type References = { root: string; paths: string[] }[];

export interface DirectoryAccess {
  mode: number;
  uid: number;
  gid: number;
}

/** Captured content: all that a checkout needs to know of a snapshot, an undo point or a pause. */
export interface Saved extends Coverage {
  /** As `formatRoots` writes them. */
  roots: string;
  compat: Pairs;
  trusted: boolean;
  /** Absent if there are none. A `.git` that could not be read is here too, with neither commit nor branch. */
  repositories?: Repository[];
  /** Absent if there are none. */
  references?: References;
  /** The mode and owner of the workspace's root. Absent in format 1, and if imported from an archive. */
  directory?: DirectoryAccess;
}

/** A snapshot as it is kept in the catalog and, as it was when taken, in a pack. */
export interface SnapshotRecord extends Saved {
  id: string;
  parent: string | null;
  digest: string;
  name: string | null;
  description: string | null;
  labels: Pairs;
  createdAt: number;
  workspace: string | null;
  config: Json;
  /** `outdated` is set when a removal changes the parent, until the stats are recomputed. */
  stats: Snapshot["stats"] & { outdated?: true };
  unstable: Snapshot["unstable"];
  /** For an imported snapshot: the ancestors between it and its parent that the store lacked, nearest first. */
  absentAncestors?: string[];
  /** Absent in format 1, and if imported from an archive. */
  vector?: VersionVector;
}

/** Where a snapshot's record is in the packs. */
export interface RecordHashes {
  /** The hash of the record, in hex. */
  record: string;
  shared?: SharedFields;
}

export interface SnapshotRow extends SnapshotRecord, RecordHashes {
  /** Increases in the order in which snapshots were added to the store. */
  seq: number;
  /** The id of the root of its tree in the snapshot graph. It outlives that snapshot, and scopes names. */
  family: string;
}

/** The hashes, in hex, of all objects that make up the record. */
export function recordObjects({ record, shared = {} }: RecordHashes): string[] {
  return [record, ...Object.values(shared)];
}

export function recordOf({ seq, family, record, shared, ...snapshot }: SnapshotRow): SnapshotRecord {
  return snapshot;
}

type Columns = Pick<SnapshotRow, "seq" | "id" | "parent" | "family" | "workspace" | "name" | "createdAt">;

const SELECT = "SELECT seq, id, parent, family, workspace, name, created_at AS createdAt, body FROM snapshots";

function parseBody(sql: Connection, body: string, id: string): Omit<SnapshotRow, keyof Columns> {
  const read = (hash: string): string => sql.value("SELECT body FROM shared_fields WHERE hash = ?", hash) ?? "";
  try {
    return withShared(JSON.parse(body), read);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    throw corrupt(`the catalog's row of the snapshot ${id} is malformed`, { snapshot: id }, error);
  }
}

export class SnapshotTable {
  readonly #sql: Connection;

  constructor(sql: Connection) {
    this.#sql = sql;
  }

  #where(condition: string, ...parameters: Parameter[]): SnapshotRow[] {
    const select = () => this.#sql.rows<Columns & { body: string }>(`${SELECT} WHERE ${condition}`, ...parameters);
    const parse = (rows: ReturnType<typeof select>): SnapshotRow[] =>
      rows.map(({ body, ...columns }) => Object.assign(parseBody(this.#sql, body, columns.id), columns));
    try {
      return parse(select());
    } catch (error) {
      // Between the two queries, another process may have removed a snapshot and collected its shared fields.
      if (damageIn(error) === undefined) throw error;
      return this.#sql.read(() => parse(select()));
    }
  }

  get(id: string): SnapshotRow | undefined {
    return this.#where("id = ?", id)[0];
  }

  has(id: string): boolean {
    return this.#sql.value("SELECT 1 FROM snapshots WHERE id = ?", id) !== undefined;
  }

  withIdPrefix(prefix: string, limit: number): SnapshotRow[] {
    return this.#where("id >= ? AND id < ? LIMIT ?", prefix, `${prefix}g`, limit);
  }

  named(name: string, limit: number): SnapshotRow[] {
    return this.#where("name = ? LIMIT ?", name, limit);
  }

  namedIn(workspace: string, name: string, limit: number): SnapshotRow[] {
    return this.#where("name = ? AND workspace = ? LIMIT ?", name, workspace, limit);
  }

  /** The snapshots with this name in `family`, or in any family in which the workspace has taken a snapshot. */
  namedNear(workspace: string, family: string | null, name: string, limit: number): SnapshotRow[] {
    const related =
      "EXISTS (SELECT 1 FROM snapshots own WHERE own.workspace = ? AND own.family = snapshots.family)";
    return this.#where(`name = ? AND (family = ? OR ${related}) LIMIT ?`, name, family, workspace, limit);
  }

  /** The next rows in order of `seq`. */
  after(seq: number, limit: number): SnapshotRow[] {
    return this.#where("seq > ? ORDER BY seq LIMIT ?", seq, limit);
  }

  idsTakenBy(workspace: string): string[] {
    return this.#sql.values("SELECT id FROM snapshots WHERE workspace = ? ORDER BY seq", workspace);
  }

  newestTakenBy(workspace: string): SnapshotRow | undefined {
    return this.#where("seq = (SELECT max(seq) FROM snapshots WHERE workspace = ?)", workspace)[0];
  }

  /** The ids of the workspaces that snapshots name, but that the store does not have. */
  absentWorkspaces(): string[] {
    return this.#sql.values(
      "SELECT workspace FROM snapshots WHERE workspace NOTNULL EXCEPT SELECT id FROM workspaces",
    );
  }

  /** The ids of the other workspaces that took a child of one of this workspace's snapshots. */
  workspacesBranchingFrom(workspace: string): string[] {
    const sql = `
      SELECT DISTINCT child.workspace FROM snapshots own JOIN snapshots child ON child.parent = own.id
      WHERE own.workspace = ? AND child.workspace != own.workspace`;
    return this.#sql.values(sql, workspace);
  }

  childrenOf(id: string): string[] {
    return this.#sql.values("SELECT id FROM snapshots WHERE parent = ? ORDER BY seq", id);
  }

  /** The snapshot and its descendants, each before its children. */
  subtreeOf(id: string): string[] {
    const sql = `
      WITH RECURSIVE subtree (id) AS (VALUES (?) UNION ALL SELECT snapshots.id FROM snapshots JOIN subtree ON parent = subtree.id)
      SELECT id FROM subtree`;
    return this.#sql.values(sql, id);
  }

  parentOf(id: string): string | null {
    return this.#sql.value<string | null>("SELECT parent FROM snapshots WHERE id = ?", id) ?? null;
  }

  /** The ids of all known ancestors, nearest first, whether or not the store has them. */
  *lineageOf(id: string): Generator<string> {
    const sql = "SELECT parent, json_extract(body, '$.absentAncestors') FROM snapshots WHERE id = ?";
    for (let at: string | null = id; at !== null; ) {
      const links: [string | null, string | null] = this.#sql.tuple(sql, at) ?? [null, null];
      yield* JSON.parse(links[1] ?? "[]") as string[];
      at = links[0];
      if (at !== null) yield at;
    }
  }

  /** The snapshots that list any of these ids among their absent ancestors. */
  lacking(ids: readonly string[]): SnapshotRow[] {
    // The search for the field's name spares most rows from being parsed.
    const condition = `
      instr(body, '"absentAncestors":["') AND json_valid(body) AND EXISTS (
        SELECT 1 FROM json_each(body, '$.absentAncestors') WHERE value IN (SELECT value FROM json_each(?)))
      ORDER BY seq`;
    return this.#where(condition, JSON.stringify(ids));
  }

  mergeFamily(from: string, into: string): void {
    this.#sql.run("UPDATE snapshots SET family = ? WHERE family = ?", into, from);
  }

  /** Whether `id` is `tip` or one of its ancestors. */
  isOnChain(id: string, tip: string): boolean {
    const sql = `
      WITH RECURSIVE chain (id) AS (VALUES (?) UNION ALL SELECT parent FROM snapshots JOIN chain USING (id))
      SELECT 1 FROM chain WHERE id = ? LIMIT 1`;
    return this.#sql.value(sql, tip, id) !== undefined;
  }

  /** Adds a snapshot, by default to its parent's family. */
  insert(snapshot: SnapshotRecord & RecordHashes, family: string | null = null): void {
    for (const [field, hash] of Object.entries(snapshot.shared ?? {}))
      this.#sql.run("INSERT OR IGNORE INTO shared_fields VALUES (?, ?)", hash, encodeField(snapshot, field));
    const { id, parent, workspace, name, createdAt, ...body } = withoutShared(snapshot);
    const sql = `
      INSERT INTO snapshots (id, parent, family, workspace, name, created_at, body)
      VALUES (?, ?, coalesce(?, (SELECT family FROM snapshots WHERE id = ?), ?), ?, ?, ?, ?)`;
    this.#sql.run(sql, id, parent, family, parent, id, workspace, name, createdAt, JSON.stringify(body));
  }

  update(row: SnapshotRow): void {
    const { seq, id, parent, family, workspace, name, createdAt, ...body } = withoutShared(row);
    this.#sql.run(
      "UPDATE snapshots SET parent = ?, workspace = ?, name = ?, body = ? WHERE seq = ?",
      parent,
      workspace,
      name,
      JSON.stringify(body),
      seq,
    );
  }

  delete(id: string): void {
    this.#sql.run("DELETE FROM snapshots WHERE id = ?", id);
  }

  sharedHashes(): string[] {
    return this.#sql.values("SELECT hash FROM shared_fields");
  }

  deleteUnusedShared(): void {
    this.#sql.run(`
      DELETE FROM shared_fields WHERE hash NOT IN (
        SELECT value FROM snapshots, json_each(snapshots.body, '$.shared') WHERE instr(snapshots.body, '"shared":{'))`);
  }

  template(name: string): string | undefined {
    return this.#sql.value("SELECT snapshot FROM templates WHERE name = ?", name);
  }

  templates(): Template[] {
    return this.#sql.rows("SELECT name, snapshot FROM templates ORDER BY name");
  }

  setTemplate({ name, snapshot }: Template): void {
    this.#sql.run("INSERT OR REPLACE INTO templates VALUES (?, ?)", name, snapshot);
  }

  deleteTemplate(name: string): void {
    this.#sql.run("DELETE FROM templates WHERE name = ?", name);
  }
}
