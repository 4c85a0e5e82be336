import { poll } from "../platform/waiting.js";
import { storeBusy } from "../store/layout.js";
import { withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";

/** Runs `work` under the store's gc lock, so that no object is deleted meanwhile. */
export async function withoutGc<Result>(
  storage: Storage,
  signal: AbortSignal | undefined,
  work: () => Promise<Result>,
): Promise<Result> {
  if (storage.options.readOnly) return work();
  const locked = async (): Promise<Result> => {
    const tryLock = () => withReserve(storage, () => storage.leases.tryLock("gc"));
    const lock = await poll(tryLock, storage.options.lockTimeoutMs, signal);
    if (!lock) throw storeBusy("collecting garbage");
    return work().finally(lock.release);
  };
  return storage.queues.run("gc", locked, signal);
}
