import { expect } from "vitest";
import { sandbox, summary } from "../support/sandbox.js";

/** Enough other files to tell a scan from a look at what changed. */
export const BYSTANDERS = Object.fromEntries(
  Array.from({ length: 300 }, (_, index) => [`others/${index % 10}/${index}`, `${index}`]),
);

export async function watched(files = {}, settings = {}) {
  const made = await sandbox({ ...BYSTANDERS, ...files }, settings);
  await made.ws.snapshot();
  return { ...made, watcher: await made.ws.watch() };
}

/** Takes a snapshot, checks it against a reading of every file, and says whether it took a scan. */
export async function checkedSnapshot(ws) {
  let entries = 0;
  const onProgress = ({ phase, done }) => (entries = phase === "scan" ? Math.max(entries, done) : entries);
  const snapshot = await ws.snapshot({ onProgress });
  // A dry run of a revert is not told what changed, and tells the watcher nothing.
  expect((await ws.revert(snapshot.id, { dryRun: true, rescan: true })).changes).toEqual([]);
  return { snapshot, scanned: entries >= 300 };
}

export async function changedBy(store, { snapshot }) {
  return summary(store.snapshots.layer(snapshot.id));
}
