/**
 * Makes a workspace. Its files are built out of sight under the journal "create", which recovery undoes. Then the journal
 * says "land", and they are put in place, crash or not.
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
import { homeOf, statePathOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { withWorkspaceLock } from "../../store/workspaces/lock.js";
import { liveVectorOf, vectorOf } from "../../tree/vectors.js";
import { commit, registerWorkspace } from "../commit.js";
import type { InitialContent, Prepared } from "../drivers/driver.js";
import { asUpdate } from "../drivers/driver.js";
import { driverOf } from "../drivers/index.js";
import { workspacePath } from "../paths.js";
import { recoverAbandoned } from "../recover.js";
import { replacesAccess } from "../root-access.js";
import { markForkPoint } from "./fork-point.js";
import { abandonCreation, installWorkspace } from "./install.js";

export interface NewWorkspace {
  name?: string;
  path?: string;
  settings: Settings;
  driver: DriverName;
  origin?: SnapshotRow;
  seed: InitialContent;
  /** Whether the origin's state is restored too. */
  withState?: boolean;
  keepsBytes: boolean;
  /** What its own directory is to have. */
  directory?: DirectoryAccess;
}

export async function create(storage: Storage, blueprint: NewWorkspace, call: LongCall): Promise<WorkspaceRow> {
  const driver = driverOf(blueprint);
  driver.mount?.checkSupport();
  await recoverAbandoned(storage);
  const { row: planned, exists } = await newRow(storage, blueprint);

  return withWorkspaceLock(storage, planned, call.signal, async () => {
    await storage.failpoint("create:register");
    const row = await storage.transact(registerWorkspace, planned);
    const creation = new Creation(storage, row, blueprint);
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
    const { original } = blueprint.seed;
    return original ? markForkPoint(storage, original.row, created) : created;
  });
}

/** The names in a directory; undefined if it is missing. */
async function listIfThere(path: string): Promise<string[] | undefined> {
  try {
    return await readdir(path);
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    if (errnoOf(error) !== "ENOTDIR") throw failure(error, "read the directory", path);
    throw invalid(`${quote(path)} is not a directory. Choose another path.`, { reason: "not-a-directory", path });
  }
}

/** Checks the path, and says whether its directory exists. */
async function newRow(
  storage: Storage,
  blueprint: NewWorkspace,
): Promise<{ row: Omit<WorkspaceRow, "key">; exists: boolean }> {
  const id = newId();
  const { name = id, settings, driver, origin, seed, directory } = blueprint;
  const forked = (seed.snapshot ?? seed.original) !== undefined;
  const path =
    blueprint.path === undefined
      ? join(homeOf(storage.layout, id), "files")
      : await workspacePath(storage, blueprint.path);
  const present = await listIfThere(path);
  if (forked && present?.some(isContent)) {
    const message = `${quote(path)} is not empty. Fork to a missing or empty directory.`;
    throw invalid(message, { reason: "not-empty", path });
  }
  // Beside a missing directory, which then appears in one rename; inside one that exists, which may be a mount.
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
    vector: seed.original ? liveVectorOf(storage.catalog, seed.original.row) : vectorOf(origin),
    keepsBytes: blueprint.keepsBytes,
    inheritsAccess: forked && (!present || (directory !== undefined && replacesAccess(path, directory))),
    spared: seed.original?.row.spared,
    driver,
    managed: blueprint.path === undefined,
    createdAt: Date.now(),
    settings,
    pause: null,
    checkoutBoot: null,
    recovery: null,
  };
  return { row, exists: present !== undefined };
}

/** The steps of `establish`, and what it takes to undo them. */
class Creation {
  readonly #storage: Storage;
  readonly #row: WorkspaceRow;
  readonly #blueprint: NewWorkspace;
  /** The topmost directory that was made on the way to the workspace's. */
  #firstMade: string | undefined;
  #homeSynced: Promise<unknown> | undefined;
  #prepared: Prepared | undefined;
  #isCommitted = false;

  constructor(storage: Storage, row: WorkspaceRow, blueprint: NewWorkspace) {
    this.#storage = storage;
    this.#row = row;
    this.#blueprint = blueprint;
  }

  /** The workspace's home in the store, and the directories above its path. */
  async makeDirectories(exists: boolean): Promise<void> {
    const [{ layout, options }, { id, path }] = [this.#storage, this.#row];
    await this.#storage.failpoint("create:prepare");
    await options.disk.createDirectory(statePathOf(layout, id));
    if (!exists) this.#firstMade = mkdirSync(dirname(path), { recursive: true, mode: 0o755 }) ?? path;
    const homes = [layout.workspaces, homeOf(layout, id)];
    this.#homeSynced = Promise.all(homes.map((home) => options.disk.syncDirectory(home)));
    // The failure is met before the commit.
    this.#homeSynced.catch(() => {});
  }

  async prepareFiles(call: LongCall): Promise<Prepared> {
    this.#prepared = await driverOf(this.#row).prepare(this.#storage, this.#row, this.#blueprint.seed, call);
    return this.#prepared;
  }

  async restoreState(call: LongCall): Promise<StageOutput | undefined> {
    const { origin, withState } = this.#blueprint;
    if (!origin || !withState) return undefined;
    const state = handleOf(statePathOf(this.#storage.layout, this.#row.id));
    return checkOut(this.#storage, rootsOf(origin).state, { ...NO_RULES, trusted: origin.trusted }, state, call);
  }

  async commit(prepared: Prepared, state: StageOutput | undefined, { signal }: LongCall): Promise<WorkspaceRow> {
    const row = this.#row;
    await this.#homeSynced;
    throwIfAborted(signal);
    const directory = row.inheritsAccess ? this.#blueprint.directory : undefined;
    const checkoutBoot = prepared.isUnsynced || state ? bootId() : null;
    const patch = { ...prepared.patch, journal: { ...prepared.patch.journal, directory }, checkoutBoot };
    const directories = [asUpdate(row, "files", prepared), ...(state ? [asUpdate(row, "state", state)] : [])];
    await this.#storage.failpoint("create:commit");
    const committed = await commit(this.#storage, { id: row.id, patch, directories });
    this.#isCommitted = true;
    return committed;
  }

  async abandon(): Promise<void> {
    const [row, firstMade] = [this.#row, this.#firstMade];
    // A mount can be undone, but files that have been moved into place cannot. The next use then finishes the rest.
    if (this.#isCommitted && !driverOf(row).mount) return;
    // If this fails too, the journal is still there for the next call that finds it.
    await abandonCreation(this.#storage, { ...row, ...this.#prepared?.patch }).catch(() => {});
    for (let at = row.path; firstMade !== undefined && at.length >= firstMade.length; at = dirname(at))
      await rmdir(at).catch(() => {});
  }

  release(): void {
    this.#prepared?.release?.();
  }
}
