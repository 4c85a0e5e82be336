import type { LongCall } from "../api/common.js";
import { VarveError } from "../errors.js";
import { cancellable, type Hash } from "../layers/packs/object.js";
import type { ObjectVisitor } from "../layers/walk.js";
import { ObjectSet, oneByOne, TreeWalk } from "../layers/walk.js";
import type { Storage } from "../store/storage.js";
import type { Root } from "./roots.js";

/** Visits the objects of a root. A corruption error is rethrown with the root's label. */
export async function visitRoot(
  storage: Storage,
  root: Root,
  visitor: ObjectVisitor,
  { signal }: LongCall,
): Promise<void> {
  try {
    for (const hash of root.record ?? []) visitor.visit({ hash, length: 0, isPage: false });
    await new TreeWalk(oneByOne(cancellable(storage.objects, signal)), root.trees, visitor).finish();
    await storage.context.timeSlice.yieldIfOver();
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

/** The objects that some of a store's roots need. */
export class MarkSet extends ObjectSet {
  readonly #storage: Storage;

  constructor(storage: Storage) {
    super();
    this.#storage = storage;
  }

  /** Calls `onNew` for each object that no earlier root needed. */
  add(root: Root, call: LongCall, onNew?: (hash: Hash, isPage: boolean) => void): Promise<void> {
    const collector = this.collector(({ hash, isPage }) => onNew?.(hash, isPage));
    return visitRoot(this.#storage, root, collector, call);
  }
}
