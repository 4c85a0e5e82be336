/** The store's quota. It is kept outside the catalog, so that rebuilding the catalog cannot remove it. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { errnoOf, quote, VarveError } from "../../errors.js";
import { poll } from "../../platform/waiting.js";
import { replaceJson } from "../json-file.js";
import { type Layout, storeBusy } from "../layout.js";
import { withReserve } from "../reserve.js";
import type { Storage } from "../storage.js";

const pathOf = ({ root }: Layout): string => join(root, "quota.json");

/** Returns null if there is no quota, and undefined if the file is damaged. */
export function tryReadQuota(layout: Layout): number | null | undefined {
  try {
    const { bytes } = JSON.parse(readFileSync(pathOf(layout), "utf8"));
    return Number.isSafeInteger(bytes) && bytes >= 0 ? bytes : undefined;
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return null;
    if (errnoOf(error) === undefined) return undefined;
    throw error;
  }
}

/** The quota is reread for each write, since any process may change it. */
export function readQuota(layout: Layout): number | null {
  const bytes = tryReadQuota(layout);
  if (bytes !== undefined) return bytes;
  const path = pathOf(layout);
  throw new VarveError("CORRUPT_DATA", `${quote(path)} is damaged. Set the store's quota again, or clear it.`, {
    path,
  });
}

export async function writeQuota(storage: Storage, bytes: number | null): Promise<void> {
  const { layout, leases, options } = storage;
  if (tryReadQuota(layout) === bytes) return;
  storage.checkWritable();
  await withReserve({ layout }, async () => {
    const lock = await poll(() => leases.tryLock("quota"), options.lockTimeoutMs);
    if (!lock) throw storeBusy("changing the quota");
    try {
      if (bytes === null) await options.disk.remove(pathOf(layout));
      else await replaceJson(options.disk, pathOf(layout), { bytes });
      await options.disk.syncDirectory(layout.root);
    } finally {
      lock.release();
    }
  });
}
