/** A store's packs, as they lie on disk. */
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { noise } from "../support/bytes.js";
import { write } from "../support/sandbox.js";

export const packsOf = (store) =>
  readdirSync(join(store.path, "packs")).map((name) => join(store.path, "packs", name));

export const packBytes = (store) => packsOf(store).reduce((sum, path) => sum + statSync(path).size, 0);

/** Snapshots files of noise, given as `{ name: length }`, and nothing else. The same name gives the same bytes. */
export async function saveNoise(ws, lengths, options) {
  await ws.revert(null, { undo: false });
  write(ws.path, Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, noise(length, name)])));
  return ws.snapshot(options);
}

/** Leaves one pack that is mostly garbage, and returns the snapshot that needs the rest of it. */
export async function leaveSparsePack(store, ws) {
  const old = await saveNoise(ws, { dead: 600_000, live: 300_000 });
  const kept = await saveNoise(ws, { live: 300_000 });
  await store.snapshots.remove(old.id);
  return kept;
}
