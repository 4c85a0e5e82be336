import { dirname } from "node:path";
import type { Disk } from "../platform/disk.js";

/** Replaces a file in one step. The caller keeps other writers of it away, and syncs its directory afterwards. */
export async function replaceJson(disk: Disk, path: string, value: object): Promise<void> {
  const draft = `${path}.new`;
  await disk.remove(draft);
  const file = await disk.create(draft);
  try {
    await file.append([Buffer.from(`${JSON.stringify(value)}\n`)]);
    await file.sync();
  } finally {
    await file.close();
  }
  await disk.syncDirectory(dirname(path));
  await disk.rename(draft, path);
}
