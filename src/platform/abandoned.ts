/** Temporary files and directories outside a store, which no gc would find after their process was killed. */
import { lstat, opendir, rm } from "node:fs/promises";
import { join } from "node:path";
import { isLocked } from "./locks.js";

/** Long enough for any export to have written again, and for any process to have locked its directory. */
const IDLE_MS = 24 * 60 * 60 * 1000;

/** Deletes this user's entries that match `pattern`, unless they are locked or in recent use. It never fails. */
export async function deleteAbandoned(directory: string, pattern: RegExp): Promise<void> {
  const deleteIfAbandoned = async (path: string): Promise<void> => {
    const stat = await lstat(path);
    const isOurs = stat.uid === process.geteuid?.() && (stat.isFile() || stat.isDirectory());
    if (isOurs && stat.ctimeMs + IDLE_MS < Date.now() && !isLocked(path)) await rm(path, { recursive: true });
  };
  try {
    for await (const { name } of await opendir(directory, { bufferSize: 1024 }))
      if (pattern.test(name)) await deleteIfAbandoned(join(directory, name)).catch(() => {});
  } catch {
    // The caller's own work does not depend on it.
  }
}
