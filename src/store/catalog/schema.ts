import { closeSync, openSync } from "node:fs";
import type { Database } from "better-sqlite3";
import { corrupt, errnoOf, newerFormat } from "../../errors.js";
import { closingOnError } from "../../platform/files.js";
import { makePrivate } from "../../platform/modes.js";
import { Connection } from "./connection.js";

/**
 * Step `n` takes a catalog from schema version `n` to `n + 1`. Never edit a released step: add another. That
 * includes the SQL comments, which SQLite stores and `hasWholeSchema` compares.
 */
export const MIGRATIONS: readonly string[] = [
  `
  CREATE TABLE packs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    -- Set while gc means to delete the pack. It is still read, but nothing new comes to depend on it.
    condemned INTEGER NOT NULL DEFAULT 0
  ) STRICT;
  CREATE TABLE frames (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    pack INTEGER NOT NULL REFERENCES packs ON DELETE CASCADE,
    offset INTEGER NOT NULL,
    length INTEGER NOT NULL,
    raw_length INTEGER NOT NULL,
    objects INTEGER NOT NULL,
    seal BLOB NOT NULL
  ) STRICT;
  CREATE INDEX frames_by_pack ON frames (pack);
  -- No foreign key: it would need a second index of the largest table.
  CREATE TABLE objects (
    hash BLOB PRIMARY KEY,
    frame INTEGER NOT NULL,
    slot INTEGER NOT NULL,
    size INTEGER NOT NULL
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE totals (pack_bytes INTEGER NOT NULL, has_losses INTEGER NOT NULL) STRICT;
  INSERT INTO totals VALUES (0, 0);
  CREATE TRIGGER pack_added AFTER INSERT ON packs BEGIN UPDATE totals SET pack_bytes = pack_bytes + new.size; END;
  CREATE TRIGGER pack_deleted AFTER DELETE ON packs BEGIN UPDATE totals SET pack_bytes = pack_bytes - old.size; END;

  CREATE TABLE snapshots (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    parent TEXT REFERENCES snapshots (id),
    -- The id of the snapshot that began its tree. It outlives that snapshot, and scopes names.
    family TEXT NOT NULL,
    workspace TEXT,
    name TEXT,
    created_at INTEGER NOT NULL,
    body TEXT NOT NULL
  ) STRICT;
  CREATE INDEX snapshots_by_parent ON snapshots (parent);
  CREATE INDEX snapshots_by_name ON snapshots (name, workspace) WHERE name IS NOT NULL;
  CREATE INDEX snapshots_by_workspace ON snapshots (workspace, family);

  CREATE TABLE templates (
    name TEXT PRIMARY KEY,
    snapshot TEXT NOT NULL REFERENCES snapshots (id)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE workspaces (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL UNIQUE,
    active TEXT REFERENCES snapshots (id),
    fallback TEXT REFERENCES snapshots (id),
    origin TEXT REFERENCES snapshots (id),
    journal TEXT,
    body TEXT NOT NULL
  ) STRICT;
  CREATE INDEX workspaces_by_active ON workspaces (active);
  CREATE INDEX workspaces_by_fallback ON workspaces (fallback);
  CREATE INDEX workspaces_by_origin ON workspaces (origin);
  CREATE INDEX workspaces_with_journal ON workspaces (key) WHERE journal IS NOT NULL;

  CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    workspace INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    body TEXT NOT NULL
  ) STRICT, WITHOUT ROWID;
  CREATE INDEX runs_by_workspace ON runs (workspace);

  CREATE TABLE undo_points (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    workspace INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    active TEXT REFERENCES snapshots (id),
    body TEXT NOT NULL
  ) STRICT;
  CREATE INDEX undo_points_by_workspace ON undo_points (workspace);
  CREATE INDEX undo_points_by_active ON undo_points (active);

  CREATE TABLE stat_cache (
    workspace INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    area TEXT NOT NULL,
    path TEXT NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (workspace, area, path)
  ) STRICT;

  CREATE TABLE shortfalls (
    workspace INTEGER NOT NULL REFERENCES workspaces ON DELETE CASCADE,
    area TEXT NOT NULL,
    directory TEXT NOT NULL,
    name TEXT NOT NULL,
    wanted BLOB NOT NULL,
    got BLOB,
    withheld INTEGER NOT NULL,
    PRIMARY KEY (workspace, area, directory, name)
  ) STRICT, WITHOUT ROWID;
  `,
  // The rows of format 2 have more fields, which a reader of format 1 would report as damage.
  `
  DROP TABLE stat_cache;
  -- The workspaces' indexes count only while they have this in their headers.
  ALTER TABLE totals ADD COLUMN index_epoch TEXT NOT NULL DEFAULT '';
  UPDATE totals SET index_epoch = hex(randomblob(8));
  CREATE TABLE shared_fields (hash TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
  `,
];

/** "varv", which tells a catalog from any other SQLite file. */
const APPLICATION_ID = 0x76617276;

/** Refuses any other database. An empty one is the worst case, since gc would treat every pack as garbage. */
export function checkIsCatalog(db: Database): void {
  if (db.pragma("application_id", { simple: true }) !== APPLICATION_ID || schemaVersionOf(db) < 1)
    throw corrupt("the catalog's header is not that of a catalog");
}

/** Whether the error means that the file is damaged. A garbled schema or version gives a plain SQLITE_ERROR. */
export function isUnreadable(error: unknown): boolean {
  return /^SQLITE_(CORRUPT|NOTADB|ERROR)/.test(errnoOf(error) ?? "");
}

export function schemaVersionOf(db: Database): number {
  return db.pragma("user_version", { simple: true }) as number;
}

/** Whether the catalog needs `migrate`. A newer one is refused. */
export function isOutdated(db: Database, migrations = MIGRATIONS): boolean {
  const version = schemaVersionOf(db);
  if (version > migrations.length) throw newerFormat("The store's catalog", version, migrations.length);
  return version < migrations.length;
}

/** Applies the missing steps in one transaction, so that a crash or a failing step leaves the catalog as it was. */
export function migrate(db: Database, migrations = MIGRATIONS): void {
  db.transaction(() => {
    // Another process may have migrated the catalog already.
    if (!isOutdated(db, migrations)) return;
    for (const step of migrations.slice(schemaVersionOf(db))) db.exec(step);
    db.pragma(`application_id = ${APPLICATION_ID}`);
    db.pragma(`user_version = ${migrations.length}`);
  }).immediate();
}

/** Creates a catalog in a file that is empty or missing, and returns its connection. */
export function createCatalog(file: string, migrations = MIGRATIONS): Connection {
  const descriptor = openSync(file, "a", 0o600);
  makePrivate(descriptor);
  closeSync(descriptor);
  return closingOnError(new Connection(file), (sql) => {
    sql.db.pragma("journal_mode = WAL");
    migrate(sql.db, migrations);
    return sql;
  });
}

/** Whether every table, index and trigger is defined as the migrations define it. */
export function hasWholeSchema(db: Database): boolean {
  const definitions = (of: Database): unknown[] => of.prepare("SELECT sql FROM sqlite_schema").pluck().all();
  const model = new Connection(":memory:");
  try {
    migrate(model.db);
    const present = new Set(definitions(db));
    return definitions(model.db).every((definition) => present.has(definition));
  } finally {
    model.close();
  }
}
