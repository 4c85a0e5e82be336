/** The operations that a remote needs from an object store. `Client` retries them. */
import { VarveError } from "../../errors.js";

export interface Span {
  offset: number;
  length: number;
}

export interface Fetched {
  bytes: Uint8Array;
  etag: string;
  modifiedAt: number | undefined;
  /** Whether it was written while the bucket kept versions. */
  hasVersion: boolean;
}

export interface ListedObject {
  /** The key without the prefix that was listed. */
  name: string;
  size: number;
  etag: string;
  modifiedAt: number;
  /** On an encrypted remote: the stored name, if no holder of a key wrote it. `name` is then empty. */
  forgedName?: string;
}

/** The ETag that a key must have, null if it must not exist, or undefined for any. */
export type Condition = string | null | undefined;

/** One attempt at a request: its abort signal, and callbacks that count the bytes transferred. */
export interface Attempt {
  signal: AbortSignal;
  sent(bytes: number): void;
  received(bytes: number): void;
}

/**
 * Keys are relative to the remote's prefix. A failure is a VarveError, which is `retryable` if a retry may work.
 */
export interface Bucket {
  /** Reads a span, or a whole object truncated to `want` bytes. Returns undefined if the key does not exist. */
  get(key: string, want: Span | number, attempt: Attempt): Promise<Fetched | undefined>;
  /** Returns the new ETag, or undefined if the condition failed. */
  put(key: string, bytes: Uint8Array, condition: Condition, attempt: Attempt): Promise<string | undefined>;
  /** Returns one page of keys, and the continuation token if there are more. */
  list(
    prefix: string,
    token: string | undefined,
    attempt: Attempt,
  ): Promise<{ keys: ListedObject[]; next?: string }>;
  /**
   * With `etag`, deletes the key only if its ETag matches, unless the server ignores that. Returns false if the
   * server refuses conditional deletes.
   */
  remove(key: string, etag: string | undefined, attempt: Attempt): Promise<boolean>;
  /** Deletes up to 1,000 keys, and returns the keys that were not deleted. */
  removeMany(keys: readonly string[], attempt: Attempt): Promise<readonly string[]>;
  /** Whether deleted objects stay as old versions. Undefined if the server will not say. */
  isVersioned(attempt: Attempt): Promise<boolean | undefined>;
  close(): void;
}

/** Narrows a folder's listing to the names that begin with `start`, which is taken off them. */
export function startingWith(listed: readonly ListedObject[], start: string): ListedObject[] {
  return listed
    .filter(({ name }) => name.startsWith(start))
    .map((object) => ({ ...object, name: object.name.slice(start.length) }));
}

export function noConditionalWrites(url: string): VarveError {
  const message = `The server of ${url} does not honour conditional writes, which keep hosts from overwriting each other. If only one call at a time will change it, pass singleWriter: true.`;
  return new VarveError("UNSUPPORTED", message, { reason: "no-conditional-writes", remote: url });
}

export function badAnswer(url: string, what: string, status?: number): VarveError {
  const message = `The server of ${url} does not answer as S3 does: ${what}. Check the endpoint.`;
  return new VarveError("IO", message, { reason: "bad-answer", remote: url, status });
}
