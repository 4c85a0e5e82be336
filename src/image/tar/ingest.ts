import { FILE_COST } from "../../capture/unread.js";
import { ContentBuilder, type Extent, unlistedContent } from "../../layers/content.js";
import type { Content, FileEntry } from "../../layers/entry.js";
import type { SealedFrame } from "../../objects/frame.js";
import type { ObjectSink, ObjectSource } from "../../objects/object.js";
import { Jobs } from "../../platform/jobs.js";
import { Claims } from "../../storage/claims.js";
import { Packer } from "../../storage/packer.js";
import type { Storage } from "../../storage/storage.js";
import type { WriteSession, WrittenFrame } from "../../storage/write-session.js";
import { Arrivals } from "../arrivals.js";
import type { Input } from "../input.js";
import { type Carry, ingestFiles, ingestSegment } from "./ingest-tasks.js";
import type { Member } from "./member.js";

const JOB_BYTES = 4 * 1024 * 1024;
/** About one slice of the host's thread. */
const INLINE_BYTES = 1024 * 1024;
/**
 * A stream does not say how much is to come. The claims for many take 8 MiB that the garbage collector does not weigh,
 * so they wait until an archive has filled a job: a host that imports small ones all day would pile them up.
 */
const EXPECTED_OBJECTS = { few: 2000, many: 100_000 };

/** Stores the files of archives as they stream by, on as many threads as they are worth. */
export class Ingest {
  readonly #storage: Storage;
  readonly #session: WriteSession;
  readonly #signal: AbortSignal | undefined;
  readonly #jobBytes: number;
  readonly #written: WrittenFrame[] = [];
  readonly #listPacker: Packer;
  readonly #fewClaims = Claims.allocate(EXPECTED_OBJECTS.few);
  #claims = this.#fewClaims;
  readonly #lists: ObjectSink = {
    put: async (bytes) => {
      const hash = this.#listPacker.add(bytes);
      await this.#write(this.#listPacker.take());
      return hash;
    },
  };

  constructor(storage: Storage, session: WriteSession, signal: AbortSignal | undefined) {
    this.#storage = storage;
    this.#session = session;
    this.#signal = signal;
    this.#jobBytes = storage.pool.threads > 0 ? JOB_BYTES : INLINE_BYTES;
    this.#listPacker = new Packer(storage.context, "node", this.#claims);
  }

  /** Shows each member to `place` before its bytes are read. Files have their content once this resolves. */
  async run(input: Input, members: AsyncIterable<Member>, place: (member: Member) => Promise<void>): Promise<void> {
    await Jobs.run(this.#storage.pool.width, this.#signal, async (jobs) => {
      let batch = new Map<FileEntry, Uint8Array>();
      let cost = 0;
      const send = (): Promise<void> => {
        const [files, heavy] = [batch, cost > INLINE_BYTES];
        [batch, cost] = [new Map(), 0];
        return jobs.start(() => this.#storeSmall(files, heavy));
      };
      for await (const member of members) {
        await this.#storage.context.pace.breathe();
        jobs.check();
        await place(member);
        const { entry } = member;
        if (entry?.type !== "file" || entry.size === 0) continue;
        if (this.#claims === this.#fewClaims && cost + entry.size + FILE_COST >= this.#jobBytes)
          this.#claims = Claims.allocate(EXPECTED_OBJECTS.many);
        if (entry.size > this.#jobBytes) {
          await this.#storeLarge(jobs, input, entry);
          continue;
        }
        batch.set(entry, await input.read(entry.size));
        cost += entry.size + FILE_COST;
        if (cost >= this.#jobBytes) await send();
      }
      if (batch.size > 0) await send();
    });
    await this.#write(this.#listPacker.finish());
  }

  /** Reads the files back before any commit. */
  async readBack(): Promise<ObjectSource> {
    const arrivals = new Arrivals(this.#storage, this.#signal);
    await this.#storage.context.pace.each(this.#written, (frame) => arrivals.add([], [frame]));
    return arrivals;
  }

  async #write(frames: readonly SealedFrame[]): Promise<void> {
    if (frames.length > 0) this.#written.push(...(await this.#session.add(frames)));
  }

  async #contentOf(extents: readonly Extent[]): Promise<Content> {
    const builder = new ContentBuilder(this.#lists);
    await builder.add(extents);
    return builder.finish();
  }

  async #storeSmall(files: ReadonlyMap<FileEntry, Uint8Array>, heavy: boolean): Promise<void> {
    const job = { files: [...files.values()], claims: this.#claims };
    const { extents, frames } = await this.#storage.pool.run(ingestFiles, job, { heavy });
    await this.#write(frames);
    for (const [index, entry] of [...files.keys()].entries()) {
      const own = extents[index] as Extent[];
      Object.assign(entry, unlistedContent(own) ?? (await this.#contentOf(own)));
    }
  }

  /** Each segment's cuts wait for those of the one before, while the next is read and the last is written. */
  async #storeLarge(jobs: Jobs, input: Input, entry: FileEntry): Promise<void> {
    const builder = new ContentBuilder(this.#lists);
    let before: Promise<{ carry: Carry }> = Promise.resolve({ carry: { rest: new Uint8Array(0), inZeros: false } });
    for (let left = entry.size; left > 0; ) {
      const bytes = await input.read(Math.min(left, this.#jobBytes));
      left -= bytes.length;
      const last = left === 0;
      await jobs.start(async () => {
        const cutting = before.then(async ({ carry }) => {
          const job = { carry, bytes, last, claims: this.#claims };
          const segment = await this.#storage.pool.run(ingestSegment, job, { heavy: true });
          await builder.add(segment.extents);
          return segment;
        });
        before = cutting;
        await this.#write((await cutting).frames);
        if (last) Object.assign(entry, await builder.finish());
      });
    }
  }
}
