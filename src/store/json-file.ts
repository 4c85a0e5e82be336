import { dirname } from "node:path";
import type { Disk } from "../platform/disk.js";

/** Replaces a file atomically. The caller must exclude other writers, and sync the directory afterwards. */
export async function replaceJson(disk: Disk, path: string, value: object): Promise<void> {
  const temporary = `${path}.new`;
  await disk.remove(temporary);
  const file = await disk.create(temporary);
  try {
    await file.append([Buffer.from(`${JSON.stringify(value)}\n`)]);
    await file.sync();
  } finally {
    await file.close();
  }
  await disk.syncDirectory(dirname(path));
  await disk.rename(temporary, path);
}
