/** A Bucket on the AWS SDK. */
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import {
  DeleteObjectCommand,
  DeleteObjectsCommand,
  GetBucketVersioningCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { corrupt } from "../../errors.js";
import type { RemoteUrl } from "./address.js";
import {
  type Attempt,
  type Bucket,
  badAnswer,
  type Condition,
  type Fetched,
  type ListedObject,
  noConditionalWrites,
  type Span,
} from "./bucket.js";
import { PROBE_KEY } from "./keys.js";
import { statusAndCodeOf, toVarveError } from "./s3-errors.js";

const SLICE_BYTES = 256 * 1024;

interface HttpRequest {
  headers: Record<string, string>;
  body: unknown;
}

/** Changes a request after it is signed. It modifies a copy, since a caller's client may retry the original. */
function afterSigning(command: PutObjectCommand, change: (request: HttpRequest) => Partial<HttpRequest>): void {
  command.middlewareStack.add(
    (next) => (args) => {
      const request = args.request as HttpRequest;
      const copy = Object.assign(Object.create(Object.getPrototypeOf(request)), request, change(request));
      return next({ ...args, request: copy });
    },
    { step: "deserialize", priority: "low" },
  );
}

/** Gives the signer the body's SHA-256, so that it does not hash the body again. */
function signWith(command: PutObjectCommand, digest: Buffer): void {
  command.middlewareStack.add(
    (next) => (args) => {
      (args.request as HttpRequest).headers["x-amz-content-sha256"] = digest.toString("hex");
      return next(args);
    },
    { step: "build" },
  );
}

/** A request body that reports its progress, so that a slow upload is not mistaken for a stalled one. */
function inSlices(bytes: Uint8Array, attempt: Attempt): Readable {
  function* slices(): Generator<Uint8Array> {
    for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
      const slice = bytes.subarray(at, at + SLICE_BYTES);
      attempt.sent(slice.length);
      yield slice;
    }
  }
  return Readable.from(slices(), { objectMode: false });
}

/** At most `length` bytes, in a buffer of their own. */
async function readBody(body: Readable, length: number, attempt: Attempt): Promise<Uint8Array> {
  const bytes = new Uint8Array(length);
  let filled = 0;
  for await (const block of body as AsyncIterable<Uint8Array>) {
    attempt.received(block.length);
    bytes.set(block.subarray(0, length - filled), filled);
    filled += block.length;
    if (filled > length) break;
  }
  return bytes.subarray(0, filled);
}

/** The statuses with which servers reject a request or a header that they do not support. */
const isUnsupported = (status = 0): boolean => [400, 405, 501].includes(status);

export class S3Bucket implements Bucket {
  readonly #address: RemoteUrl;
  readonly #client: S3Client;
  readonly #ownsClient: boolean;
  /**
   * A bucket with Object Lock demands a checksum on each put. SHA-256 costs nothing, since the signature needs it
   * too, but some servers know only MD5.
   */
  #checksum: "sha256" | "md5" = "sha256";

  constructor(address: RemoteUrl, { client, ownsClient }: { client: S3Client; ownsClient: boolean }) {
    this.#address = address;
    this.#client = client;
    this.#ownsClient = ownsClient;
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#address.bucket, Key: this.#address.prefix + key };
  }

  async get(key: string, want: Span | number, attempt: Attempt): Promise<Fetched | undefined> {
    const span = typeof want === "number" ? undefined : want;
    const Range = span && `bytes=${span.offset}-${span.offset + span.length - 1}`;
    let body: Readable | undefined;
    try {
      const command = new GetObjectCommand({ ...this.#object(key), Range });
      const response = await this.#client.send(command, { abortSignal: attempt.signal });
      body = response.Body as Readable;
      if (span && span.offset > 0 && !response.ContentRange?.startsWith(`bytes ${span.offset}-`))
        throw badAnswer(this.#address.url, "it ignores ranges");
      if (response.ETag === undefined) throw badAnswer(this.#address.url, "it gives no ETag");
      const maxBytes = span?.length ?? (want as number);
      const bytes = await readBody(body, Math.min(maxBytes, response.ContentLength ?? maxBytes), attempt);
      const hasVersion = (response.VersionId ?? "null") !== "null";
      return { bytes, etag: response.ETag, modifiedAt: response.LastModified?.getTime(), hasVersion };
    } catch (error) {
      // A body that is left unread keeps its socket.
      body?.destroy();
      const { status, code } = statusAndCodeOf(error);
      if (code === "NoSuchKey") return undefined;
      throw status === 416 ? corrupt("an object is cut short") : toVarveError(error, this.#address);
    }
  }

  async #put(key: string, bytes: Uint8Array, condition: Condition, attempt: Attempt): Promise<string> {
    const digest = createHash(this.#checksum).update(bytes).digest();
    const command = new PutObjectCommand({
      ...this.#object(key),
      Body: bytes,
      [this.#checksum === "md5" ? "ContentMD5" : "ChecksumSHA256"]: digest.toString("base64"),
      IfNoneMatch: condition === null ? "*" : undefined,
      IfMatch: condition ?? undefined,
    });
    if (this.#checksum === "sha256") signWith(command, digest);
    if (bytes.length > SLICE_BYTES) afterSigning(command, () => ({ body: inSlices(bytes, attempt) }));
    else attempt.sent(bytes.length);
    // A probe is meant to be refused. MinIO then drops the connection without notice, which would fail the next
    // request.
    if (key === PROBE_KEY)
      afterSigning(command, ({ headers }) => ({ headers: { ...headers, connection: "close" } }));
    const { ETag } = await this.#client.send(command, { abortSignal: attempt.signal });
    if (ETag === undefined) throw badAnswer(this.#address.url, "it gives no ETag");
    return ETag;
  }

  async put(key: string, bytes: Uint8Array, condition: Condition, attempt: Attempt): Promise<string | undefined> {
    for (;;) {
      const checksum = this.#checksum;
      try {
        return await this.#put(key, bytes, condition, attempt);
      } catch (error) {
        const { status, code } = statusAndCodeOf(error);
        if (condition !== undefined && (status === 412 || code === "NoSuchKey")) return undefined;
        const known = toVarveError(error, this.#address);
        if (!isUnsupported(status) || known.details.reason !== "bad-answer") throw known;
        // If MD5 is refused too, the checksum was not the reason.
        this.#checksum = checksum === "sha256" ? "md5" : "sha256";
        if (checksum === "md5")
          throw condition !== undefined && status === 501 ? noConditionalWrites(this.#address.url) : known;
      }
    }
  }

  async list(
    below: string,
    token: string | undefined,
    attempt: Attempt,
  ): Promise<{ keys: ListedObject[]; next?: string }> {
    const { Bucket, Key: Prefix } = this.#object(below);
    const command = new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken: token });
    const page = await this.#client.send(command, { abortSignal: attempt.signal }).catch((error) => {
      throw toVarveError(error, this.#address);
    });
    if (page.IsTruncated === undefined || (page.IsTruncated && !page.NextContinuationToken))
      throw badAnswer(this.#address.url, "a listing lacks IsTruncated or its continuation token");
    const keys = (page.Contents ?? []).map(({ Key = "", Size = 0, ETag = "", LastModified }) => ({
      name: Key.slice(Prefix.length),
      size: Size,
      etag: ETag,
      modifiedAt: LastModified?.getTime() ?? 0,
    }));
    return { keys, next: page.IsTruncated ? page.NextContinuationToken : undefined };
  }

  async remove(key: string, etag: string | undefined, attempt: Attempt): Promise<boolean> {
    const command = new DeleteObjectCommand({ ...this.#object(key), IfMatch: etag });
    try {
      await this.#client.send(command, { abortSignal: attempt.signal });
      return true;
    } catch (error) {
      const { status, code } = statusAndCodeOf(error);
      if (code === "NoSuchKey" || (etag !== undefined && status === 412)) return true;
      if (etag !== undefined && isUnsupported(status)) return false;
      throw toVarveError(error, this.#address);
    }
  }

  async removeMany(keys: readonly string[], attempt: Attempt): Promise<readonly string[]> {
    const Objects = keys.map((key) => ({ Key: this.#object(key).Key }));
    const command = new DeleteObjectsCommand({ Bucket: this.#address.bucket, Delete: { Objects } });
    try {
      // The response can be a 200 even though some keys were not deleted.
      const { Deleted = [] } = await this.#client.send(command, { abortSignal: attempt.signal });
      const gone = new Set(Deleted.map(({ Key }) => Key));
      return keys.filter((key) => !gone.has(this.#object(key).Key));
    } catch (error) {
      // Not every server supports this request, or accepts the checksum that the SDK sends with it.
      if (isUnsupported(statusAndCodeOf(error).status)) return keys;
      throw toVarveError(error, this.#address);
    }
  }

  async isVersioned(attempt: Attempt): Promise<boolean | undefined> {
    const command = new GetBucketVersioningCommand({ Bucket: this.#address.bucket });
    try {
      // A bucket whose versioning is suspended still keeps the versions that it made before.
      return (await this.#client.send(command, { abortSignal: attempt.signal })).Status !== undefined;
    } catch (error) {
      const known = toVarveError(error, this.#address);
      if (known.retryable) throw known;
      return undefined;
    }
  }

  close(): void {
    if (this.#ownsClient) this.#client.destroy();
  }
}
