import { Connection } from "./connection.js";
import { DirectoryTable } from "./directories.js";
import { ObjectTable } from "./objects.js";
import { SnapshotTable } from "./snapshots.js";
import { WorkspaceTable } from "./workspaces.js";

/** One thread's access to the catalog. Any thread reads; changes are made only inside a transaction. */
export class Catalog {
  readonly sql: Connection;
  readonly objects: ObjectTable;
  readonly snapshots: SnapshotTable;
  readonly workspaces: WorkspaceTable;
  readonly directories: DirectoryTable;

  constructor(file: string, root: string) {
    this.sql = new Connection(file);
    this.objects = new ObjectTable(this.sql);
    this.snapshots = new SnapshotTable(this.sql);
    this.workspaces = new WorkspaceTable(this.sql, root);
    this.directories = new DirectoryTable(this.sql);
  }

  close(): void {
    this.sql.close();
  }
}
