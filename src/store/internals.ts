import type { Store } from "../api/store.js";
import { invalid } from "../errors.js";
import type { Storage } from "./storage.js";

/** Maps each public Store to its Storage, which stays hidden from callers and from the published types. */
export const STORAGES = new WeakMap<Store, Storage>();

export function storageOf(store: Store): Storage {
  const storage = STORAGES.get(store);
  if (!storage) throw invalid("The first argument must be a store from openStore.");
  return storage;
}
