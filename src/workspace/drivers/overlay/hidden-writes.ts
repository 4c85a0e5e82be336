/** Between an unmount and the next mount, a process may write at a workspace's path. The mount would hide that. */
import { join } from "node:path";
import { clearStaging, createStaging } from "../../../files/checkout/staging.js";
import { copyDirectory } from "../../../files/copy.js";
import { Cursor, handleOf, stagingNameOf } from "../../../files/directory.js";
import { erasePaths } from "../../../files/erase.js";
import { NO_RULES } from "../../../files/ignore/rules.js";
import { inUsePolicy } from "../../../files/in-use/recopy.js";
import { isBefore, type Timestamp } from "../../../files/timestamp.js";
import type { Name } from "../../../layers/encoding/paths.js";
import { EMPTY_TREE } from "../../../layers/entry.js";
import { isContent } from "../../../platform/disk.js";
import { type Stat, using } from "../../../platform/files.js";
import { newId } from "../../../platform/ids.js";
import type { WorkspaceRow } from "../../../store/catalog/workspaces.js";
import type { Storage } from "../../../store/storage.js";

/** Moves entries written under the mount point since `since` into the workspace. A colliding name gets a suffix. */
export async function moveHiddenWrites(
  storage: Storage,
  row: WorkspaceRow,
  covered: number,
  since: Timestamp,
): Promise<void> {
  const directory = handleOf(`/proc/${process.pid}/fd/${covered}/.`);
  const names = using(new Cursor(directory), ({ root }) =>
    root.list().names.filter((name) => isContent(name) && !isBefore(root.statOf(name) as Stat, since)),
  );
  if (names.length === 0) return;
  const stagingName = stagingNameOf(row);
  const staging = createStaging(join(row.path, stagingName));
  try {
    const source = {
      directory,
      key: { workspace: row.key, area: "files" } as const,
      rules: NO_RULES,
      stagingName,
      subset: new Map(names.map((name) => [name, undefined])),
    };
    await copyDirectory(storage, source, EMPTY_TREE, staging, inUsePolicy({}));
    using(new Cursor(staging), (from) =>
      using(new Cursor(handleOf(row.path)), ({ root }) => {
        for (const name of names)
          from.root.move(
            name,
            root,
            root.statOf(name) ? (`${name}.during-revert-${newId().slice(0, 8)}` as Name) : name,
          );
      }),
    );
    await erasePaths(storage, directory, names);
  } finally {
    await clearStaging(storage, staging.path);
  }
}
