import { realpath } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { errnoOf, invalid, quote } from "../errors.js";
import type { Storage } from "../store/storage.js";
import { takeOverIfFree } from "./take-over.js";

/** Returns the absolute path, with symlinks resolved in the part that exists. */
export async function canonicalPath(path: string): Promise<string> {
  const absolute = resolve(path);
  try {
    return await realpath(absolute);
  } catch (error) {
    if (errnoOf(error) !== "ENOENT" && errnoOf(error) !== "ENOTDIR") throw error;
    return join(await canonicalPath(dirname(absolute)), basename(absolute));
  }
}

/** Canonicalizes and validates a path that a caller gives for a workspace. */
export async function workspacePath(storage: Storage, given: string): Promise<string> {
  const { layout } = storage;
  const path = await canonicalPath(given);
  if (path === layout.root || path.startsWith(`${layout.root}/`)) {
    throw invalid(`${quote(path)} is part of the store. Choose a directory outside it.`, {
      reason: "inside-store",
      path,
    });
  }
  await takeOverIfFree(storage, path);
  return path;
}
