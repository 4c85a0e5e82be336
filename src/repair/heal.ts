/** Recovers lost objects. Storing an object again is enough, because everything refers to objects by hash. */

import type { LongCall } from "../api/common.js";
import { damageIn, errnoOf, VarveError } from "../errors.js";
import { buildTree, readChanges } from "../files/capture/capture.js";
import type { ScanSource } from "../files/scan/source.js";
import { Audit } from "../layers/audit.js";
import { EMPTY_TREE } from "../layers/entry.js";
import { hashAt } from "../layers/packs/frame.js";
import { FramedSource, missingObject } from "../layers/packs/frame-reader.js";
import { cancellable, type Hash, HashMap, type ObjectSource } from "../layers/packs/object.js";
import { readRange } from "../platform/disk.js";
import { Draft } from "../store/packs/draft.js";
import { Packer } from "../store/packs/packer.js";
import { RecentHashes } from "../store/packs/recent-hashes.js";
import { registerPacks, WriteSession } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import type { StoredContent } from "./contents.js";
import { type PackReports, packFilesIn } from "./pack-reports.js";

/**
 * Registers the packs that `work` wrote even if it fails, since an incomplete source may still supply some objects.
 */
function storing(storage: Storage, work: (session: WriteSession) => Promise<void>): Promise<void> {
  return WriteSession.run(storage, { enforcesQuota: false }, async (session) => {
    try {
      await work(session);
    } finally {
      if (session.storedBytes > 0) await session.commit(registerPacks, (packs) => packs);
    }
  });
}

/**
 * The objects that are in some pack file but not in the catalog: duplicates, and those in packs that are not in
 * use.
 */
export async function unindexedObjects(storage: Storage, reports: PackReports): Promise<ObjectSource> {
  const { layout, catalog, context } = storage;
  const files = [...(await packFilesIn(layout.packs)), ...(await packFilesIn(layout.damaged))];
  const frames = (await reports.of(files)).flatMap(([{ path }, report]) =>
    report.frames.map((frame) => ({ ...frame, path })),
  );
  const locations = new HashMap<[frame: number, slot: number]>();
  for (const [number, frame] of frames.entries()) {
    for (let slot = 0; slot < frame.sizes.length; slot++) {
      const hash = hashAt(frame, slot);
      if (!catalog.objects.locate(hash)) locations.set(hash, [number, slot]);
    }
    await context.timeSlice.yieldIfOver();
  }
  const load = async (number: number): Promise<Uint8Array> => {
    const { path, offset, length } = frames[number] as (typeof frames)[number];
    try {
      return readRange(path, offset, length);
    } catch (error) {
      // The pack belonged to a write that has since failed.
      if (errnoOf(error) === "ENOENT") return new Uint8Array(0);
      throw error;
    }
  };
  return new FramedSource({ locate: async (hash) => locations.get(hash), load }, context.codec);
}

/** Whether the error means that a source lacks the object, has a damaged copy, or is a thin image without it. */
function isLacking(error: unknown): boolean {
  return damageIn(error) !== undefined || (error instanceof VarveError && error.details.reason === "thin-image");
}

/** Walks the contents, and copies each object that the store lacks from the first source that has it. */
export function copyMissing(
  storage: Storage,
  contents: readonly StoredContent[],
  sources: readonly ObjectSource[],
  { signal }: LongCall,
): Promise<void> {
  const { catalog, context } = storage;
  return storing(storage, async (session) => {
    const stored = new RecentHashes();
    const [pages, chunks] = [new Packer(context, "node", stored), new Packer(context, "chunk", stored)];
    const copy = async (hash: Hash, packer: Packer): Promise<Uint8Array> => {
      await context.timeSlice.yieldIfOver();
      for (const source of sources) {
        const bytes = await cancellable(source, signal)
          .get(hash)
          .catch((error) => {
            if (!isLacking(error)) throw error;
          });
        if (!bytes) continue;
        packer.add(bytes, hash);
        await session.add(packer.take());
        return bytes;
      }
      throw missingObject(hash);
    };
    const own = cancellable(storage.objects, signal);
    const audit = new Audit({
      objects: { get: (hash) => (catalog.objects.locate(hash) ? own.get(hash) : copy(hash, pages)) },
      checkChunk: ({ hash }) => (catalog.objects.locate(hash) ? undefined : copy(hash, chunks)),
      // The walk continues past objects that no source has.
      isElsewhere: isLacking,
    });
    for (const { roots } of contents) await audit.problemsOf(null, roots);
    await session.add([...pages.finish(), ...chunks.finish()]);
  });
}

/**
 * Stores every chunk and page of a directory that the store lacks, without taking a snapshot. No file is skipped,
 * because what a lost page pointed to is unknown; gc frees the excess.
 */
export function storeDirectory(storage: Storage, source: ScanSource, call: LongCall): Promise<void> {
  return storing(storage, async (session) => {
    const draft = new Draft(storage, session);
    await buildTree(await readChanges(storage, draft, source, EMPTY_TREE, { ...call, rescan: true }));
    await draft.flush();
  });
}
