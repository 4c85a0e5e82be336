/** Keeps a full copy-on-write filesystem from killing the process with SIGBUS. See native/binding/sqlite.cc. */
import { statfsSync } from "node:fs";
import type Sqlite from "better-sqlite3";
import { ownAddonPath } from "../../platform/addons.js";

/** The magic numbers of btrfs, ZFS and bcachefs. */
const COPY_ON_WRITE = new Set([0x9123683e, 0x2fc12fc1, 0xca451a4e]);

/** The published types lack the second parameter. */
type LoadExtension = (path: string, entryPoint: string) => unknown;

/** Call it before the connection's first read. */
export function guardAgainstFullDisk(db: Sqlite.Database): void {
  if (db.memory) return;
  (db.loadExtension as LoadExtension)(ownAddonPath(), "varveGuardCatalog");
  // Rolling back pages that were spilled to the log writes to the mapped index, and SQLite does not let that fail.
  if (COPY_ON_WRITE.has(statfsSync(db.name).type)) db.exec("PRAGMA cache_spill = OFF");
}
