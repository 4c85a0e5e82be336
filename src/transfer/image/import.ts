/** Imports a varve image in one sequential pass. Nothing is committed until all of it has been checked. */

import { createHash } from "node:crypto";
import type { ImportOptions, ImportResult } from "../../api/images.js";
import { corrupt, VarveError } from "../../errors.js";
import { MarkSet } from "../../gc/mark.js";
import { contentRoot } from "../../gc/roots.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { FRAME_HEADER_BYTES, readFrameHeader } from "../../layers/packs/frame.js";
import { NO_HASH } from "../../layers/packs/object.js";
import {
  checkPackHeader,
  INDEX_MARK,
  PACK_HEADER_BYTES,
  PackLayout,
  type PlacedFrame,
} from "../../layers/packs/pack.js";
import { TaskGroup } from "../../platform/task-group.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import { footerOf } from "../../store/packs/footer.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { holdAll } from "../../tree/holds.js";
import { commitSnapshots, existing } from "../commit.js";
import { receiveAsWorkspace, type WhileStoring } from "../destination.js";
import { asImageError, asInputError } from "../errors.js";
import type { Input } from "../input.js";
import { checkSizes, SizeBudget } from "../limits.js";
import type { SnapshotManifest } from "../manifest.js";
import { receiveFrames } from "../receive.js";
import { type AuditResult, StagedObjects } from "../staged-objects.js";
import { CHECKSUM_BYTES, readHead } from "./container.js";
import type { ImageManifest } from "./manifest.js";

const JOB_BYTES = 4 * 1024 * 1024;
const INLINE_BYTES = 2 * 1024 * 1024;

/** An input that computes the checksum of the bytes that are read from it. */
class ChecksummedInput {
  readonly input: Input;
  readonly #hash = createHash("sha256");

  constructor(input: Input) {
    this.input = input;
  }

  readonly read = async (length: number): Promise<Uint8Array> => {
    const bytes = await this.input.read(length);
    this.#hash.update(bytes);
    return bytes;
  };

  async checkEnd(): Promise<void> {
    if (!this.#hash.digest().equals(await this.input.read(CHECKSUM_BYTES)))
      throw corrupt("it does not match its checksum");
    if ((await this.input.peek(1)).length > 0) throw corrupt("it has bytes after its end");
  }
}

/** Stores the pack's objects that the store lacks, and checks the pack's index against the frames received. */
async function receivePack(
  storage: Storage,
  session: WriteSession,
  staged: StagedObjects,
  source: ChecksummedInput,
  budget: SizeBudget,
  options: ImportOptions,
): Promise<void> {
  checkPackHeader(await source.read(PACK_HEADER_BYTES));
  const layout = new PackLayout();
  const hasFrame = async (): Promise<boolean> => (await source.input.peek(1))[0] !== INDEX_MARK;
  await TaskGroup.run(storage.pool.width, options.signal, async (jobs) => {
    let heavy = false;
    while (await hasFrame()) {
      const [incoming, placed]: [Uint8Array[], PlacedFrame[]] = [[], []];
      let rawBytes = 0;
      while (rawBytes < JOB_BYTES && (await hasFrame())) {
        const { storedLength, rawLength, count } = readFrameHeader(await source.input.peek(FRAME_HEADER_BYTES));
        budget.spend(count, rawLength);
        const bytes = await source.read(FRAME_HEADER_BYTES + storedLength);
        incoming.push(bytes);
        // The frame's offset is assigned now, in input order. Its hashes are filled in when its job ends.
        placed.push(
          layout.add({ bytes, checksum: NO_HASH, hashes: new Uint8Array(0), sizes: new Uint32Array(count) }),
        );
        rawBytes += rawLength;
      }
      heavy ||= rawBytes > INLINE_BYTES;
      await jobs.start(async () => {
        const { contents, frames } = await storage.pool.run(receiveFrames, incoming, {
          heavy,
          transfer: incoming.map(({ buffer }) => buffer as ArrayBuffer),
        });
        for (const [index, frame] of placed.entries()) Object.assign(frame, contents[index]);
        staged.add(contents, await session.add(frames));
      });
    }
  });
  const footer = await footerOf(storage, layout);
  if (Buffer.compare(await source.read(footer.length), footer) !== 0)
    throw corrupt("its content does not match its index");
  await source.checkEnd();
}

/** Returns the store's copy of a thin image's base, or an empty list for a full image. */
function basesOf({ catalog }: Storage, { base }: ImageManifest): SnapshotRow[] {
  if (!base) return [];
  const row = existing(catalog, { ...base, name: null });
  if (row) return [row];
  const message = `This is a thin image, and the store lacks its base, the snapshot ${base.id}. Import that first, or export without the since option.`;
  throw new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "missing-base", ref: base.id, base });
}

async function receive(
  storage: Storage,
  source: ChecksummedInput,
  manifest: ImageManifest,
  base: SnapshotRow | undefined,
  options: ImportOptions,
): Promise<ImportResult> {
  const inBase = new MarkSet(storage);
  if (base) await inBase.add(contentRoot(base), options);
  const { timeSlice } = storage.context;
  const isNew = await timeSlice.map(manifest.snapshots, (snapshot) => !existing(storage.catalog, snapshot));
  const budget = new SizeBudget(await timeSlice.map(manifest.snapshots, rootsOf));
  return WriteSession.run(storage, { enforcesQuota: isNew.includes(true), atomic: true }, async (session) => {
    const staged = new StagedObjects(storage, options.signal, inBase);
    const { snapshots, history } = manifest;
    const store = (): Promise<AuditResult> =>
      receivePack(storage, session, staged, source, budget, options)
        .then(() => staged.audit(snapshots))
        .catch(asInputError);
    const { to } = options;
    if (to === undefined) {
      const findings = await store();
      return { ...(await commitSnapshots(storage, session, staged, snapshots, options)), ...findings };
    }
    const tip = (snapshots.find(({ id }) => id === history?.tip) ?? snapshots.at(-1)) as SnapshotManifest;
    const whileStoring: WhileStoring = async (write) => {
      const findings = await store();
      await session.register();
      await write({ stored: Promise.resolve(), onProgress: options.onProgress });
      return findings;
    };
    const incoming = { snapshots, tip, workspace: history?.workspace };
    return receiveAsWorkspace(storage, session, incoming, whileStoring, { ...options, to });
  });
}

export async function importVarve(storage: Storage, input: Input, options: ImportOptions): Promise<ImportResult> {
  const source = new ChecksummedInput(input);
  const { codec, timeSlice } = storage.context;
  const manifest = await readHead(source.read, codec, () => timeSlice.yieldIfOver()).catch((error) => {
    throw asImageError(error);
  });
  // The audit later checks the pages against the totals that are checked here.
  await timeSlice.each(manifest.snapshots, (snapshot) => checkSizes([snapshot], options));
  // A thin image does not contain its base's objects, so the base is held against removal and gc.
  return holdAll(
    storage,
    () => basesOf(storage, manifest),
    ([base]) => receive(storage, source, manifest, base, options),
  );
}
