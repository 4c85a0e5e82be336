/** Ends old mounts and deletes their upper directories, behind the caller's back: that waits for the disk. */
import { erase } from "../../../files/erase.js";
import type { Storage } from "../../../store/storage.js";
import { finishUnmount } from "./mount.js";

/** With this many waiting, each of which holds a descriptor, the disk is the limit, and callers wait too. */
const MAX_WAITING = 16;

const waiting = new WeakMap<Storage, number>();

/** Resolves once all that this store has retired so far is gone. */
export function whenDeleted({ queues }: Storage): Promise<void> {
  return queues.run("retire", async () => {});
}

/** `root` is from `detach`. The store's `close` waits for the rest, and what a crash leaves of it, gc deletes. */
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
  // A store that is closing takes no more calls, and waits only for the one that this is part of.
  const watch = (): Promise<void> => {
    isWatched = true;
    return done;
  };
  storage.gate.call(watch).catch(() => {});
  if (mustWait || !isWatched) await done;
}
