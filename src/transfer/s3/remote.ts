/** Wires the parts into a Remote. */

import * as check from "../../api/check.js";
import type { LongCall } from "../../api/common.js";
import type { Remote, RemoteKeys, RemoteOptions, Tags } from "../../api/remote.js";
import { invalid } from "../../errors.js";
import { parseAge } from "../../layers/encoding/units.js";
import { NodeCodec } from "../../platform/codec.js";
import { publishCalls } from "../../platform/diagnostics.js";
import { Gate } from "../../platform/gate.js";
import { Semaphore } from "../../platform/semaphore.js";
import { TimeSlice } from "../../platform/time-slice.js";
import { storageOf } from "../../store/internals.js";
import { keyText, UserKey } from "../encryption/key.js";
import { NODE_CIPHERS } from "../encryption/node-ciphers.js";
import { parseRemoteUrl } from "./address.js";
import { Client, type RemoteContext } from "./client.js";
import { EncryptedBucket } from "./encrypted-bucket.js";
import { asRemoteError } from "./errors.js";
import { collectRemote, GC_OPTIONS } from "./gc.js";
import { addKey, listKeys, removeKey } from "./keyring.js";
import { tagName } from "./keys.js";
import { PULL_OPTIONS, pull } from "./pull.js";
import { giveOwnRecord, PUSH_OPTIONS, push } from "./push.js";
import { RemoteReader } from "./reader.js";
import { findRecord, lookingFor } from "./refs.js";
import { removeRecord } from "./remove.js";
import { S3Bucket } from "./s3-bucket.js";
import { newS3Client } from "./s3-client.js";
import { checkConditions, readState } from "./state.js";
import { listTags, moveTag, readTag, removeTag, type SeenTag, TAG_OPTIONS, targetOf } from "./tags.js";
import { VERIFY_OPTIONS, verifyRemote } from "./verify.js";

/** The longest that a timer can run. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Fewer than the SDK's 50 sockets, so that no request spends its idle time in the SDK's queue. */
const MAX_REQUESTS = 48;

const OPTIONS = {
  client: check.rule("an S3Client", (value) => typeof (value as { send?: unknown } | null)?.send === "function"),
  endpoint: check.text,
  region: check.rule("a region's name", (value) => typeof value === "string" && /^[\w-]{1,63}$/.test(value)),
  credentials: check.rule("an object with the strings accessKeyId and secretAccessKey", (value) => {
    const { accessKeyId, secretAccessKey } = (value ?? {}) as Record<string, unknown>;
    return typeof accessKeyId === "string" && typeof secretAccessKey === "string";
  }),
  key: keyText,
  singleWriter: check.flag,
  idleTimeout: check.rule("a duration above zero", (value) => parseAge(value as string) > 0),
  attempts: check.rule(
    "a whole number, 1 or more",
    (value) => Number.isSafeInteger(value) && (value as number) > 0,
  ),
  lockTimeout: check.age,
  signal: check.LONG_CALL.signal,
};

/** Runs a public call: checks its options, and creates a client for it. */
type Call = <Options extends object, Result>(
  options: Options,
  checks: { [Key in keyof Options]-?: check.Check },
  work: (client: Client) => Promise<Result>,
) => Promise<Result>;

function remoteTags(call: Call): Tags {
  return {
    get: (name) =>
      call({}, {}, async (client) => {
        tagName(name, "A tag");
        const snapshot = (await readState(client)) ? await targetOf(client, name) : null;
        return snapshot === null ? undefined : { name, snapshot };
      }),
    list: (filter?: never) =>
      call({}, {}, async (client) => {
        check.noOptions(filter);
        return (await readState(client)) ? listTags(client) : [];
      }),
    set: (name, ref, options = {}) =>
      call(options, TAG_OPTIONS, async (client) => {
        tagName(name, "A tag");
        let seen!: SeenTag;
        const { snapshot } = await lookingFor(client, ref, async (epoch) => {
          seen ??= await readTag(client, name);
          const record = await findRecord(epoch, ref);
          await checkConditions(client);
          return record.within ? giveOwnRecord(epoch, record) : record;
        });
        return moveTag(client, seen, snapshot.id, options);
      }),
    remove: (name, options = {}) =>
      call(options, TAG_OPTIONS, async (client) => {
        tagName(name, "A tag");
        return removeTag(client, name, options);
      }),
  };
}

function remoteKeys(call: Call): RemoteKeys {
  return {
    list: (filter?: never) =>
      call({}, {}, (client) => {
        check.noOptions(filter);
        return listKeys(client);
      }),
    add: (key) =>
      call({}, {}, (client) => {
        keyText(key, "key");
        return addKey(client, key);
      }),
    remove: (id) => call({}, {}, (client) => removeKey(client, id)),
  };
}

function assemble(remote: RemoteContext, signal: AbortSignal | undefined): Remote {
  const gate = new Gate("remote", (error) => asRemoteError(remote.url, error));
  const newClient = (own?: AbortSignal): Client => new Client(remote, signal, own);
  const call: Call = (options, checks, work) =>
    gate.call(() => {
      check.options(options, checks);
      return work(newClient((options as LongCall).signal));
    });
  const snapshots = new RemoteReader(newClient, gate);
  const assembled: Remote = {
    url: remote.url,
    snapshots: publishCalls("remote.snapshots", new RemoteReader(newClient, gate)),
    tags: publishCalls("remote.tags", remoteTags(call)),
    keys: publishCalls("remote.keys", remoteKeys(call)),
    push: (store, ref, options = {}) =>
      call(options, PUSH_OPTIONS, (client) => {
        const storage = storageOf(store);
        return storage.gate.call(() => push(client, storage, ref, options));
      }),
    pull: (store, ref, options = {}) =>
      call(options, PULL_OPTIONS, (client) => {
        const storage = storageOf(store);
        return storage.change(() => pull(client, storage, ref, options));
      }),
    view: (ref) => snapshots.view(ref),
    list: (filter) => snapshots.list(filter),
    remove: (ref, options = {}) =>
      call(options, check.LONG_CALL, (client) => lookingFor(client, ref, (epoch) => removeRecord(epoch, ref))),
    gc: (options = {}) => call(options, GC_OPTIONS, (client) => collectRemote(client, options)),
    verify: (options = {}) => call(options, VERIFY_OPTIONS, (client) => verifyRemote(client, options)),
    close: () => gate.close(() => remote.bucket.close()),
    [Symbol.asyncDispose]: () => assembled.close(),
  };
  return publishCalls("remote", assembled);
}

/** Opens `s3://BUCKET/PREFIX`. It makes no request, so a wrong setting shows at the first call. */
export async function openRemote(url: string, options: RemoteOptions = {}): Promise<Remote> {
  const address = parseRemoteUrl(url);
  check.options(options, OPTIONS);
  if (options.client && (options.endpoint ?? options.region ?? options.credentials) !== undefined)
    throw invalid("A client has its own endpoint, region and credentials. Leave those options out.", {
      argument: "client",
    });
  const key = options.key === undefined ? undefined : new UserKey(options.key, NODE_CIPHERS);
  const client = options.client ?? (await newS3Client(options));
  const bucket = new S3Bucket(address, { client, ownsClient: !options.client });
  const encrypted = key && new EncryptedBucket(bucket, key);
  const remote = {
    url: address.url,
    bucket: encrypted ?? bucket,
    encrypted,
    codec: new NodeCodec(),
    timeSlice: new TimeSlice(),
    requests: new Semaphore(MAX_REQUESTS),
    singleWriter: options.singleWriter ?? false,
    idleTimeoutMs: Math.min(MAX_TIMEOUT_MS, parseAge(options.idleTimeout ?? "20s")),
    attempts: options.attempts ?? 8,
    lockTimeoutMs: parseAge(options.lockTimeout ?? "30s"),
    isProbed: false,
    wantsBareEtags: false,
    listsOnlyFolders: false,
  };
  return assemble(remote, options.signal);
}
