import type { S3Client } from "@aws-sdk/client-s3";
import type { Age, LongCall, Ref } from "./common.js";
import type { View } from "./files.js";
import type { ImportLimits } from "./images.js";
import type { VerifyResult } from "./repair.js";
import type { Snapshot, SnapshotFilter, SnapshotReader } from "./snapshots.js";
import type { Store } from "./store.js";

/** A snapshot's id, a tag or an id prefix, tried in that order. A remote is not searched by name. */
export type RemoteRef = string;

export interface RemoteOptions {
  /** Used as it is, and left open. Without one, the next three options and the usual AWS settings make a client. */
  client?: S3Client;
  /** Of a server other than AWS, which is addressed path-style. Default: `AWS_ENDPOINT_URL_S3`, `AWS_ENDPOINT_URL`. */
  endpoint?: string;
  region?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /** For a server without conditional writes: the caller's promise that only one call at a time changes the remote. */
  singleWriter?: boolean;
  /** How long a request may go without moving a byte. Default: 20 seconds. */
  idleTimeout?: Age;
  /** How often a request is tried. Default: 8. */
  attempts?: number;
  /** How long to wait for another host's gc to switch, before cancelling that gc. Default: 30 seconds. */
  lockTimeout?: Age;
  /** Cancels every call, reads of a view included. */
  signal?: AbortSignal;
}

export interface TagOptions {
  /** The id that the tag must name now, or null if it must not exist. Default: what it names when the call begins. */
  expect?: string | null;
}

export interface PushOptions extends TagOptions, LongCall {
  /** Moved to the snapshot once that is there. On `REMOTE_CONFLICT` the snapshot stays, without the tag. */
  tag?: string;
  /** False leaves out the snapshot's config. */
  config?: boolean;
  /** Upload all of it, relying on nothing that the remote holds: to replace a damaged copy. */
  full?: boolean;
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
}

export interface PullOptions extends ImportLimits, LongCall {
  /** Let checkouts apply the setuid bits, file capabilities and devices in it. */
  trusted?: boolean;
}

export interface PullResult extends Traffic {
  /** As the store now has it. */
  snapshot: Snapshot;
  /** False if the store had it already. */
  added: boolean;
  storedBytes: number;
}

export interface Tag {
  name: string;
  /** The id. */
  snapshot: string;
}

/** A name is up to 128 letters, digits and `._-/`. Of two hosts that change a tag at once, one gets `REMOTE_CONFLICT`. */
export interface Tags {
  get(name: string): Promise<Tag | undefined>;
  list(): Promise<Tag[]>;
  set(name: string, ref: RemoteRef, options?: TagOptions): Promise<Tag>;
  remove(name: string, options?: TagOptions): Promise<Tag>;
}

export interface RemoteGcOptions extends LongCall {
  dryRun?: boolean;
  /** Rewrite every pack that holds any garbage, not just those where it pays: to be rid of a secret. */
  thorough?: boolean;
  /** Spare unused packs younger than this, which a push may yet want. Any value is safe. Default: 1 hour. */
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
}

export interface RemoteVerifyOptions extends LongCall {
  /** Default: all, and the tags. */
  snapshots?: readonly RemoteRef[];
  /** Read every chunk too. Otherwise trees are read, and chunks only looked for. */
  full?: boolean;
}

/** Snapshots under one prefix of an S3 bucket. Any number of hosts may use it at once. */
export interface Remote {
  /** `s3://BUCKET/PREFIX`. */
  readonly url: string;
  /** Reads by range, with no store. A snapshot's `parent` is its nearest ancestor on the remote. */
  readonly snapshots: SnapshotReader;
  readonly tags: Tags;
  /** Uploads what the remote lacks of one snapshot. It resolves once any host can read all of it. */
  push(store: Store, ref: Ref, options?: PushOptions): Promise<PushResult>;
  /** Fetches what the store lacks of one snapshot, even of one that it lists, and adds all of that or nothing. */
  pull(store: Store, ref: RemoteRef, options?: PullOptions): Promise<PullResult>;
  /** As `snapshots.view`. It holds nothing: if the snapshot is removed and collected meanwhile, reads fail. */
  view(ref: RemoteRef): Promise<View>;
  /** As `snapshots.list`. */
  list(filter?: SnapshotFilter): Promise<Snapshot[]>;
  /** Refused with `SNAPSHOT_IN_USE` while a tag names it. No other snapshot changes; the next `gc` frees the space. */
  remove(ref: RemoteRef, options?: LongCall): Promise<{ id: string }>;
  gc(options?: RemoteGcOptions): Promise<RemoteGcResult>;
  verify(options?: RemoteVerifyOptions): Promise<VerifyResult>;
  /** Waits for calls in flight, then closes the connections. */
  close(): Promise<void>;
}
