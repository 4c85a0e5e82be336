/** Hints for an argument of the wrong kind: a path or a workspace for a snapshot, or a directory for a workspace. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { quoted } from "../display/text.js";
import type { Store, VarveError, Workspace } from "../index.js";
import { withHint } from "./failure.js";
import { realPath } from "./paths.js";

export const REVERT_PATH_HINT = '"varve revert @ -- PATH" drops the unsaved changes to a path.';
const AFTER_SEPARATOR = 'Put paths after "--".';
const SNAPSHOT_FIRST = "The snapshot comes first, then the path. @ is the active snapshot.";

/** By command, for those that take both snapshots and paths. */
const PATH_HINTS: Record<string, string> = {
  apply: SNAPSHOT_FIRST,
  cat: SNAPSHOT_FIRST,
  diff: AFTER_SEPARATOR,
  log: AFTER_SEPARATOR,
  ls: SNAPSHOT_FIRST,
  revert: `The snapshot comes first: ${REVERT_PATH_HINT}`,
  show: AFTER_SEPARATOR,
};

async function workspaceAt(store: Store, cwd: string, typed: string): Promise<Workspace | undefined> {
  const path = realPath(resolve(cwd, typed));
  const found = path === undefined ? undefined : await store.workspaces.find(path).catch(() => undefined);
  return found?.path === path ? found : undefined;
}

export async function explainSnapshot(
  store: Store,
  cwd: string,
  command: string,
  typed: string,
  error: VarveError,
): Promise<never> {
  if (error.code !== "SNAPSHOT_NOT_FOUND") throw error;
  const [here, there] = [await store.workspaces.find(cwd), await workspaceAt(store, cwd, typed)];
  const isPath = existsSync(resolve(cwd, typed)) && (!there || there.id === here?.id);
  if (isPath) throw withHint(error, PATH_HINTS[command]);
  const { name } = there ?? (await store.workspaces.get(typed).catch(() => undefined)) ?? {};
  throw withHint(
    error,
    name && `${quoted(name)} is a workspace, and ${quoted(`${name}@`)} is its active snapshot.`,
  );
}

export async function explainWorkspace(
  store: Store,
  cwd: string,
  typed: string,
  error: VarveError,
): Promise<never> {
  const found = error.code === "WORKSPACE_NOT_FOUND" ? await workspaceAt(store, cwd, typed) : undefined;
  throw withHint(error, found && `That directory is the workspace ${quoted(found.name)}. Give its name.`);
}
