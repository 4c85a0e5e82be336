/** Checks and repairs the store's top directory: its mode, marker file and quota file. */

import { chmod, stat } from "node:fs/promises";
import { quote } from "../errors.js";
import { hasMarker, writeMarker } from "../store/create.js";
import { tryReadQuota } from "../store/quota/file.js";
import type { Storage } from "../store/storage.js";

/**
 * Whether other users have access. Read-only stores are exempt: their media often impose a mode that cannot change.
 */
async function isExposed({ layout, options }: Storage): Promise<boolean> {
  return !options.readOnly && ((await stat(layout.root)).mode & 0o077) !== 0;
}

export async function directoryFaults(storage: Storage): Promise<string[]> {
  const { root } = storage.layout;
  const faults: string[] = [];
  if (await isExposed(storage)) faults.push(`other users can enter the store's directory ${quote(root)}`);
  if (!(await hasMarker(root))) faults.push("the file that marks the directory as a store is lost or damaged");
  if (tryReadQuota(storage.layout) === undefined)
    faults.push("the store's quota cannot be read, and must be set again");
  return faults;
}

/** Returns notes on what it did. */
export async function repairDirectory(storage: Storage): Promise<string[]> {
  const { layout, options } = storage;
  const notes: string[] = [];
  if (await isExposed(storage)) {
    await chmod(layout.root, 0o700);
    notes.push("Other users could enter the store's directory, and now cannot.");
  }
  if (!(await hasMarker(layout.root))) {
    await writeMarker(layout.root, options.disk);
    await options.disk.syncDirectory(layout.root);
    notes.push("The file that marks the directory as a store was written again.");
  }
  return notes;
}
