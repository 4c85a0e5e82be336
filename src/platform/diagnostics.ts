/** Publishes the calls of the public API. Without a subscriber, a call pays for one test of a flag. */
import { channel } from "node:diagnostics_channel";
import { Readable } from "node:stream";
import type { LongCall, Progress } from "../api/common.js";
import { OPERATION_CHANNEL, type OperationEvent } from "../api/diagnostics.js";
import { failure } from "../errors.js";

const operations = channel(OPERATION_CHANNEL);

type Subject = Partial<Pick<OperationEvent, "store" | "workspace">>;
type Method = (this: unknown, ...values: unknown[]) => unknown;

/** The calls that write files to a workspace, with the position of their options. Only progress tells their bytes. */
const CHECKOUTS: Record<string, number> = {
  "workspaces.create": 0,
  "workspace.apply": 1,
  "workspace.cleanup": 0,
  "workspace.fork": 0,
  "workspace.resume": 0,
  "workspace.revert": 1,
  "workspace.undo": 0,
};

function bytesIn(result: unknown): number {
  if (result instanceof Uint8Array) return result.length;
  const { storedBytes, sentBytes, freedBytes, bytes } = Object(result);
  return [sentBytes, storedBytes, freedBytes, bytes].find((each) => typeof each === "number") ?? 0;
}

class Operation {
  #bytes = 0;
  readonly #started = performance.now();
  readonly #name: string;
  readonly #subject: Subject;

  constructor(name: string, subject: Subject) {
    this.#name = name;
    this.#subject = subject;
  }

  /** Options that are not valid pass unchanged, so that the call refuses them as usual. */
  withProgress(options: unknown = {}): unknown {
    if (Object.getPrototypeOf(options ?? 0) !== Object.prototype) return options;
    const { onProgress = () => {} } = options as LongCall;
    if (typeof onProgress !== "function") return options;
    let last: Progress | undefined;
    const count = (progress: Progress): void => {
      if (progress.phase === "write") {
        // Each directory that is staged counts from zero, up to its own total.
        const isSame = progress.total === last?.total && progress.done >= last.done;
        this.#bytes += progress.done - (isSame ? (last?.done ?? 0) : 0);
        last = progress;
      }
      onProgress(progress);
    };
    return { ...(options as object), onProgress: count };
  }

  /** Publishes once the result has settled, been iterated or been read. */
  follow(result: unknown): unknown {
    if (result instanceof Readable) return this.#followStream(result);
    if (!(result instanceof Promise)) return this.#followItems(result as AsyncIterable<unknown>);
    return result.then(
      (value) => {
        this.#bytes += bytesIn(value);
        this.#publish(null, value);
        return value;
      },
      (error) => {
        this.#publish(error);
        throw error;
      },
    );
  }

  /** A listener for "data" would start the flow, so the bytes are counted as they are pushed. */
  #followStream(stream: Readable): Readable {
    const push = stream.push.bind(stream);
    stream.push = (block, encoding) => {
      this.#bytes += bytesIn(block);
      return push(block, encoding);
    };
    // A listener for "error" would keep an error that the host does not handle from being thrown.
    return stream.once("close", () => this.#publish(stream.errored?.name === "VarveError" ? stream.errored : null));
  }

  async *#followItems(items: AsyncIterable<unknown>): AsyncGenerator<unknown> {
    let thrown: unknown = null;
    try {
      yield* items;
    } catch (error) {
      thrown = error;
      throw error;
    } finally {
      this.#publish(thrown);
    }
  }

  #publish(error: unknown, result?: unknown): void {
    const { id, name } = Object(result);
    const named = this.#name.startsWith("workspaces.") && id ? { id, name } : null;
    operations.publish({
      operation: this.#name,
      store: this.#subject.store ?? null,
      workspace: this.#subject.workspace ?? named,
      durationMs: performance.now() - this.#started,
      bytes: this.#bytes,
      outcome: error === null ? "ok" : "error",
      code: error === null ? null : failure(error).code,
    } satisfies OperationEvent);
  }
}

/** Publishes one call, which returns a promise, an async iterable or a stream. */
export function published<Result>(name: string, subject: Subject, call: () => Result): Result {
  if (!operations.hasSubscribers) return call();
  const operation = new Operation(name, subject);
  return operation.follow(call()) as Result;
}

function methodsOf(target: object): Map<string, Method> {
  const methods = new Map<string, Method>();
  for (let at = target; at !== Object.prototype; at = Object.getPrototypeOf(at)) {
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(at)))
      if (typeof value === "function" && key !== "constructor" && !methods.has(key)) methods.set(key, value);
  }
  return methods;
}

/** Makes every method of an object, or of a class's prototype, publish its calls as `NOUN.METHOD`. */
export function publishCalls<Target extends object>(
  noun: string,
  target: Target,
  subjectOf: (self: Target) => Subject = () => ({}),
): Target {
  for (const [key, method] of methodsOf(target)) {
    const name = `${noun}.${key}`;
    const value: Method = function (...values) {
      if (!operations.hasSubscribers) return method.apply(this, values);
      const operation = new Operation(name, subjectOf(this as Target));
      const at = CHECKOUTS[name];
      if (at !== undefined) values[at] = operation.withProgress(values[at]);
      return operation.follow(method.apply(this, values));
    };
    Object.defineProperty(target, key, { value, writable: true, configurable: true });
  }
  return target;
}
