/** Stores the files of archives as they stream by. */

import { throwIfAborted } from "../../errors.js";
import { FILE_COST } from "../../files/scan/file-batches.js";
import type { Extent } from "../../layers/content.js";
import { ContentBuilder, unlistedContent } from "../../layers/content.js";
import type { Content, FileEntry } from "../../layers/entry.js";
import { NO_HASH, type ObjectSource } from "../../layers/packs/object.js";
import { TaskGroup } from "../../platform/task-group.js";
import type { Draft } from "../../store/packs/draft.js";
import { Ingest } from "../../store/packs/ingest.js";
import { RecentHashes } from "../../store/packs/recent-hashes.js";
import type { Storage } from "../../store/storage.js";
import { StagedObjects } from "../staged-objects.js";
import { expanded, stretchesOf } from "./holes.js";
import type { Member, OpenMember } from "./member.js";

export class ArchiveIngest {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #signal: AbortSignal | undefined;
  /** The layers of an image often repeat files. */
  readonly #recentHashes = new RecentHashes();

  constructor(storage: Storage, draft: Draft, signal: AbortSignal | undefined) {
    this.#storage = storage;
    this.#draft = draft;
    this.#signal = signal;
  }

  /**
   * Passes each member to `onMember` before reading its bytes. File entries have their content once this resolves.
   */
  run(members: AsyncIterable<OpenMember>, onMember: (member: Member) => Promise<void>): Promise<void> {
    const storage = this.#storage;
    const readAll = async (ingest: Ingest, jobs: TaskGroup): Promise<void> => {
      let [batch, cost] = [new Map<FileEntry, Uint8Array>(), 0];
      const send = (): Promise<void> => {
        const files = batch;
        [batch, cost] = [new Map(), 0];
        return jobs.start(() => this.#storeSmall(ingest, files));
      };
      for await (const member of members) {
        await storage.context.timeSlice.yieldIfOver();
        jobs.check();
        await onMember(member);
        const { entry, data, regions } = member;
        if (entry?.type !== "file" || entry.size === 0) continue;
        if (entry.size > ingest.segmentBytes) {
          Object.assign(entry, await this.#storeLarge(ingest, entry.size, member));
          continue;
        }
        batch.set(entry, await (regions ? expanded(data, regions) : data).read(entry.size));
        cost += entry.size + FILE_COST;
        if (cost >= ingest.segmentBytes) await send();
      }
      if (batch.size > 0) await send();
    };
    return Ingest.run(
      storage,
      this.#draft.session,
      (ingest) => TaskGroup.run(storage.nativeJobs.width, this.#signal, (jobs) => readAll(ingest, jobs)),
      this.#recentHashes,
    );
  }

  /** Returns a source from which the stored files can be read before they are committed. */
  async readBack(): Promise<ObjectSource> {
    await this.#draft.flush();
    const staged = new StagedObjects(this.#storage, this.#signal);
    await this.#storage.context.timeSlice.each(this.#draft.session?.written ?? [], (frame) =>
      staged.add([], [frame]),
    );
    return staged;
  }

  async #storeLarge(ingest: Ingest, size: number, { data, regions }: OpenMember): Promise<Content> {
    const content = new ContentBuilder(this.#draft.lists);
    if (!regions) {
      await ingest.addStream(size, (length) => data.read(length), content);
      return content.finish();
    }
    const file = expanded(data, regions);
    for (const [read, skip] of stretchesOf(size, regions)) {
      throwIfAborted(this.#signal);
      await ingest.addStream(read, file.read, content);
      file.skip(skip);
      if (skip > 0) await content.add([{ length: skip, hash: NO_HASH }]);
    }
    return content.finish();
  }

  async #storeSmall(ingest: Ingest, files: ReadonlyMap<FileEntry, Uint8Array>): Promise<void> {
    const all = await ingest.addFiles([...files.values()]);
    for (const [index, entry] of [...files.keys()].entries()) {
      const extents = all[index] as Extent[];
      Object.assign(entry, unlistedContent(extents) ?? (await this.#draft.contentOfExtents(extents)));
    }
  }
}
