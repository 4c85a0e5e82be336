/**
 * Creates a workspace. Its files are staged under a "create" journal, which recovery rolls back. The journal then
 * changes to "land" (install), after which the files are moved into place, by recovery if necessary.
 */

import { mkdirSync } from "node:fs";
import { readdir, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { LongCall } from "../../api/common.js";
import type { DriverName } from "../../api/workspaces.js";
import { errnoOf, failure, invalid, quote, throwIfAborted } from "../../errors.js";
import type { StageOutput } from "../../files/checkout/items.js";
import { checkOut } from "../../files/checkout/staging.js";
import { handleOf, stagingNameOf } from "../../files/directory.js";
import { NO_RULES } from "../../files/ignore/rules.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { isContent } from "../../platform/disk.js";
import { newId } from "../../platform/ids.js";
import { bootId } from "../../platform/processes.js";
import type { DirectoryAccess, SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Settings, WorkspaceRow } from "../../store/catalog/workspaces.js";
import { statePathOf, workspaceDirectoryOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { withWorkspaceLock } from "../../store/workspaces/lock.js";
import { liveVectorOf, vectorOf } from "../../tree/vectors.js";
import { type Commit, checkNameAndPath, commit, registerWorkspace } from "../commit.js";
import type { InitialContent, Prepared } from "../drivers/driver.js";
import { asUpdate } from "../drivers/driver.js";
import { driverOf } from "../drivers/index.js";
import { workspacePath } from "../paths.js";
import { recoverAbandoned } from "../recover.js";
import { replacesAccess } from "../root-access.js";
import { markForkPoint } from "./fork-point.js";
import { abandonCreation, installWorkspace } from "./install.js";

/** How to write the files of a snapshot whose pages are in the store, and whose chunks may not be yet. */
interface Storing extends Pick<LongCall, "onProgress">, Pick<InitialContent, "checkOut"> {
  /** Resolves once all are. */
  stored: Promise<void>;
}

/** For a workspace whose snapshot is added to the store by the same call. */
export interface Arriving {
  /** Stores the snapshot's content, and calls `write` as soon as files can be written. */
  whileStoring(write: (storing: Storing) => Promise<void>): Promise<void>;
  /** Commits the change together with the snapshot, which it makes active. */
  commit(change: Commit): Promise<WorkspaceRow>;
}

export interface NewWorkspace {
  name?: string;
  path?: string;
  settings: Settings;
  driver: DriverName;
  origin?: SnapshotRow;
  arriving?: Arriving;
  seed: InitialContent;
  /** Whether the snapshot's state is restored too. */
  withState?: boolean;
  keepsBytes: boolean;
  /** The mode and owner for the workspace's root directory. */
  directory?: DirectoryAccess;
}

export async function create(storage: Storage, spec: NewWorkspace, call: LongCall): Promise<WorkspaceRow> {
  const driver = driverOf(spec);
  driver.mount?.checkSupport();
  await recoverAbandoned(storage);
  const { row: planned, exists } = await newRow(storage, spec);

  return withWorkspaceLock(storage, planned, call.signal, async () => {
    await storage.failpoint("create:register");
    const row = await storage.transact(registerWorkspace, planned);
    const creation = new Creation(storage, row, spec);
    let created: WorkspaceRow;
    try {
      await creation.makeDirectories(exists);
      const prepared = await creation.prepareFiles(call);
      const committed = await creation.commit(prepared, await creation.restoreState(call), call);
      created = await installWorkspace(storage, committed, !driver.mount && prepared.lacksGit);
    } catch (error) {
      await creation.abandon();
      throw error;
    } finally {
      creation.release();
    }
    const { original } = spec.seed;
    return original ? markForkPoint(storage, original.row, created) : created;
  });
}

/** Lists a directory, or returns undefined if it is missing. */
async function listIfThere(path: string): Promise<string[] | undefined> {
  try {
    return await readdir(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    if (errnoOf(error) !== "ENOTDIR") throw failure(error, "read the directory", path);
    throw invalid(`${quote(path)} is not a directory. Choose another path.`, { reason: "not-a-directory", path });
  }
}

function checkEmpty(path: string, present: string[] | undefined): void {
  if (!present?.some(isContent)) return;
  throw invalid(`${quote(path)} is not empty. Choose a missing or empty directory.`, {
    reason: "not-empty",
    path,
  });
}

/** Throws if a fork could not be made there now, for a caller that has much to do before it makes one. */
export async function checkDestination(
  storage: Storage,
  given: Pick<NewWorkspace, "name" | "path">,
): Promise<void> {
  await recoverAbandoned(storage);
  const id = newId();
  const path = given.path === undefined ? "" : await workspacePath(storage, given.path);
  if (path) checkEmpty(path, await listIfThere(path));
  checkNameAndPath(storage.catalog, { id, name: given.name ?? id, path, managed: !path });
}

/** Validates the path, and returns the new row and whether its directory exists. */
async function newRow(
  storage: Storage,
  spec: NewWorkspace,
): Promise<{ row: Omit<WorkspaceRow, "key">; exists: boolean }> {
  const id = newId();
  const { name = id, settings, driver, origin, seed, directory } = spec;
  const forked = (seed.snapshot ?? seed.original) !== undefined;
  const path =
    spec.path === undefined
      ? join(workspaceDirectoryOf(storage.layout, id), "files")
      : await workspacePath(storage, spec.path);
  const present = await listIfThere(path);
  if (forked) checkEmpty(path, present);
  // Stage beside a missing directory, so that it appears in one rename. Stage inside an existing directory, since
  // it may be a mount point.
  const staging = forked ? join(present ? path : dirname(path), stagingNameOf({ id })) : null;
  const row: Omit<WorkspaceRow, "key"> = {
    id,
    name,
    path,
    active: origin?.id ?? null,
    default: null,
    origin: origin?.id ?? null,
    journal: { kind: "create", staging },
    originFamily: origin?.family ?? null,
    forked,
    vector: seed.original ? liveVectorOf(storage.catalog, seed.original.row) : vectorOf(seed.snapshot),
    keepsBytes: spec.keepsBytes,
    inheritsAccess: forked && (!present || (directory !== undefined && replacesAccess(path, directory))),
    spared: seed.original?.row.spared,
    driver,
    managed: spec.path === undefined,
    createdAt: Date.now(),
    settings,
    pause: null,
    checkoutBoot: null,
    recovery: null,
  };
  return { row, exists: present !== undefined };
}

/** The steps of `create`, and the state needed to roll them back. */
class Creation {
  readonly #storage: Storage;
  readonly #row: WorkspaceRow;
  readonly #spec: NewWorkspace;
  /** The topmost directory that this call created on the workspace's path. */
  #firstMade: string | undefined;
  #directoriesSynced: Promise<unknown> | undefined;
  #prepared: Prepared | undefined;
  #isCommitted = false;

  constructor(storage: Storage, row: WorkspaceRow, spec: NewWorkspace) {
    this.#storage = storage;
    this.#row = row;
    this.#spec = spec;
  }

  /** Creates the workspace's directory in the store, and the parents of its path. */
  async makeDirectories(exists: boolean): Promise<void> {
    const [{ layout, options }, { id, path }] = [this.#storage, this.#row];
    await this.#storage.failpoint("create:prepare");
    await options.disk.createDirectory(statePathOf(layout, id));
    if (!exists) this.#firstMade = mkdirSync(dirname(path), { recursive: true, mode: 0o755 }) ?? path;
    const parents = [layout.workspaces, workspaceDirectoryOf(layout, id)];
    this.#directoriesSynced = Promise.all(parents.map((parent) => options.disk.syncDirectory(parent)));
    // `commit` awaits this promise and reports its failure.
    this.#directoriesSynced.catch(() => {});
  }

  async prepareFiles(call: LongCall): Promise<Prepared> {
    const { seed, arriving } = this.#spec;
    const driver = driverOf(this.#row);
    const prepare = async (content: InitialContent, own: LongCall): Promise<void> => {
      this.#prepared = await driver.prepare(this.#storage, this.#row, content, own);
    };
    if (!arriving) await prepare(seed, call);
    await arriving?.whileStoring(async ({ checkOut, stored, onProgress }) => {
      if (driver.mount) return stored.then(() => prepare(seed, call));
      return prepare({ ...seed, checkOut }, { ...call, onProgress });
    });
    return this.#prepared as Prepared;
  }

  async restoreState(call: LongCall): Promise<StageOutput | undefined> {
    const { snapshot } = this.#spec.seed;
    if (!snapshot || !this.#spec.withState) return undefined;
    const state = handleOf(statePathOf(this.#storage.layout, this.#row.id));
    return checkOut(
      this.#storage,
      rootsOf(snapshot).state,
      { ...NO_RULES, trusted: snapshot.trusted },
      state,
      call,
    );
  }

  async commit(prepared: Prepared, state: StageOutput | undefined, { signal }: LongCall): Promise<WorkspaceRow> {
    const row = this.#row;
    await this.#directoriesSynced;
    throwIfAborted(signal);
    const directory = row.inheritsAccess ? this.#spec.directory : undefined;
    const checkoutBoot = prepared.isUnsynced || state ? bootId() : null;
    const patch = { ...prepared.patch, journal: { ...prepared.patch.journal, directory }, checkoutBoot };
    const directories = [asUpdate(row, "files", prepared), ...(state ? [asUpdate(row, "state", state)] : [])];
    await this.#storage.failpoint("create:commit");
    const change = { id: row.id, patch, directories };
    const committed = await (this.#spec.arriving?.commit(change) ?? commit(this.#storage, change));
    this.#isCommitted = true;
    return committed;
  }

  async abandon(): Promise<void> {
    const [row, firstMade] = [this.#row, this.#firstMade];
    // A mount can be rolled back, but files that were moved into place cannot. The next use finishes the install.
    if (this.#isCommitted && !driverOf(row).mount) return;
    // If this fails too, the journal remains, and a later call recovers from it.
    await abandonCreation(this.#storage, { ...row, ...this.#prepared?.patch }).catch(() => {});
    for (let at = row.path; firstMade !== undefined && at.length >= firstMade.length; at = dirname(at))
      await rmdir(at).catch(() => {});
  }

  release(): void {
    this.#prepared?.release?.();
  }
}
