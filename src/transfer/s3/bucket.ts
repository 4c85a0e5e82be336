/** The little that a remote needs of an object store. Each method makes one request, once; `Link` adds patience. */
import { VarveError } from "../../errors.js";

export interface Span {
  offset: number;
  length: number;
}

export interface Fetched {
  bytes: Uint8Array;
  etag: string;
  modifiedAt: number | undefined;
}

export interface ListedObject {
  /** What follows the prefix that was asked for. */
  name: string;
  size: number;
  etag: string;
  modifiedAt: number;
}

/** The ETag that a key must have, null if it must not exist, or undefined for any. */
export type Condition = string | null | undefined;

/** One try at a request. */
export interface Attempt {
  signal: AbortSignal;
  sent(bytes: number): void;
  received(bytes: number): void;
}

/** Keys are relative to the remote's prefix. A failure is a VarveError, and `retryable` if another try may work. */
export interface Bucket {
  /** A span, or a whole object, which is cut off after so many bytes. Undefined if there is no such key. */
  get(key: string, want: Span | number, attempt: Attempt): Promise<Fetched | undefined>;
  /** The new ETag. Undefined if the condition failed. */
  put(key: string, bytes: Uint8Array, condition: Condition, attempt: Attempt): Promise<string | undefined>;
  /** One page, and the token of the next if there is one. */
  list(
    prefix: string,
    token: string | undefined,
    attempt: Attempt,
  ): Promise<{ keys: ListedObject[]; next?: string }>;
  /** A key that has another ETag than the one given stays, on a server that honours that. */
  remove(key: string, etag: string | undefined, attempt: Attempt): Promise<void>;
  /** Up to 1,000 keys. Returns those that it did not remove. */
  removeMany(keys: readonly string[], attempt: Attempt): Promise<readonly string[]>;
  close(): void;
}

export function noConditionalWrites(url: string): VarveError {
  const message = `The server of ${url} does not honour conditional writes, which keep hosts from overwriting each other. If only one call at a time will change it, say so with singleWriter.`;
  return new VarveError("UNSUPPORTED", message, { reason: "no-conditional-writes", remote: url });
}

export function badAnswer(url: string, what: string): VarveError {
  const message = `The server of ${url} does not answer as S3 does: ${what}. Check the endpoint.`;
  return new VarveError("IO", message, { reason: "bad-answer", remote: url });
}
