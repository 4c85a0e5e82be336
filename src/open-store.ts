/** Wires the parts into a Store. */

import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import * as check from "./api/check.js";
import type { Ref, Size } from "./api/common.js";
import type { ExportOptions, ExportResult, ImportOptions, ImportResult } from "./api/images.js";
import type { Store, StoreOptions } from "./api/store.js";
import { failure, VarveError } from "./errors.js";
import { collect } from "./gc/collect.js";
import { prune } from "./gc/prune.js";
import { AutoPrune, applyRetention } from "./gc/retention.js";
import { usage } from "./gc/usage.js";
import { parseAge, parseSize } from "./layers/encoding/units.js";
import { threadsThatFit } from "./platform/address-space.js";
import { publishCalls, published } from "./platform/diagnostics.js";
import { type Disk, realDisk } from "./platform/disk.js";
import type { FailpointHandler } from "./platform/failpoints.js";
import { native } from "./platform/native.js";
import { catchingStreamErrors } from "./platform/stream-errors.js";
import { repairStore } from "./repair/repair.js";
import { verifyStore } from "./repair/verify.js";
import { STORAGES, storageOf } from "./store/internals.js";
import { writeQuota } from "./store/quota/file.js";
import { Storage } from "./store/storage.js";
import { KEEP_RULES } from "./store/workspaces/retention.js";
import { keyText } from "./transfer/encryption/key.js";
import { exportSnapshots } from "./transfer/export.js";
import { importSnapshots } from "./transfer/import.js";
import { resolveWorkspace } from "./tree/refs.js";
import { StoreSnapshots, storeTemplates } from "./tree/snapshots.js";
import { canonicalPath } from "./workspace/paths.js";
import { finishCopyingOut } from "./workspace/recover.js";
import { storeWorkspaces } from "./workspace/workspaces.js";

/** Each worker costs about 60 MiB at its busiest. */
const MAX_DEFAULT_THREADS = 4;
/** SQLite opens no path over 512 bytes. This leaves room for the names of the files that repair makes. */
const MAX_PATH_BYTES = 480;
const DEFAULT_LOCK_TIMEOUT_MS = 30_000;

/** The dependencies that tests can replace. */
export interface Seams {
  disk?: Disk;
  failpoint?: FailpointHandler;
}

const GC_OPTIONS = { ...check.LONG_CALL, dryRun: check.flag, thorough: check.flag, cacheBytes: check.size };

const PRUNE_POLICY = {
  ...check.LONG_CALL,
  ...KEEP_RULES,
  keepNone: check.flag,
  includeNamed: check.flag,
  workspace: check.text,
  destroyed: check.flag,
  dryRun: check.flag,
};

const REPAIR_OPTIONS = {
  ...check.LONG_CALL,
  from: check.rule(
    "an array of paths and open remotes",
    (value) =>
      Array.isArray(value) &&
      value.every((each) => (typeof each === "string" ? each !== "" : typeof each?.pull === "function")),
  ),
  key: keyText,
  rebuild: check.flag,
};

function setQuota(storage: Storage, quotaBytes: Size | null): Promise<void> {
  check.orNull(check.size)(quotaBytes, "quotaBytes");
  return writeQuota(storage, quotaBytes === null ? null : parseSize(quotaBytes));
}

function assemble(storage: Storage): Store {
  const changeUnlessDryRun = <Result>(
    options: { dryRun?: boolean },
    work: () => Promise<Result>,
  ): Promise<Result> => (options?.dryRun === true ? storage.gate.call(work) : storage.change(work));
  const subject = () => ({ store: storage.layout.root });
  const store: Store = {
    path: storage.layout.root,
    workspaces: publishCalls("workspaces", storeWorkspaces(storage), subject),
    snapshots: publishCalls("snapshots", new StoreSnapshots(storage), subject),
    templates: publishCalls("templates", storeTemplates(storage), subject),
    gc: (options = {}) =>
      changeUnlessDryRun(options, () => {
        check.options(options, GC_OPTIONS);
        return collect(storage, options);
      }),
    prune: (policy = {}) =>
      changeUnlessDryRun(policy, () => {
        check.options(policy, PRUNE_POLICY);
        return prune(storage, policy);
      }),
    applyRetention: (options = {}) =>
      storage.change(() => {
        check.options(options, { ...check.LONG_CALL, workspace: check.text });
        const [{ workspace, ...call }, { catalog }] = [options, storage];
        const rows = workspace === undefined ? catalog.workspaces.all() : [resolveWorkspace(catalog, workspace)];
        return applyRetention(storage, rows, call);
      }),
    usage: (options = {}) =>
      storage.gate.call(() => {
        check.options(options, {
          ...check.LONG_CALL,
          snapshots: check.strings,
          pricePerGbMonth: check.amount,
          freeAllowance: check.size,
        });
        return usage(storage, options);
      }),
    setQuota: (quotaBytes) => storage.gate.callWithoutCatalog(() => setQuota(storage, quotaBytes)),
    verify: (options = {}) =>
      storage.gate.callWithoutCatalog(async () => {
        check.options(options, { ...check.LONG_CALL, full: check.flag });
        return verifyStore(storage, options);
      }),
    repair: (options = {}) =>
      storage.gate.callWithoutCatalog(async () => {
        check.options(options, REPAIR_OPTIONS);
        storage.checkWritable();
        return repairStore(store, storage, options);
      }),
    close: () => storage.close(),
    [Symbol.asyncDispose]: () => store.close(),
  };
  return publishCalls("store", store, subject);
}

async function checkPathLength(path: string): Promise<void> {
  if (Buffer.byteLength(await canonicalPath(path)) <= MAX_PATH_BYTES) return;
  const message = `A store's path is limited to ${MAX_PATH_BYTES} bytes, with symlinks resolved. Choose a shorter one.`;
  throw new VarveError("LIMIT_EXCEEDED", message, { limit: "store-path", max: MAX_PATH_BYTES, path });
}

export async function openStoreOver(seams: Seams, path: string, options: StoreOptions = {}): Promise<Store> {
  check.pathOnHost(path, "path");
  check.options(options, {
    readOnly: check.flag,
    quotaBytes: check.orNull(check.size),
    threads: check.count,
    lockTimeout: check.age,
    autoPrune: check.flag,
  });
  try {
    // If the addon cannot be loaded, fail before anything is written.
    native();
    await checkPathLength(path);
    const storage = await Storage.open(resolve(path), {
      readOnly: options.readOnly ?? false,
      threads: threadsThatFit(options.threads ?? Math.min(availableParallelism(), MAX_DEFAULT_THREADS)),
      lockTimeoutMs: parseAge(options.lockTimeout ?? DEFAULT_LOCK_TIMEOUT_MS),
      disk: seams.disk ?? realDisk,
      failpoint: seams.failpoint,
      workerUrl: new URL("./worker.cjs", import.meta.url),
    });
    if (options.quotaBytes !== undefined)
      await setQuota(storage, options.quotaBytes).catch((error) =>
        storage.close().then(() => Promise.reject(error)),
      );
    // This fails in a store that is read-only or needs repair, and such a store must still open.
    await finishCopyingOut(storage).catch(() => {});
    if (options.autoPrune !== false) AutoPrune.attach(storage);
    const store = assemble(storage);
    STORAGES.set(store, storage);
    return store;
  } catch (error) {
    throw failure(error, "open the store", path);
  }
}

/**
 * Opens the store in a directory, creating the store if the directory is missing or empty. Many processes may have
 * a store open. If the catalog is lost or unreadable, every call but `verify`, `repair` and `close` fails with
 * `CORRUPT_DATA`.
 */
export function openStore(path: string, options?: StoreOptions): Promise<Store> {
  const store = typeof path === "string" ? resolve(path) : null;
  return published("openStore", { store }, () => openStoreOver({}, path, options));
}

/**
 * Writes snapshots to a file or a stream. A file appears atomically. A stream is ended on success, and destroyed on
 * failure.
 */
export async function exportImage(
  store: Store,
  refs: Ref | readonly Ref[],
  to: string | NodeJS.WritableStream,
  options: ExportOptions = {},
): Promise<ExportResult> {
  return catchingStreamErrors(to, () => {
    const storage = storageOf(store);
    return published("exportImage", { store: store.path }, () =>
      storage.gate.call(() => exportSnapshots(storage, refs, to, options)),
    );
  });
}

/**
 * Adds the snapshots in a file, a stream or an OCI layout directory, atomically. A stream is destroyed on failure.
 */
export async function importImage(
  store: Store,
  from: string | AsyncIterable<Uint8Array>,
  options: ImportOptions = {},
): Promise<ImportResult> {
  return catchingStreamErrors(from, () => {
    const storage = storageOf(store);
    return published("importImage", { store: store.path }, () =>
      storage.change(() => importSnapshots(storage, from, options)),
    );
  });
}
