/** Imports a varve image from front to back. Nothing of it counts until all of it has been checked. */
import { createHash } from "node:crypto";
import type { ImportOptions, ImportResult } from "../../api/images.js";
import { corrupt, VarveError } from "../../errors.js";
import { MarkSet } from "../../gc/mark.js";
import { contentRoot } from "../../gc/roots.js";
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
import { asImageError, asInputError } from "../errors.js";
import type { Input } from "../input.js";
import { checkSizes, SizeBudget } from "../limits.js";
import { receiveFrames } from "../receive.js";
import { StagedObjects } from "../staged-objects.js";
import { CHECKSUM_BYTES, readHead } from "./container.js";
import type { ImageManifest } from "./manifest.js";

const JOB_BYTES = 4 * 1024 * 1024;
const INLINE_BYTES = 2 * 1024 * 1024;

/** An input whose bytes are summed as they are taken. */
class SummedInput {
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

/** Stores the objects of the pack that the store lacks, and checks the pack's index against what really came. */
async function receivePack(
  storage: Storage,
  session: WriteSession,
  staged: StagedObjects,
  source: SummedInput,
  allowance: SizeBudget,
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
        allowance.spend(count, rawLength);
        const bytes = await source.read(FRAME_HEADER_BYTES + storedLength);
        incoming.push(bytes);
        // Its place is taken now, in order. Its hashes follow when its job ends.
        placed.push(
          layout.add({ bytes, checksum: NO_HASH, hashes: new Uint8Array(0), sizes: new Uint32Array(count) }),
        );
        rawBytes += rawLength;
      }
      heavy ||= rawBytes > INLINE_BYTES;
      await jobs.start(async () => {
        const { contents, frames } = await storage.pool.run(receiveFrames, incoming, {
          heavy,
          give: incoming.map(({ buffer }) => buffer as ArrayBuffer),
        });
        for (const [index, frame] of placed.entries()) Object.assign(frame, contents[index]);
        staged.add(contents, await session.add(frames));
      });
    }
  });
  const ending = await footerOf(storage, layout);
  if (Buffer.compare(await source.read(ending.length), ending) !== 0)
    throw corrupt("its content does not match its index");
  await source.checkEnd();
}

/** None, unless the image is thin. */
function basesOf({ catalog }: Storage, { base }: ImageManifest): SnapshotRow[] {
  if (!base) return [];
  const row = existing(catalog, { ...base, name: null });
  if (row) return [row];
  const message = `This is a thin image, and the store lacks its base, the snapshot ${base.id}. Import that first, or export without since.`;
  throw new VarveError("SNAPSHOT_NOT_FOUND", message, { reason: "missing-base", ref: base.id, base });
}

async function receive(
  storage: Storage,
  source: SummedInput,
  manifest: ImageManifest,
  base: SnapshotRow | undefined,
  options: ImportOptions,
): Promise<ImportResult> {
  const inBase = new MarkSet(storage);
  if (base) await inBase.add(contentRoot(base), options);
  const news = manifest.snapshots.filter((snapshot) => !existing(storage.catalog, snapshot));
  return WriteSession.run(storage, { underQuota: news.length > 0, atomic: true }, async (session) => {
    const staged = new StagedObjects(storage, options.signal, inBase);
    try {
      await receivePack(storage, session, staged, source, new SizeBudget(manifest.snapshots), options);
      await staged.audit(manifest.snapshots);
    } catch (error) {
      asInputError(error);
    }
    return commitSnapshots(storage, session, staged, manifest.snapshots, options);
  });
}

export async function importVarve(storage: Storage, input: Input, options: ImportOptions): Promise<ImportResult> {
  const source = new SummedInput(input);
  const manifest = await readHead(source.read, storage.context.codec).catch((error) => {
    throw asImageError(error);
  });
  // The audit then holds each page to these totals.
  checkSizes(manifest.snapshots, options);
  // A thin image brings no copy of its base's objects, so the base is kept from removal and gc.
  return holdAll(
    storage,
    () => basesOf(storage, manifest),
    ([base]) => receive(storage, source, manifest, base, options),
  );
}
