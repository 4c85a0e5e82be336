/**
 * Keeps a copy of a store from using the original's workspace directories outside the store. In the copy, such a
 * workspace gets a path inside the store, and behaves like any workspace whose directory is missing.
 *
 * If the original cannot be found, several copies may each appear to be the moved store. The first one opened
 * claims each directory by setting an xattr on it, which the others respect.
 */

import { join } from "node:path";
import { corrupt } from "../errors.js";
import type { ByteString } from "../layers/encoding/bytes.js";
import { fromText, toText } from "../layers/encoding/paths.js";
import { using } from "../platform/files.js";
import { newId } from "../platform/ids.js";
import { openDirectory } from "../platform/native-files.js";
import { poll } from "../platform/waiting.js";
import { isBusy } from "./catalog/connection.js";
import { isUnreadable } from "./catalog/schema.js";
import type { Journal, WorkspaceRow } from "./catalog/workspaces.js";
import type { Context } from "./context.js";
import { storeBusy, workspaceDirectoryOf } from "./layout.js";
import {
  addressOf,
  changeLocation,
  isCopy,
  type Location,
  looksCopiedBeside,
  readLocation,
  type StoreAddress,
  sameAddress,
} from "./location.js";
import { withReserve } from "./reserve.js";
import type { StorageOptions } from "./storage.js";

const CLAIM = "user.varve.store" as ByteString;

function parseClaim(text: ByteString | undefined): (StoreAddress & { workspace: string }) | undefined {
  try {
    return text && JSON.parse(toText(text));
  } catch {
    return undefined;
  }
}

/** Claims a workspace's directory, or returns the path of the store that has already claimed it. */
function claim(row: WorkspaceRow, here: StoreAddress, former: readonly StoreAddress[]): string | undefined {
  try {
    return using(openDirectory(row.path), (directory) => {
      const first = parseClaim(new Map(directory.xattrs()).get(CLAIM));
      const isOthers =
        first?.workspace === row.id && first.path !== here.path && !former.some((own) => sameAddress(own, first));
      if (isOthers) return String(first.path);
      directory.setXattr(CLAIM, fromText(JSON.stringify({ workspace: row.id, ...here })));
      return undefined;
    });
  } catch {
    // The directory is missing, or the xattr cannot be set. A moved store must still work.
    return undefined;
  }
}

function externalWorkspaces({ catalog }: Context): WorkspaceRow[] {
  return catalog.workspaces.all().filter(({ managed }) => !managed);
}

function relocated(context: Context, here: StoreAddress, old: Location | undefined): Location {
  const original = old && isCopy(here.path, old) ? old.path : undefined;
  const history = old && !original ? [...old.former, { path: old.path, inode: old.inode }] : [];
  const former = history.filter((address) => !sameAddress(address, here));
  const foreign = [...(old?.foreign ?? [])];
  for (const row of externalWorkspaces(context)) {
    if (foreign.some(({ path }) => path === row.path)) continue;
    const store =
      !old && looksCopiedBeside(context.layout, row.path) ? null : (original ?? claim(row, here, former));
    if (store !== undefined) foreign.push({ workspace: row.id, path: row.path, store });
  }
  return { id: old?.id ?? newId(), ...here, former, foreign };
}

/**
 * Drops a journal's paths in or beside the workspace's directory, which the original store must recover or delete.
 */
function withoutPaths(journal: Journal | null): Journal | null {
  if (journal?.kind === "destroy") return { ...journal, trash: null, copy: null };
  return journal && "staging" in journal ? { ...journal, staging: null } : journal;
}

function moveInside({ catalog: { workspaces }, layout }: Context, row: WorkspaceRow): void {
  const path = join(workspaceDirectoryOf(layout, row.id), "files");
  workspaces.save({ ...row, path, managed: true, journal: withoutPaths(row.journal), checkoutBoot: null });
  for (const { id } of workspaces.runs(row.key)) workspaces.deleteRun(id);
}

async function release(context: Context, options: StorageOptions): Promise<void> {
  const { layout, catalog } = context;
  const here = addressOf(layout.root);
  const isCurrent = (location: Location | undefined): boolean =>
    location !== undefined && sameAddress(location, here);
  if (!isCurrent(readLocation(layout.root)))
    await changeLocation(layout, options, (old) => (isCurrent(old) ? undefined : relocated(context, here, old)));

  const toMove = (): WorkspaceRow[] => {
    const foreign = new Set(readLocation(layout.root)?.foreign.map(({ path }) => path));
    return foreign.size === 0 ? [] : externalWorkspaces(context).filter(({ path }) => foreign.has(path));
  };
  if (toMove().length === 0) return;
  const attempt = (): true | undefined => {
    try {
      catalog.sql.write(() => {
        for (const row of toMove()) moveInside(context, row);
      });
      return true;
    } catch (error) {
      if (isBusy(error)) return undefined;
      throw error;
    }
  };
  await options.disk.commit("releaseForeignDirectories", async () => {
    if (!(await poll(() => withReserve(context, attempt), options.lockTimeoutMs)))
      throw storeBusy("writing the catalog");
  });
}

/**
 * Runs for every new writable connection, since an older or rebuilt catalog may refer to those directories again.
 */
export async function releaseForeignDirectories(context: Context, options: StorageOptions): Promise<void> {
  try {
    await release(context, options);
  } catch (error) {
    // Reporting this as damage lets the store open for a repair.
    if (!isUnreadable(error) && !(error instanceof SyntaxError)) throw error;
    throw corrupt(`the catalog cannot be read (${(error as Error).message})`, {}, error);
  }
}
