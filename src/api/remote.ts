import type { S3Client } from "@aws-sdk/client-s3";
import type { Age, LongCall, Ref } from "./common.js";
import type { View } from "./files.js";
import type { ImportLimits, ImportResult, NewWorkspaceOptions } from "./images.js";
import type { VerifyResult } from "./repair.js";
import type { Snapshot, SnapshotFilter, SnapshotReader } from "./snapshots.js";
import type { Store } from "./store.js";
import type { WorkspaceInfo } from "./workspaces.js";

/** A snapshot's id, a tag or an id prefix, tried in that order. A remote is not searched by name. */
export type RemoteRef = string;

export interface RemoteOptions {
  /**
   * Used as it is, and left open. Its retries multiply varve's, so give it `maxAttempts: 1`. By default a client is
   * made from the next three options and the usual AWS settings.
   */
  client?: S3Client;
  /**
   * The URL of a server other than AWS, addressed path-style. Default: `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`,
   * or `endpoint_url` in the AWS config file.
   */
  endpoint?: string;
  /** With an endpoint, the default is `us-east-1`. */
  region?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /**
   * A key from `generateKey`, or a passphrase. The first push with one makes the remote encrypted. From then on it
   * needs one of its keys, and a remote that is not encrypted is refused.
   */
  key?: string;
  /**
   * For a server without conditional writes. The caller guarantees that only one call at a time changes the remote.
   */
  singleWriter?: boolean;
  /** How long a request may go without sending or receiving a byte. Default: 20 seconds. */
  idleTimeout?: Age;
  /**
   * How often a request is tried, with pauses that grow from 0.1 to 5 seconds. Default: 8, of which 3 may be
   * stalls.
   */
  attempts?: number;
  /**
   * How long to wait for another host's gc to release the gc lock, before cancelling that gc. Default: 30 seconds.
   */
  lockTimeout?: Age;
  /** Cancels every call, reads of a view included. */
  signal?: AbortSignal;
}

export interface TagOptions {
  /**
   * The id that the tag must name now, or null if it must not exist. Default: the tag's value when the call begins.
   * Setting a tag to what it already names always succeeds, so that a retry does.
   */
  expect?: string | null;
}

export interface PushOptions extends TagOptions, LongCall {
  /** A tag to point at the snapshot after the upload. On `REMOTE_CONFLICT` the snapshot stays, without the tag. */
  tag?: string;
  /** False leaves out the snapshot's config. */
  config?: boolean;
  /** Upload all content, reusing nothing on the remote. Use this to replace a damaged copy. */
  full?: boolean;
  /**
   * Also upload the snapshot's ancestors, and its workspace's settings and selections. Pushing the same snapshot
   * again updates those, and never drops an ancestor. An ancestor is found quickly as `TAG~N`, while finding it by
   * id fetches every record, as a listing does.
   */
  history?: boolean;
}

/** What a call cost, retries included. */
export interface Traffic {
  requests: number;
  sentBytes: number;
  receivedBytes: number;
}

export interface PushResult extends Traffic {
  id: string;
  digest: string;
  /** False if the remote had it already. */
  added: boolean;
  tag: string | null;
  /** With `history`: the ids of the store's snapshots in it, each parent before its children. */
  history?: string[];
}

export interface PullOptions extends ImportLimits, LongCall {
  /** Let checkouts apply the snapshot's setuid bits, file capabilities and devices. */
  trusted?: boolean;
  /** Also download the snapshot's ancestors, and its workspace's default. */
  history?: boolean;
  /**
   * Also make a workspace, at this path or with these options, whose files are written during the download. With
   * `history` it has the settings and selections of the one that was pushed, and owns its snapshots.
   */
  to?: string | NewWorkspaceOptions;
}

export interface PullResult extends Traffic, Pick<ImportResult, "privileged"> {
  /** As the store now has it. */
  snapshot: Snapshot;
  /** False if the store had it already, and with `history` the others too. */
  added: boolean;
  storedBytes: number;
  /** With `history`: the ids of the snapshots in it, each parent before its children. */
  history?: string[];
  /** With `to`. */
  workspace?: WorkspaceInfo;
}

export interface Tag {
  name: string;
  /** The snapshot's id. */
  snapshot: string;
}

/**
 * A name is up to 128 letters, digits and `._-/`. If two hosts change a tag at once, one gets `REMOTE_CONFLICT`.
 */
export interface Tags {
  get(name: string): Promise<Tag | undefined>;
  list(): Promise<Tag[]>;
  set(name: string, ref: RemoteRef, options?: TagOptions): Promise<Tag>;
  remove(name: string, options?: TagOptions): Promise<Tag>;
}

export interface RemoteKey {
  /** Random. It says nothing of the key. */
  id: string;
  kind: "key" | "passphrase";
  createdAt: string;
  /** Whether it is the one that the remote was opened with. */
  inUse: boolean;
}

/** The keys and passphrases that open an encrypted remote. Changing them rewrites no data. */
export interface RemoteKeys {
  list(): Promise<RemoteKey[]>;
  add(key: string): Promise<RemoteKey>;
  /** Refused for the key in use, and so for the last. Whoever held a key may have kept the master key. */
  remove(id: string): Promise<RemoteKey>;
}

export interface RemoteGcOptions extends LongCall {
  dryRun?: boolean;
  /** Rewrite every pack that holds any garbage, however little. Use this to erase a secret. */
  thorough?: boolean;
  /** Keep unused packs younger than this, since a push may still reuse them. Any value is safe. Default: 1 hour. */
  grace?: Age;
}

export interface RemoteGcResult {
  dryRun: boolean;
  /** In a dry run, an estimate. */
  freedBytes: number;
  packsDeleted: number;
  packsRewritten: number;
  /** Garbage that stays, because it is younger than `grace`. */
  deferredBytes: number;
  /** Garbage that was deleted, but that a versioned bucket keeps until a lifecycle rule expires its old versions. */
  retainedBytes: number;
}

export interface RemoteVerifyOptions extends LongCall {
  /** Default: all snapshots, and the tags. */
  snapshots?: readonly RemoteRef[];
  /** Read every chunk too. By default trees are read, and chunks are only checked for presence. */
  full?: boolean;
}

/** Snapshots under one prefix of an S3 bucket. Any number of hosts may use it at once. */
export interface Remote extends AsyncDisposable {
  /** `s3://BUCKET/PREFIX`. */
  readonly url: string;
  /** Reads with range requests, and needs no store. A snapshot's `parent` is its nearest ancestor on the remote. */
  readonly snapshots: SnapshotReader;
  readonly tags: Tags;
  readonly keys: RemoteKeys;
  /**
   * Uploads the parts of one snapshot that the remote lacks. Resolves once any host can read the whole snapshot.
   */
  push(store: Store, ref: Ref, options?: PushOptions): Promise<PushResult>;
  /**
   * Atomically adds the parts of one snapshot that the store lacks, even if the store already lists the snapshot.
   * After a failure, what was downloaded may stay as garbage, which a second attempt reuses and gc frees.
   */
  pull(store: Store, ref: RemoteRef, options?: PullOptions): Promise<PullResult>;
  /** Like `snapshots.view`. There is no hold: if the snapshot is removed and collected meanwhile, reads fail. */
  view(ref: RemoteRef): Promise<View>;
  /** The same as `snapshots.list`. */
  list(filter?: SnapshotFilter): Promise<Snapshot[]>;
  /**
   * Refused with `SNAPSHOT_IN_USE` while a tag names the snapshot. Its history goes with it, except for what
   * other records hold, and the next `gc` frees the space.
   */
  remove(ref: RemoteRef, options?: LongCall): Promise<{ id: string }>;
  /**
   * Frees what no snapshot needs, rewrites packs that are a fifth garbage, and joins small ones. It deletes nothing
   * while a snapshot lacks an object or cannot be read.
   */
  gc(options?: RemoteGcOptions): Promise<RemoteGcResult>;
  verify(options?: RemoteVerifyOptions): Promise<VerifyResult>;
  /** Waits for calls in flight, then closes the connections. */
  close(): Promise<void>;
}
