import type { LongCall } from "../api/common.js";
import { VarveError } from "../errors.js";
import { type ObjectVisitor, visitObjects } from "../layers/reach.js";
import { cancellable, type Hash, HashMap } from "../objects/object.js";
import type { Storage } from "../storage/storage.js";
import type { Root } from "./roots.js";

/** Visits the objects of a root, and names it in any damage. */
export async function visitRoot(
  storage: Storage,
  root: Root,
  visitor: ObjectVisitor,
  { signal }: LongCall,
): Promise<void> {
  const objects = cancellable(storage.objects, signal);
  try {
    if (root.record) visitor.chunk(root.record);
    for (const tree of root.trees) await visitObjects(objects, tree, visitor);
    await storage.context.pace.breathe();
  } catch (error) {
    if (!(error instanceof VarveError) || error.code !== "CORRUPT_DATA") throw error;
    const message = `Cannot read ${root.label}. ${error.message}`;
    throw new VarveError(
      error.code,
      message,
      { ...error.details, snapshot: root.snapshot?.id },
      { cause: error.cause },
    );
  }
}

const SEEN = 1;
const ENTERED = 2;

/** The objects that some roots need. Marking more roots costs only what those add. */
export class Marks {
  readonly #storage: Storage;
  readonly #states = new HashMap<typeof SEEN | typeof ENTERED>();

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  has(hash: Hash): boolean {
    return this.#states.get(hash) !== undefined;
  }

  /** Calls `onNew` for each object that no earlier root needed. */
  add(root: Root, call: LongCall, onNew?: (hash: Hash, isPage: boolean) => void): Promise<void> {
    const mark = (hash: Hash, state: typeof SEEN | typeof ENTERED): boolean => {
      const old = this.#states.get(hash);
      if (old !== undefined && old >= state) return false;
      this.#states.set(hash, state);
      if (old === undefined) onNew?.(hash, state === ENTERED);
      return true;
    };
    return visitRoot(
      this.#storage,
      root,
      { node: (hash) => mark(hash, ENTERED), chunk: (hash) => mark(hash, SEEN) },
      call,
    );
  }
}
