/** What all tools share: input validation, a queue of calls, and errors that are safe to show to a model. */
import type { Store } from "../index.js";
import { forModel, ToolError, toolError } from "./errors.js";
import { type Fields, inputSchema } from "./schema.js";
import { Thread } from "./thread.js";
import type { SnapshotToolsOptions, Tool } from "./types.js";

export interface Call {
  thread: Thread;
  options: SnapshotToolsOptions;
  signal: AbortSignal | undefined;
  /** Lets the next call start before this call returns. */
  releaseQueue(): void;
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

/**
 * Binds tools to one queue. Frameworks start all calls of a step at once, but a model that asks to save and then
 * fork expects that order.
 */
export function binder(store: Store, options: SnapshotToolsOptions): Bind {
  let queueTail = Promise.resolve();
  return ({ name, description, fields, run }) => {
    const schema = inputSchema(fields);
    return {
      name,
      description,
      inputSchema: schema,
      async execute(input, context) {
        const checked = schema["~standard"].validate(input);
        if (checked.issues)
          throw new ToolError("INVALID_ARGUMENT", checked.issues.map(({ message }) => message).join(" "));
        const signal = context?.abortSignal;
        const earlier = queueTail;
        let releaseQueue = (): void => {};
        queueTail = new Promise((resolve) => {
          releaseQueue = resolve;
        });
        try {
          await earlier;
          if (signal?.aborted) throw toolError("ABORTED", signal.reason);
          return await run(checked.value, {
            thread: await Thread.open(store, options.threadId),
            options,
            signal,
            releaseQueue,
          });
        } catch (error) {
          throw forModel(error);
        } finally {
          releaseQueue();
        }
      },
    };
  };
}
