/** Copies snapshots from a remote into a store. None is committed until all have been checked. */
import * as check from "../../api/check.js";
import type { LongCall, Ref } from "../../api/common.js";
import type { ImportResult } from "../../api/images.js";
import type { PullOptions, PullResult } from "../../api/remote.js";
import type { Snapshot } from "../../api/snapshots.js";
import { corrupt } from "../../errors.js";
import type { Hash } from "../../layers/packs/object.js";
import { totalLength } from "../../layers/walk.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { commitSnapshots, existing } from "../commit.js";
import { destination, type Incoming, receiveAsWorkspace, type WhileStoring } from "../destination.js";
import { earlyCheckOut, LARGE_FILE_BYTES, PendingObjects } from "../early-checkout.js";
import { checkSizes } from "../limits.js";
import type { StagedObjects } from "../staged-objects.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import { type Download, planDownload } from "./download.js";
import type { Epoch } from "./epoch.js";
import { withDetails } from "./errors.js";
import { Histories, recordWithin } from "./histories.js";
import type { History } from "./history-format.js";
import { findRecord, lookingFor, nearestAncestor } from "./refs.js";

/** While files are being written, what has arrived is synced and put in the catalog in steps of this size. */
const STEP_BYTES = 8 * 1024 * 1024;

export const PULL_OPTIONS = {
  ...check.LONG_CALL,
  trusted: check.flag,
  maxEntries: check.count,
  maxBytes: check.size,
  history: check.flag,
  to: destination,
};

/** The snapshots to pull, with their records and the epoch in which those were found. */
interface PullSource extends Incoming {
  epoch: Epoch;
  records: RemoteRecord[];
}

function sourceOf(
  epoch: Epoch,
  records: RemoteRecord[],
  tip: RemoteRecord,
  workspace?: Incoming["workspace"],
): PullSource {
  return { epoch, records, snapshots: records.map(({ snapshot }) => snapshot), tip: tip.snapshot, workspace };
}

/** Ancestors may have been pushed one by one, or in histories. The nearest history says what the workspace was. */
async function withHistory(epoch: Epoch, tip: RemoteRecord): Promise<PullSource> {
  const chain = new Map<string, RemoteRecord>();
  let workspace: Incoming["workspace"] = null;
  let other: RemoteRecord | undefined;
  for (let at: RemoteRecord | undefined = tip; at; at = await nearestAncestor(epoch, at)) {
    const { id, workspace: takenBy } = at.snapshot;
    if (chain.has(id)) throw corrupt("a snapshot is its own ancestor", { snapshot: id });
    chain.set(id, at);
    // A fork that was pushed without history does not get the settings of the workspace that it came from.
    const history: History | undefined =
      workspace || takenBy !== tip.snapshot.workspace ? undefined : await Histories.of(epoch).get(at);
    if (!history?.content.workspace) continue;
    workspace = history.content.workspace;
    const selected = history.snapshots.get(workspace.default ?? "");
    other = selected && recordWithin(at, history, history.withAncestors(selected));
  }
  const records = [...chain.values()].reverse();
  return sourceOf(epoch, other && !chain.has(other.snapshot.id) ? [...records, other] : records, tip, workspace);
}

/** The remote's index and caches are local to this function, so that their memory can be freed before the audit. */
async function downloadAll(
  storage: Storage,
  session: WriteSession,
  source: PullSource,
  call: LongCall,
): Promise<StagedObjects> {
  const { missing, staged, fetch } = await planDownload(storage, session, source.epoch, source.records, call);
  await fetch(missing.map(({ hash }) => hash));
  return staged;
}

/** Fetches the pages first, and the chunks of large files last, in the order in which they will be written. */
async function downloadInSteps(
  session: WriteSession,
  { missing, fetch }: Download,
  pending: PendingObjects,
): Promise<void> {
  const written: Hash[] = [];
  let [registeredBytes, registering] = [0, Promise.resolve()];
  const register = (): Promise<void> => {
    registeredBytes = session.storedBytes;
    registering = registering.then(async () => {
      const hashes = written.splice(0);
      if (hashes.length > 0) await session.register();
      pending.stored(hashes);
    });
    registering.catch((error) => pending.fail(error));
    return registering;
  };
  // Registered packs outlast a failure, and must not then use up a quota.
  const mayRegister = await session.surelyFits(totalLength(missing));
  const onWritten = (hashes: Hash[]): void => {
    for (const hash of hashes) written.push(hash);
    if (mayRegister && session.storedBytes - registeredBytes >= STEP_BYTES) register();
  };
  const [pages, small, large] = [[] as Hash[], [] as Hash[], new Set<Hash>()];
  for (const { hash, isPage, fileSize = 0 } of missing) {
    if (!isPage && fileSize > LARGE_FILE_BYTES) large.add(hash);
    else (isPage ? pages : small).push(hash);
  }
  for (const hashes of [pages, small]) {
    await fetch(hashes, onWritten);
    if (mayRegister) register();
  }
  const first = [...pending.largeLeaves.values()].flat().filter((hash) => large.has(hash));
  await fetch([...new Set([...first, ...large])], onWritten, true);
  await register();
}

function whileDownloading(
  storage: Storage,
  session: WriteSession,
  source: PullSource,
  call: LongCall,
): WhileStoring {
  const { epoch, records, snapshots } = source;
  return async (write) => {
    const download = await planDownload(storage, session, epoch, records, call);
    const { missing, staged } = download;
    const pending = new PendingObjects(missing);
    await staged.expect(missing);
    let isDownloaded = false;
    const downloading = downloadInSteps(session, download, pending).then(() => {
      isDownloaded = true;
    });
    downloading.catch((error) => pending.fail(error));
    try {
      await pending.untilStored(missing.filter(({ isPage }) => isPage).map(({ hash }) => hash));
      const findings = await staged.audit(snapshots);
      // Progress is that of one phase at a time.
      const onProgress: LongCall["onProgress"] = (progress) => isDownloaded && call.onProgress?.(progress);
      await write({ checkOut: earlyCheckOut(staged, pending), stored: downloading, onProgress });
      await downloading;
      return findings;
    } catch (error) {
      epoch.client.cancel();
      await downloading.catch(() => {});
      throw error;
    }
  };
}

async function receive(
  storage: Storage,
  session: WriteSession,
  source: PullSource,
  options: PullOptions,
): Promise<ImportResult> {
  const { to } = options;
  if (to !== undefined)
    return receiveAsWorkspace(storage, session, source, whileDownloading(storage, session, source, options), {
      ...options,
      to,
    });
  const staged = await downloadAll(storage, session, source, options);
  const findings = await staged.audit(source.snapshots);
  return { ...(await commitSnapshots(storage, session, staged, source.snapshots, options)), ...findings };
}

export async function pull(client: Client, storage: Storage, ref: Ref, options: PullOptions): Promise<PullResult> {
  const source = await lookingFor(client, ref, async (epoch) => {
    const record = await findRecord(epoch, ref);
    if (options.history) return withHistory(epoch, record);
    const alone = { ...record, snapshot: record.within?.history.withAncestors(record.snapshot) ?? record.snapshot };
    return sourceOf(epoch, [alone], alone);
  });
  const { id } = source.tip;
  checkSizes(source.snapshots, options);
  const isNew = source.snapshots.filter((snapshot) => !existing(storage.catalog, snapshot)).length > 0;
  const { snapshots, added, storedBytes, privileged, workspace } = await WriteSession.run(
    storage,
    { enforcesQuota: isNew, atomic: true },
    (session) =>
      receive(storage, session, source, { ...options, signal: client.signal }).catch((error) => {
        throw withDetails(error, { snapshot: id });
      }),
  );
  return {
    snapshot: snapshots.find((each) => each.id === id) as Snapshot,
    added: added.length > 0,
    storedBytes,
    ...(options.history && { history: snapshots.map((each) => each.id) }),
    ...(privileged && { privileged }),
    ...(workspace && { workspace }),
    ...client.traffic,
  };
}
