import type { Store } from "../api/store.js";
import { invalid } from "../errors.js";
import type { Storage } from "./storage.js";

/** Keeps a store's inside out of its callers' reach, and out of the published types. */
export const INSIDE = new WeakMap<Store, Storage>();

export function storageOf(store: Store): Storage {
  const storage = INSIDE.get(store);
  if (!storage) throw invalid("The first argument must be a store from openStore.");
  return storage;
}
