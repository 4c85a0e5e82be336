/**
 * Finishes unmounting old mounts and deletes their upper directories in the background, since both wait for the
 * disk.
 */
import { erase } from "../../../files/erase.js";
import type { Storage } from "../../../store/storage.js";
import { finishUnmount } from "./mount.js";

/** Each pending deletion holds a descriptor. Beyond this many, the disk is the bottleneck, and callers wait too. */
const MAX_WAITING = 16;

const waiting = new WeakMap<Storage, number>();

/** Resolves once all deletions that this store has queued so far are done. */
export function whenDeleted({ queues }: Storage): Promise<void> {
  return queues.run("retire", async () => {});
}

/**
 * Queues a deletion; `root` comes from `detach`. The store's `close` waits for it, and gc finishes it after a
 * crash.
 */
export async function deleteLater(storage: Storage, root: number | undefined, directory: string): Promise<void> {
  const count = (change: number): number => {
    waiting.set(storage, (waiting.get(storage) ?? 0) + change);
    return waiting.get(storage) as number;
  };
  const mustWait = count(1) > MAX_WAITING;
  // One at a time, so that a slow disk ties up one of libuv's threads and not all.
  const done = storage.queues
    .run("retire", async () => {
      if (root !== undefined) await finishUnmount(root);
      await erase(storage, directory);
    })
    .catch(() => {})
    .finally(() => count(-1));
  let isWatched = false;
  // A closing store accepts no new calls and waits only for the current call, which must then await the deletion.
  const watch = (): Promise<void> => {
    isWatched = true;
    return done;
  };
  storage.gate.call(watch).catch(() => {});
  if (mustWait || !isWatched) await done;
}
