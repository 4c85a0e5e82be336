import { throwIfAborted } from "../../errors.js";
import { type ByteString, toHex } from "../encoding/bytes.js";

declare const brand: unique symbol;

/** The 32 bytes of an object's SHA-256. */
export type Hash = ByteString & { readonly [brand]: "hash" };

export const HASH_BYTES = 32;

export const MAX_CHUNK = 256 * 1024;
/** The smallest hole that a filesystem makes. A shorter run of zeros is stored as part of a chunk. */
export const MIN_ZERO_RUN = 4096;

/** The hash of content that needs no object: an empty file, an empty directory or a run of zeros. */
export const NO_HASH = "" as Hash;

export function formatHash(hash: Hash): string {
  return `sha256:${toHex(hash)}`;
}

/**
 * Each kind has its own frames, so that reading a tree unpacks no file data. A "chunk" is file data, a "node" is a
 * page, and a "record" describes a snapshot. The hash does not cover the kind.
 */
export type ObjectKind = "chunk" | "node" | "record";

/** The primitives that differ between Node and a browser. */
export interface Codec {
  hash(bytes: Uint8Array): Hash;
  /** Unpacks one zstd frame that must come to exactly `length` bytes. */
  decompress(bytes: Uint8Array, length: number): Uint8Array;
}

export interface ObjectSource {
  /** The object's bytes, checked against the hash. The caller must not change them. `length` is a hint. */
  get(hash: Hash, length?: number): Promise<Uint8Array>;
  /** Yields to the event loop if it is time. Long work that reads nothing calls it every `YIELD_ITEMS` items. */
  yieldIfOver?(): Promise<void>;
}

export const YIELD_ITEMS = 1024;

/**
 * Wraps a source so that reads fail once the signal is aborted. Every walk reads as it goes, so this cancels a
 * walk.
 */
export function cancellable(objects: ObjectSource, signal: AbortSignal | undefined): ObjectSource {
  return {
    get(hash, length) {
      throwIfAborted(signal);
      return objects.get(hash, length);
    },
    yieldIfOver: objects.yieldIfOver?.bind(objects),
  };
}

export interface ObjectSink {
  /** Takes ownership of the bytes. */
  put(bytes: Uint8Array): Promise<Hash>;
}

/**
 * A Map that is sharded by the key's first byte, so that it can exceed V8's size limit and rehashes in short
 * pauses.
 */
export class HashMap<Value> {
  readonly #shards = Array.from({ length: 256 }, () => new Map<Hash, Value>());

  #shard(hash: Hash): Map<Hash, Value> {
    return this.#shards[hash.charCodeAt(0)] as Map<Hash, Value>;
  }

  get(hash: Hash): Value | undefined {
    return this.#shard(hash).get(hash);
  }

  set(hash: Hash, value: Value): void {
    this.#shard(hash).set(hash, value);
  }
}
