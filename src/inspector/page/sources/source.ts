import type { Batch, ItemOf, Question, RequestOf } from "../../protocol.js";

/** All that the page sees of a store or an image. */
export interface Source {
  /** Calls `onBatch` until a batch is `done` or the signal aborts. A failure arrives as the last batch. */
  ask<Name extends Question>(
    name: Name,
    request: RequestOf<Name>,
    signal: AbortSignal,
    onBatch: (batch: Batch<ItemOf<Name>>) => void,
  ): void;
  close(): void;
}
