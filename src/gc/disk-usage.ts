/** Measures the directories in a store that hold no packs. */
import type { LongCall } from "../api/common.js";
import { errnoOf, throwIfAborted } from "../errors.js";
import { findDirectory } from "../files/directory.js";
import { walk } from "../files/git/walk.js";
import { type Path, ROOT } from "../layers/encoding/paths.js";
import { inodeKey } from "../platform/files.js";
import type { Storage } from "../store/storage.js";

/**
 * The space that a directory takes on disk, by its top-level entries. Hard links count once, and other mounts and
 * directories that cannot be read do not count.
 */
export async function diskUsage(storage: Storage, root: string, { signal }: LongCall): Promise<Map<Path, number>> {
  const bytes = new Map<Path, number>();
  const handle = findDirectory(root);
  if (!handle) return bytes;
  const linked = new Set<string>();
  for await (const { path, directory, files } of walk(storage, handle, ROOT)) {
    throwIfAborted(signal);
    if (!directory) continue;
    let sum = directory.stat().diskBytes;
    await storage.context.timeSlice.eachSlow(files, (name) => {
      // The directory may allow a listing and nothing more.
      const stat = unlessDenied(() => directory.statOf(name));
      if (!stat || stat.isMount || (stat.links > 1 && linked.has(inodeKey(stat)))) return;
      if (stat.links > 1) linked.add(inodeKey(stat));
      sum += stat.diskBytes;
    });
    const top = path.split("/", 1)[0] as Path;
    bytes.set(top, (bytes.get(top) ?? 0) + sum);
  }
  return bytes;
}

function unlessDenied<Result>(stat: () => Result): Result | undefined {
  try {
    return stat();
  } catch (error) {
    if (errnoOf(error) === "EACCES") return undefined;
    throw error;
  }
}
