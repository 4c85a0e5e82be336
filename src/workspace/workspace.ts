/** The public `Workspace` object. It checks arguments, takes the workspace lock, and delegates the work. */

import type { Readable } from "node:stream";
import type { ApplyOptions, ApplyResult } from "../api/apply.js";
import * as check from "../api/check.js";
import type { Area, LongCall, Ref } from "../api/common.js";
import type { OperationEvent } from "../api/diagnostics.js";
import type { Change, ChangesOptions, PatchOptions, Resolution } from "../api/files.js";
import type { Snapshot } from "../api/snapshots.js";
import type * as Api from "../api/workspaces.js";
import { describeUnapplied } from "../files/unapplied.js";
import { ROOT } from "../layers/encoding/paths.js";
import { AREAS } from "../layers/entry.js";
import { publishCalls } from "../platform/diagnostics.js";
import { isVisible, type RunRow, type WorkspaceRow } from "../store/catalog/workspaces.js";
import { statePathOf } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { isInHook, withTracedHooks } from "../store/workspaces/hooks.js";
import { asWriter, WriterLease, withWorkspaceLock } from "../store/workspaces/lock.js";
import { liveRuns } from "../store/workspaces/status.js";
import { byteStream } from "../tree/comparison.js";
import { resolveRef, resolveWorkspace, workspaceNotFound } from "../tree/refs.js";
import { describeStored } from "../tree/stats.js";
import { apply } from "./apply/apply.js";
import { checkNameAndPath, commit } from "./commit.js";
import { forkWorkspace } from "./create/origins.js";
import { describeWorkspace } from "./describe.js";
import { markCopied } from "./destroy/baseline.js";
import { activeOf } from "./directories.js";
import { driverOf } from "./drivers/index.js";
import { cleanUpAfterRuns, cleanup, endedRuns, endRun, pause, resume, startRun } from "./lifecycle.js";
import { type LiveDiffOptions, liveChanges, livePatch, resolveLive } from "./live-diff.js";
import { workspacePath } from "./paths.js";
import { recover, recoverForRead, recoverIfUnlocked } from "./recover.js";
import { rootsToRelocate } from "./references.js";
import { liveRepositories } from "./repositories.js";
import { revert, undo, undoPoints } from "./revert.js";
import { SETTINGS_CHECKS, withSettings } from "./settings.js";
import { takeSnapshot } from "./snapshot.js";
import { describePoint } from "./undo-points.js";
import { WATCH_OPTIONS, watch } from "./watch/watch.js";

export const WRITE_CALL = { ...check.LONG_CALL, writer: check.object };
const HOOKS = { freeze: check.callback, thaw: check.callback };
const SCAN = { ...WRITE_CALL, ...HOOKS, rescan: check.flag };
const CAPTURE = { ...SCAN, allowUnstable: check.flag };
const RESTORE = { ...SCAN, force: check.flag, dryRun: check.flag, touch: check.flag, state: check.flag };

/** Recovers the workspace from any crash, and returns its row. The caller holds the workspace lock. */
export async function recovered(storage: Storage, id: string, toleratesFailure = false): Promise<WorkspaceRow> {
  const row = await recover(storage, id, toleratesFailure);
  if (!row || !isVisible(row)) throw workspaceNotFound(id);
  return row;
}

export class WorkspaceHandle implements Api.Workspace {
  readonly id: string;
  readonly statePath: string;
  /** `name` and `path` are as of this object's last call. */
  name: string;
  path: string;
  readonly #storage: Storage;

  static {
    publishCalls("workspace", WorkspaceHandle.prototype, (self) => self.#subject());
  }

  constructor(storage: Storage, { id, name, path }: WorkspaceRow) {
    this.#storage = storage;
    this.id = id;
    this.name = name;
    this.path = path;
    this.statePath = statePathOf(storage.layout, id);
  }

  #subject(): Pick<OperationEvent, "store" | "workspace"> {
    return { store: this.#storage.layout.root, workspace: { id: this.id, name: this.name } };
  }

  #row(): WorkspaceRow {
    return this.#remember(resolveWorkspace(this.#storage.catalog, this.id));
  }

  #remember(row: WorkspaceRow): WorkspaceRow {
    this.name = row.name;
    this.path = row.path;
    return row;
  }

  #describe(row: WorkspaceRow): Api.WorkspaceInfo {
    return describeWorkspace(this.#storage, this.#remember(row));
  }

  /** Runs a read-only call, even if an interrupted revert cannot be finished or the workspace cannot be mounted. */
  #read<Result>(work: (row: WorkspaceRow) => Result | Promise<Result>): Promise<Result> {
    return this.#storage.gate.call(async () => {
      await recoverIfUnlocked(this.#storage, this.#row(), true);
      return work(this.#row());
    });
  }

  #write<Options extends Api.WriteCall, Result>(
    options: Options,
    checks: Parameters<typeof check.options<Options>>[1],
    work: (row: WorkspaceRow, call: Options) => Promise<Result>,
    toleratesFailure = false,
  ): Promise<Result> {
    return this.#storage.change(() => {
      check.options(options, checks);
      return asWriter(this.#storage, this.#row(), options, async () =>
        work(await recovered(this.#storage, this.id, toleratesFailure), withTracedHooks(this, options)),
      );
    });
  }

  info(): Promise<Api.WorkspaceInfo> {
    return this.#read((row) => this.#describe(row));
  }

  update(
    settings: Api.WorkspaceSettings & { path?: string },
    options: Api.WriteCall = {},
  ): Promise<Api.WorkspaceInfo> {
    const storage = this.#storage;
    return storage.change(async () => {
      check.options(settings, SETTINGS_CHECKS);
      check.options(options, WRITE_CALL);
      // Do not recover first: recovery would look for the directory at its old path.
      return asWriter(storage, this.#row(), options, async () => {
        const row = this.#row();
        const path =
          settings.path === undefined || settings.path === row.path
            ? row.path
            : await workspacePath(storage, settings.path);
        const patch = {
          name: settings.name ?? row.name,
          path,
          managed: row.managed && path === row.path,
          settings: withSettings(row.settings, settings),
        };
        // Runs that died while there was no `autoDelete` trigger no cleanup.
        const drop = row.settings.autoDelete === null ? endedRuns(storage, row).ended : [];
        const change = { id: row.id, patch, runs: { drop } };
        if (path === row.path) return this.#describe(await commit(storage, change));
        checkNameAndPath(storage.catalog, { ...row, ...patch });
        // Relocated files name the old path, so their index records are no longer valid.
        const isRelocated = rootsToRelocate(row, activeOf(storage, row)).size > 0;
        const directories = isRelocated
          ? [{ workspace: row.key, area: "files" as const, staleRecords: [ROOT] }]
          : [];
        await driverOf(row).move(storage, row, path, () => commit(storage, { ...change, directories }));
        return this.#describe(this.#row());
      });
    });
  }

  lookup(ref: Ref): Promise<Snapshot> {
    return this.#read((row) => describeStored(this.#storage, resolveRef(this.#storage.catalog, ref, row)));
  }

  changes(options: ChangesOptions & LiveDiffOptions = {}): AsyncIterable<Change> {
    return this.#storage.gate.iterate(liveChanges(this.#storage, () => this.#row(), options));
  }

  patch(options: PatchOptions & LiveDiffOptions = {}): Readable {
    return byteStream(
      this.#storage.gate,
      livePatch(this.#storage, () => this.#row(), options),
    );
  }

  resolve(path: string, options: LongCall & { area?: Area } = {}): Promise<Resolution | undefined> {
    return this.#storage.gate.call(async () => {
      check.options(options, { ...check.LONG_CALL, area: check.area });
      await recoverForRead(this.#storage, this.#row());
      return resolveLive(this.#storage, this.#row(), path, options);
    });
  }

  unapplied(): Promise<Api.Unapplied[]> {
    const { directories } = this.#storage.catalog;
    return this.#read(({ key }) =>
      AREAS.flatMap((area) =>
        directories.unapplied({ workspace: key, area }).map((row) => describeUnapplied(area, row)),
      ),
    );
  }

  repositories(options: { paths?: readonly string[] } = {}): Promise<Api.LiveRepository[]> {
    return this.#read((row) => {
      check.options(options, { paths: check.strings });
      return liveRepositories(this.#storage, row, options.paths);
    });
  }

  markCopied(options: Api.WriteCall = {}): Promise<void> {
    return this.#write(options, WRITE_CALL, (row) => markCopied(this.#storage, row));
  }

  watch(options: Api.WatchOptions = {}): Promise<Api.Watcher> {
    return this.#read(() => {
      check.options(options, WATCH_OPTIONS);
      if (options.snapshotWhenQuiet !== undefined) this.#storage.checkWritable();
      return watch(this.#storage, this, options);
    });
  }

  snapshot(options: Api.SnapshotOptions = {}): Promise<Api.SavedSnapshot> {
    const checks = {
      ...CAPTURE,
      name: check.name,
      description: check.text,
      labels: check.pairs,
      allowEmpty: check.flag,
      ifChanged: check.flag,
      skipDuplicate: check.flag,
      fromPause: check.flag,
    };
    return this.#write(options, checks, (row, call) => takeSnapshot(this.#storage, row, call));
  }

  revert(ref: Ref | null, options: Api.RevertOptions = {}): Promise<Api.RevertResult> {
    const checks = { ...RESTORE, paths: check.strings, undo: check.flag };
    // A whole revert can take the place of an interrupted one that recovery fails to finish. A partial one cannot.
    const skipsFailedRecovery = !options?.paths;
    return this.#write(options, checks, (row, call) => revert(this.#storage, row, ref, call), skipsFailedRecovery);
  }

  apply(ref: Ref, options: ApplyOptions = {}): Promise<ApplyResult> {
    const checks = {
      ...SCAN,
      force: check.flag,
      dryRun: check.flag,
      paths: check.strings,
      base: check.orNull(check.ref),
      onConflict: check.oneOf("fail", "markers", "ours", "theirs"),
    };
    return this.#write(options, checks, (row, call) => apply(this.#storage, row, ref, call));
  }

  undo(options: Api.UndoOptions = {}): Promise<Api.RevertResult> {
    return this.#write(
      options,
      { ...RESTORE, id: check.text },
      (row, call) => undo(this.#storage, row, call),
      true,
    );
  }

  undoPoints(): Promise<Api.UndoPoint[]> {
    return this.#read((row) => undoPoints(this.#storage, row).map(describePoint));
  }

  fork(options: Api.ForkOptions = {}): Promise<Api.Workspace> {
    const checks = {
      ...WRITE_CALL,
      ...HOOKS,
      allowUnstable: check.flag,
      relocate: check.flag,
      name: check.name,
      path: check.pathOnHost,
      labels: check.pairs,
    };
    return this.#write(
      options,
      checks,
      async (row, call) => new WorkspaceHandle(this.#storage, await forkWorkspace(this.#storage, row, call)),
    );
  }

  setDefault(ref: Ref | null, options: Api.WriteCall = {}): Promise<Api.WorkspaceInfo> {
    return this.#write(options, WRITE_CALL, async (row) => {
      const patch = { default: ref === null ? null : resolveRef(this.#storage.catalog, ref, row).id };
      return this.#describe(await commit(this.#storage, { id: row.id, patch }));
    });
  }

  cleanup(options: Api.CleanupOptions = {}): Promise<Api.CleanupResult> {
    const checks = {
      ...WRITE_CALL,
      to: check.oneOf("default", "active"),
      deleteSnapshots: check.flag,
      force: check.flag,
      touch: check.flag,
      dryRun: check.flag,
      state: check.flag,
      undo: check.flag,
    };
    return this.#write(options, checks, (row) => cleanup(this.#storage, row, options));
  }

  /** A run changes no file, so it needs the writer lease only if an `autoDelete` is pending. */
  start(options: Api.WriteCall & { pid?: number } = {}): Promise<Api.Run> {
    const storage = this.#storage;
    return storage.change(() => {
      check.options(options, { ...WRITE_CALL, pid: check.count });
      return withWorkspaceLock(storage, this.#row(), options.signal, async () =>
        this.#run(await startRun(storage, await recovered(storage, this.id), options), options.writer),
      );
    });
  }

  runs(): Promise<Api.Run[]> {
    return this.#read((row) =>
      liveRuns(this.#storage.context, row)
        .sort((a, b) => a.startedAt - b.startedAt)
        .map((run) => this.#run(run)),
    );
  }

  #run({ id, pid, startedAt }: RunRow, startedBy?: Api.Writer): Api.Run {
    const storage = this.#storage;
    const stop = async (options: Api.WriteCall): Promise<void> => {
      check.options(options, WRITE_CALL);
      const needsCleanup = await storage.transact(endRun, { workspace: this.id, id });
      storage.leases.release("run", id);
      // A hook cannot wait for the lock that its caller holds, so the cleanup stays pending, as after a kill.
      if (!needsCleanup || isInHook(this)) return;
      const writer = options.writer ?? (WriterLease.isHeld(storage, startedBy) ? startedBy : undefined);
      await withWorkspaceLock(storage, this, options.signal, async () => {
        const row = await recover(storage, this.id);
        if (row) await cleanUpAfterRuns(storage, row, { ...options, writer });
      });
    };
    const run: Api.Run = {
      id,
      pid,
      startedAt: new Date(startedAt).toISOString(),
      stop: (options = {}) => storage.change(() => stop(options)),
      [Symbol.asyncDispose]: () => run.stop(),
    };
    return publishCalls("run", run, () => this.#subject());
  }

  pause(options: Api.CaptureOptions = {}): Promise<Api.WorkspaceInfo> {
    return this.#write(options, CAPTURE, async (row, call) =>
      this.#describe(await pause(this.#storage, row, call)),
    );
  }

  resume(options: Api.WriteCall & { state?: boolean } = {}): Promise<Api.WorkspaceInfo> {
    return this.#write(options, { ...WRITE_CALL, state: check.flag }, async (row) =>
      this.#describe(await resume(this.#storage, row, options)),
    );
  }

  acquireWriter(options: LongCall = {}): Promise<Api.Writer> {
    return this.#write(
      options,
      check.LONG_CALL,
      async () =>
        publishCalls("writer", new WriterLease(this.#storage.leases.take("writer", this.id)), () =>
          this.#subject(),
        ),
      true,
    );
  }
}
