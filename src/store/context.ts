import { NodeCodec } from "../platform/codec.js";
import type { Task } from "../platform/pool.js";
import { TimeSlice } from "../platform/time-slice.js";
import { Catalog } from "./catalog/catalog.js";
import type { Layout } from "./layout.js";
import { ObjectReader } from "./packs/object-reader.js";

/** One thread's handles to a store. The main thread and each worker have their own. */
export class Context {
  readonly layout: Layout;
  readonly catalog: Catalog;
  readonly objects: ObjectReader;
  readonly codec = new NodeCodec();
  readonly timeSlice = new TimeSlice();

  constructor(layout: Layout) {
    this.layout = layout;
    this.catalog = new Catalog(layout.catalog, layout.root);
    this.objects = new ObjectReader(layout, this.catalog.objects, this.codec, this.timeSlice);
  }

  /** Disconnects from the catalog if repair has replaced it. Returns whether it did. */
  disconnectIfReplaced(): boolean {
    if (!this.catalog.sql.disconnectIfReplaced()) return false;
    // Frames are cached by id, and the new catalog numbers them differently.
    this.objects.forget();
    return true;
  }
}

export type StoreTask<Input, Output> = Task<Context, Input, Output>;

/** Defines a task. It must also be listed in `src/worker.ts`. */
export function task<Input, Output>(
  name: string,
  run: (context: Context, input: Input) => Output | Promise<Output>,
  transfer?: (output: Output) => ArrayBuffer[],
): StoreTask<Input, Output> {
  return { name, run, transfer };
}

export type Transaction<Input, Output> = StoreTask<Input, Output> & { isTransaction: true };

/** Defines a catalog transaction. It is a task so that its sync can run on a worker thread. */
export function transaction<Input, Output>(
  name: string,
  change: (context: Context, input: Input) => Output,
): Transaction<Input, Output> {
  return {
    name,
    isTransaction: true,
    run: (context, input) => context.catalog.sql.write(() => change(context, input)),
  };
}
