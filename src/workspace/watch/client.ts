/** How a capture asks a workspace's watcher what has changed, and tells it what it found. */

import { closeSync, existsSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Watcher } from "../../api/workspaces.js";
import type { Captured } from "../../files/capture/capture.js";
import type { DirectoryHandle } from "../../files/directory.js";
import type { Rules } from "../../files/ignore/rules.js";
import { fingerprintOf } from "../../files/ignore/rules.js";
import type { Timestamp } from "../../files/timestamp.js";
import type { CaptureReport, KnownChanges, LogCursor } from "../../files/watch/change-log.js";
import { listChanged } from "../../files/watch/change-log.js";
import type { ChangedPath } from "../../files/watch/native-watch.js";
import { bothDirectories, diffTrees } from "../../layers/diff.js";
import { rootsOf } from "../../layers/entry-codec.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import { mountsBelow } from "../../platform/mounts.js";
import type { SnapshotRecord } from "../../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";

/** A watcher whose process is stopped or busy must not hold up a capture for longer than this. */
const TIMEOUT_MS = 1000;
const SOCKET = "watch.sock";

/** `view` says how the caller sees the directory, since it may be in another mount namespace. */
export type WatchRequest = { view: string } | { report: CaptureReport };
export type WatchAnswer = { cursor: LogCursor; known?: KnownChanges } | null;
export type Ask = (request: WatchRequest) => Promise<WatchAnswer>;

export interface LocalWatcher {
  ask: Ask;
  /** What `Workspace.watch` has returned for it. */
  handles: Set<Watcher>;
}

/** The watchers of this process, by store and then by workspace id. */
const LOCAL = new WeakMap<Storage, Map<string, LocalWatcher>>();

export function localWatchers(storage: Storage): Map<string, LocalWatcher> {
  if (!LOCAL.has(storage)) LOCAL.set(storage, new Map());
  return LOCAL.get(storage) as Map<string, LocalWatcher>;
}

/** Ends this process's watcher of a workspace that has been destroyed. */
export async function closeWatchers(storage: Storage, id: string): Promise<void> {
  await Promise.all([...(localWatchers(storage).get(id)?.handles ?? [])].map((handle) => handle.close()));
}

/** No event tells of a new mount, or of another directory at the path. */
export function viewOf({ path, identity }: DirectoryHandle): string {
  return JSON.stringify([path, identity, mountsBelow(path)]);
}

function socketOf({ layout }: Storage, workspace: string): string {
  return join(workspaceDirectoryOf(layout, workspace), SOCKET);
}

/** A socket's path is limited to about 100 bytes, so it is named by way of its open directory. */
export function openSocketPath({ layout }: Storage, workspace: string): { path: string; close(): void } {
  const directory = openSync(workspaceDirectoryOf(layout, workspace), "r");
  return { path: `/proc/self/fd/${directory}/${SOCKET}`, close: () => closeSync(directory) };
}

async function askOtherProcess(storage: Storage, workspace: string, request: WatchRequest): Promise<WatchAnswer> {
  const [{ connect }, { json }] = await Promise.all([import("node:net"), import("node:stream/consumers")]);
  const address = openSocketPath(storage, workspace);
  try {
    const socket = connect({ path: address.path, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return (await json(socket.end(JSON.stringify(request)))) as WatchAnswer;
  } finally {
    address.close();
  }
}

/** One capture's use of a watcher. */
export class WatchedCapture {
  /** Undefined if the watcher knows nothing about the active snapshot. */
  readonly known: KnownChanges | undefined;
  readonly #storage: Storage;
  readonly #ask: Ask;
  readonly #cursor: LogCursor;

  private constructor(
    storage: Storage,
    ask: Ask,
    { cursor, known }: NonNullable<WatchAnswer>,
    active: string | null,
  ) {
    this.#storage = storage;
    this.#ask = ask;
    this.#cursor = cursor;
    this.known = known?.baseline.base === this.#baseOf(active) ? known : undefined;
  }

  /** Must be called before any file is looked at. Returns undefined if no watcher answers. */
  static async begin(
    storage: Storage,
    { id }: WorkspaceRow,
    directory: DirectoryHandle,
    active: string | null,
  ): Promise<WatchedCapture | undefined> {
    const local = localWatchers(storage).get(id);
    if (!local && (storage.options.readOnly || !existsSync(socketOf(storage, id)))) return undefined;
    const ask: Ask = (request) => (local?.ask(request) ?? askOtherProcess(storage, id, request)).catch(() => null);
    const answer = await ask({ view: viewOf(directory) });
    return answer ? new WatchedCapture(storage, ask, answer, active) : undefined;
  }

  /** A repair that finds data lost starts a new index epoch, after which every file must be read again. */
  #baseOf(snapshot: string | null): string {
    return `${snapshot} ${this.#storage.catalog.objects.indexEpoch()}`;
  }

  /** `active` is the workspace's active snapshot now that the capture's work is committed. It never fails. */
  async report(
    objects: ObjectSource,
    { files, rules }: { files: Captured; rules: Rules },
    active: Pick<SnapshotRecord, "id" | "roots"> | undefined,
  ): Promise<void> {
    try {
      const differences = diffTrees(objects, rootsOf(active).files, files.tree, { descend: bothDirectories });
      const uncertain = [...files.uncacheable, ...files.unstable].map((path): ChangedPath => [path, true]);
      const changed = [...(await listChanged(differences)), ...uncertain];
      const paths = new Set(changed.map(([path]) => path));
      const baseline = {
        base: this.#baseOf(active?.id ?? null),
        rules: fingerprintOf(this.#storage.context, rules),
        leftOut: [...files.leftOut],
      };
      const linked = files.linked.filter((path) => paths.has(path));
      const timestamp = files.timestamp as Timestamp;
      await this.#ask({ report: { cursor: this.#cursor, baseline, changed, timestamp, open: files.open, linked } });
    } catch {
      // The watcher keeps its earlier baseline, with every change since.
    }
  }
}
