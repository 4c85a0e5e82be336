import { realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import * as check from "../api/check.js";
import type { WorkspaceInfo, WorkspaceSettings } from "../api/workspaces.js";
import { parsePatterns } from "../capture/excludes.js";
import type { Settings, WorkspaceRow } from "../catalog/workspaces.js";
import { parsePath } from "../encoding/paths.js";
import { parseAge, parseSize } from "../encoding/units.js";
import { errnoOf, invalid, quote } from "../errors.js";
import { statePathOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { statusOf } from "../tree/status.js";
import { driverOf } from "./drivers/index.js";

export const DEFAULT_SETTINGS: Settings = {
  exclude: [],
  ignoreFile: null,
  maxFileSize: null,
  labels: {},
  config: null,
  compat: {},
  requireStopped: false,
  autoDelete: null,
  undoLimit: 10,
  undoMaxAge: 7 * 86_400_000,
};

export const SETTINGS_CHECKS = {
  name: check.name,
  path: check.hostPath,
  exclude: check.patterns,
  ignoreFile: check.orNull(check.hostPath),
  maxFileSize: check.orNull(check.size),
  labels: check.pairs,
  config: check.json,
  compat: check.pairs,
  requireStopped: check.flag,
  autoDelete: check.orNull(check.oneOf("active", "default")),
  undoLimit: check.count,
  undoMaxAge: check.age,
};

/** The settings with those replaced that are given. */
export function withSettings(old: Settings, given: WorkspaceSettings): Settings {
  const {
    ignoreFile = old.ignoreFile,
    maxFileSize = old.maxFileSize,
    config = old.config,
    autoDelete = old.autoDelete,
  } = given;
  if (ignoreFile !== null && !isAbsolute(ignoreFile)) parsePath(ignoreFile);
  const settings: Settings = {
    exclude: given.exclude?.flatMap(parsePatterns) ?? old.exclude,
    ignoreFile,
    maxFileSize: maxFileSize === null ? null : parseSize(maxFileSize),
    labels: given.labels ?? old.labels,
    config,
    compat: given.compat ?? old.compat,
    requireStopped: given.requireStopped ?? old.requireStopped,
    autoDelete,
    undoLimit: given.undoLimit ?? old.undoLimit,
    undoMaxAge: parseAge(given.undoMaxAge ?? old.undoMaxAge),
  };
  // A copy, so that the caller's later edits to its own objects change nothing.
  return JSON.parse(JSON.stringify(settings));
}

/** An absolute path without symlinks, as far as it exists. */
export async function canonicalPath(path: string): Promise<string> {
  const absolute = resolve(path);
  try {
    return await realpath(absolute);
  } catch (error) {
    if (errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENOTDIR") throw error;
    return join(await canonicalPath(dirname(absolute)), basename(absolute));
  }
}

/** The canonical form of a directory that a caller names for a workspace. */
export async function workspacePath({ layout }: Storage, given: string): Promise<string> {
  const path = await canonicalPath(given);
  if (path === layout.root || path.startsWith(`${layout.root}/`)) {
    throw invalid(`${quote(path)} is part of the store. Choose a directory outside it.`, {
      reason: "inside-store",
      path,
    });
  }
  return path;
}

export function describeWorkspace(storage: Storage, row: WorkspaceRow): WorkspaceInfo {
  const { context, layout } = storage;
  const { id, name, path, driver, active, origin, recovery } = row;
  const [statePath, createdAt] = [statePathOf(layout, id), new Date(row.createdAt).toISOString()];
  const status = statusOf(context, row);
  return {
    id,
    name,
    path,
    statePath,
    driver,
    ...driverOf(row).describe(storage, row),
    createdAt,
    status,
    active,
    default: row.default,
    origin,
    ...row.settings,
    recovery,
  };
}
