/** What all tools have in common: checked input, calls in order, and failures that are fit for a model. */
import type { Store } from "../index.js";
import { forModel, Refusal, refusal } from "./refusals.js";
import { type Fields, inputSchema } from "./schema.js";
import { Thread } from "./thread.js";
import type { SnapshotToolsOptions, Tool } from "./types.js";

export interface Call {
  thread: Thread;
  options: SnapshotToolsOptions;
  signal: AbortSignal | undefined;
  /** Lets the next call begin although this one has not returned. */
  endTurn(): void;
}

export type Definition<Defined> =
  Defined extends Tool<infer Name, infer Input, infer Output> ? Parts<Name, Input, Output> : never;

interface Parts<Name, Input, Output> {
  name: Name;
  description: string;
  fields: Fields<Input>;
  run(input: Input, call: Call): Promise<Output>;
}

type Bind = <Name extends string, Input, Output>(parts: Parts<Name, Input, Output>) => Tool<Name, Input, Output>;

/** Frameworks start the calls of one step together, but a model that asks to save and to fork means that order. */
export function binder(store: Store, options: SnapshotToolsOptions): Bind {
  let lastTurn = Promise.resolve();
  return ({ name, description, fields, run }) => {
    const schema = inputSchema(fields);
    return {
      name,
      description,
      inputSchema: schema,
      async execute(input, context) {
        const checked = schema["~standard"].validate(input);
        if (checked.issues)
          throw new Refusal("INVALID_ARGUMENT", checked.issues.map(({ message }) => message).join(" "));
        const signal = context?.abortSignal;
        const earlier = lastTurn;
        let endTurn = (): void => {};
        lastTurn = new Promise((resolve) => {
          endTurn = resolve;
        });
        try {
          await earlier;
          if (signal?.aborted) throw refusal("ABORTED", signal.reason);
          return await run(checked.value, {
            thread: await Thread.open(store, options.threadId),
            options,
            signal,
            endTurn,
          });
        } catch (error) {
          throw forModel(error);
        } finally {
          endTurn();
        }
      },
    };
  };
}
