import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Traffic } from "../../api/remote.js";
import { corrupt, throwIfAborted, VarveError } from "../../errors.js";
import type { NodeCodec } from "../../platform/codec.js";
import type { Semaphore } from "../../platform/semaphore.js";
import { batches, TaskGroup } from "../../platform/task-group.js";
import type { TimeSlice } from "../../platform/time-slice.js";
import {
  type Attempt,
  type Bucket,
  badAnswer,
  type Condition,
  type Fetched,
  type ListedObject,
  noConditionalWrites,
  type Span,
  startingWith,
} from "./bucket.js";
import { MAX_DOCUMENT_BYTES } from "./documents.js";
import type { EncryptedBucket } from "./encrypted-bucket.js";
import { PROBE, PROBE_KEY, WRONG_ETAG } from "./keys.js";

/** How many small requests run at once. */
const SMALL_REQUESTS = 16;
const FIRST_BACKOFF_MS = 100;
const MAX_BACKOFF_MS = 5000;
/** Each timeout takes the whole idle timeout, so timeouts are retried less often than other failures. */
const MAX_TIMEOUTS = 3;
const KEYS_PER_DELETE = 1000;

const withoutQuotes = (etag: string): string => etag.replace(/^"|"$/g, "");

/** What all calls on one remote share. */
export interface RemoteContext {
  url: string;
  bucket: Bucket;
  /** The same as `bucket`, if the remote was opened with a key. */
  encrypted?: EncryptedBucket;
  codec: NodeCodec;
  timeSlice: TimeSlice;
  /** Limits the number of requests in flight. */
  requests: Semaphore;
  singleWriter: boolean;
  idleTimeoutMs: number;
  attempts: number;
  lockTimeoutMs: number;
  /** Whether the server has been seen to honour conditions. */
  isProbed: boolean;
  /** Whether the server has been seen to want If-Match without its quotes, as some based on Ceph do. */
  wantsBareEtags: boolean;
  /** Whether the server has refused to list a prefix that does not end in a slash, as a directory bucket does. */
  listsOnlyFolders: boolean;
}

/** One call's access to the bucket. It adds retries, timeouts and cancellation, and counts the traffic. */
export class Client {
  readonly remote: RemoteContext;
  readonly signal: AbortSignal;
  readonly traffic: Traffic = { requests: 0, sentBytes: 0, receivedBytes: 0 };
  readonly #cancelled = new AbortController();

  constructor(remote: RemoteContext, ...signals: (AbortSignal | undefined)[]) {
    this.remote = remote;
    this.signal = AbortSignal.any([this.#cancelled.signal, ...signals.filter((signal) => signal !== undefined)]);
    setMaxListeners(0, this.signal);
  }

  /** Ends this client's requests, for a call that has failed elsewhere. */
  cancel(): void {
    this.#cancelled.abort();
  }

  /** A client for rolling back after a failure. It cannot be cancelled, so it makes at most two attempts. */
  forCleanup(): Client {
    return new Client({ ...this.remote, attempts: Math.min(2, this.remote.attempts) });
  }

  /** Waits for a random time, whose bound doubles with each round. */
  async backOff(round: number): Promise<void> {
    const bound = Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** round);
    await sleep(Math.random() * bound, undefined, { signal: this.signal }).catch(() => throwIfAborted(this.signal));
  }

  async #once<Result>(request: (attempt: Attempt) => Promise<Result>): Promise<Result> {
    throwIfAborted(this.signal);
    const { url, idleTimeoutMs } = this.remote;
    const controller = new AbortController();
    const { signal } = controller;
    const stop = (): void => controller.abort();
    const timer = setTimeout(stop, idleTimeoutMs);
    const counter = (total: keyof Traffic) => (bytes: number) => {
      this.traffic[total] += bytes;
      timer.refresh();
    };
    this.signal.addEventListener("abort", stop);
    this.traffic.requests++;
    try {
      // The request is raced against the signal, because the SDK ignores signals while it looks for credentials.
      return await new Promise<Result>((resolve, reject) => {
        signal.addEventListener("abort", reject);
        request({ signal, sent: counter("sentBytes"), received: counter("receivedBytes") }).then(resolve, reject);
      });
    } catch (error) {
      throwIfAborted(this.signal);
      if (!signal.aborted) throw error;
      const message = `The server of ${url} was silent for ${idleTimeoutMs} ms. Check the endpoint and the network.`;
      throw new VarveError("IO", message, { reason: "timeout", remote: url }, { retryable: true });
    } finally {
      clearTimeout(timer);
      this.signal.removeEventListener("abort", stop);
    }
  }

  async #request<Result>(request: (attempt: Attempt) => Promise<Result>): Promise<Result> {
    for (let tries = 1, timeouts = 0; ; tries++) {
      const release = await this.remote.requests.acquire({ signal: this.signal });
      try {
        return await this.#once(request);
      } catch (error) {
        if (!(error instanceof VarveError && error.retryable) || tries >= this.remote.attempts) throw error;
        if (error.details.reason === "timeout" && ++timeouts === MAX_TIMEOUTS) throw error;
      } finally {
        release();
      }
      await this.backOff(tries - 1);
    }
  }

  get(key: string, maxBytes: number): Promise<Fetched | undefined> {
    return this.#request((attempt) => this.remote.bucket.get(key, maxBytes, attempt));
  }

  /** Reads part of an object. A missing or short object is reported as damage. */
  async read(key: string, span: Span): Promise<Uint8Array> {
    const found = await this.#request((attempt) => this.remote.bucket.get(key, span, attempt));
    if (found?.bytes.length === span.length) return found.bytes;
    throw corrupt(`${key} is ${found ? "cut short" : "missing"}`, { key });
  }

  put(key: string, bytes: Uint8Array, condition?: Condition): Promise<string | undefined> {
    return this.#request((attempt) => this.remote.bucket.put(key, bytes, condition, attempt));
  }

  /**
   * Compare-and-swap. If a write succeeds but its response is lost, the retry is refused, so the caller must read
   * the key before it concludes that another host won.
   */
  async swap(key: string, bytes: Uint8Array, etag: string | null): Promise<string | undefined> {
    const { remote } = this;
    if (remote.singleWriter) return this.put(key, bytes);
    const condition = etag && this.#asCondition(etag);
    const written = await this.put(key, bytes, condition);
    if (written !== undefined || !condition?.startsWith('"')) return written;
    if ((await this.get(key, MAX_DOCUMENT_BYTES))?.etag !== etag) return undefined;
    // The key has not changed, so it was the quotes that the server refused. Without them, it must still compare.
    await this.put(PROBE_KEY, PROBE);
    if ((await this.put(PROBE_KEY, PROBE, withoutQuotes(WRONG_ETAG))) !== undefined)
      throw noConditionalWrites(remote.url);
    remote.wantsBareEtags = true;
    return this.swap(key, bytes, etag);
  }

  #asCondition(etag: string): string {
    return this.remote.wantsBareEtags ? withoutQuotes(etag) : etag;
  }

  /** Lists the keys below a prefix. With `minKeys`, it stops after the page that reaches that number. */
  async list(prefix: string, minKeys?: number): Promise<ListedObject[]> {
    const folder = prefix.slice(0, prefix.lastIndexOf("/") + 1);
    if (prefix === folder || !this.remote.listsOnlyFolders) {
      try {
        return await this.#list(prefix, minKeys);
      } catch (error) {
        const { reason, status } = (error as VarveError).details ?? {};
        if (prefix === folder || reason !== "bad-answer" || status !== 400) throw error;
      }
    }
    const matching = startingWith(await this.#list(folder), prefix.slice(folder.length));
    this.remote.listsOnlyFolders = true;
    // Such a server lists in no particular order.
    return matching.sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  isVersioned(): Promise<boolean | undefined> {
    return this.#request((attempt) => this.remote.bucket.isVersioned(attempt));
  }

  async #list(prefix: string, minKeys = Number.POSITIVE_INFINITY): Promise<ListedObject[]> {
    const all: ListedObject[] = [];
    const tokens = new Set<string | undefined>();
    for (let token: string | undefined; ; ) {
      const { keys, next } = await this.#request((attempt) => this.remote.bucket.list(prefix, token, attempt));
      if (all.push(...keys) >= minKeys || next === undefined) return all;
      if (tokens.has(next)) throw badAnswer(this.remote.url, "a listing repeats a continuation token");
      tokens.add(next);
      token = next;
    }
  }

  remove(key: string, etag?: string): Promise<boolean> {
    return this.#request((attempt) => this.remote.bucket.remove(key, etag && this.#asCondition(etag), attempt));
  }

  async removeMany(keys: readonly string[]): Promise<void> {
    const { bucket } = this.remote;
    for (const batch of batches(keys, KEYS_PER_DELETE)) {
      const left = batch.length > 1 ? await this.#request((attempt) => bucket.removeMany(batch, attempt)) : batch;
      await this.map(left, (key) => this.remove(key));
    }
  }

  /** Runs `work`, which should make only small requests, for several items at once. Results are in item order. */
  async map<Item, Result>(items: readonly Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
    const results: Result[] = [];
    await TaskGroup.each(SMALL_REQUESTS, this.signal, items.entries(), async ([at, item]) => {
      results[at] = await work(item);
    });
    return results;
  }
}
