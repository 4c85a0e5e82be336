import { isAbsolute } from "node:path";
import * as check from "../api/check.js";
import type { WorkspaceSettings } from "../api/workspaces.js";
import { parsePatterns } from "../files/ignore/rules.js";
import { parsePath } from "../layers/encoding/paths.js";
import { parseAge, parseSize } from "../layers/encoding/units.js";
import type { Settings } from "../store/catalog/workspaces.js";
import { checkRetention } from "../store/workspaces/retention.js";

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
  path: check.pathOnHost,
  exclude: check.patterns,
  ignoreFile: check.orNull(check.pathOnHost),
  maxFileSize: check.orNull(check.size),
  labels: check.pairs,
  config: check.json,
  compat: check.pairs,
  requireStopped: check.flag,
  autoDelete: check.orNull(check.oneOf("active", "default")),
  undoLimit: check.count,
  undoMaxAge: check.age,
  retention: check.orNull(checkRetention),
};

/** Returns `old` with the given settings replaced. */
export function withSettings(old: Settings, given: WorkspaceSettings): Settings {
  const {
    ignoreFile = old.ignoreFile,
    maxFileSize = old.maxFileSize,
    config = old.config,
    autoDelete = old.autoDelete,
    retention = old.retention,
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
    retention: retention ?? undefined,
  };
  // A copy, so that the caller's later edits to its own objects change nothing.
  return JSON.parse(JSON.stringify(settings));
}
