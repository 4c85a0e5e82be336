/** What an image or a remote says of the workspace that a history belongs to. It is untrusted. */
import * as check from "../api/check.js";
import { parsePath } from "../layers/encoding/paths.js";
import type { Settings } from "../store/catalog/workspaces.js";
import { id, shape } from "./shapes.js";

/**
 * Only these settings travel. The others delete data, or say what the receiving host is compatible with, and a
 * workspace's name is how a host and its agent tools find it.
 */
const SETTINGS = {
  exclude: check.patterns,
  ignoreFile: check.orNull(
    check.rule("a path inside the workspace", (value) => {
      check.pathOnHost(value, "ignoreFile");
      return !(value as string).startsWith("/") && parsePath(value as string) !== "";
    }),
  ),
  maxFileSize: check.orNull(check.count),
  labels: check.pairs,
  config: check.json,
  requireStopped: check.flag,
};

export interface WorkspaceManifest {
  /** The snapshots whose `workspace` is this id are its own. */
  id: string;
  default: string | null;
  origin: string | null;
  settings: Pick<Settings, keyof typeof SETTINGS>;
}

export const workspaceShape = shape({
  id,
  default: check.orNull(id),
  origin: check.orNull(id),
  settings: shape(SETTINGS),
});
