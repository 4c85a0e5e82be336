import type { LongCall } from "../api/common.js";
import { comparePaths, nameOf, parentOf, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { ContentBuilder, type Extent, unlistedContent } from "../layers/content.js";
import { type Content, type FileEntry, fileEntry } from "../layers/entry.js";
import { type File, using, versionKey } from "../platform/files.js";
import { batches, Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import { Claims } from "../storage/claims.js";
import type { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import type { Unread } from "./findings.js";
import { readMetadata } from "./metadata.js";
import { Cursor, type Place } from "./place.js";
import {
  type FileRead,
  type NoFile,
  openRegular,
  type Position,
  READ_ATTEMPTS,
  readSegment,
  readSmallFiles,
  SMALL_FILE_BYTES,
} from "./read-tasks.js";

/** Opening, checking and closing a file takes about as long as this many bytes of it do. */
export const FILE_COST = 4096;
const JOB_COST = 8 * 1024 * 1024;
/** About one slice of the host's thread. */
const INLINE_COST = 1024 * 1024;
/** Below this, starting the workers would take longer than the work. */
const HEAVY_COST = 16 * 1024 * 1024;
const AVERAGE_CHUNK = 96 * 1024;

export type ReadOutcome = { entry: FileEntry; state: FileRead["state"] } | NoFile;

/** Reads files into a draft, on as many threads as they are worth. */
export class FileReader {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #place: Place;
  readonly #call: LongCall;

  constructor(storage: Storage, draft: Draft, place: Place, call: LongCall) {
    this.#storage = storage;
    this.#draft = draft;
    this.#place = place;
    this.#call = call;
  }

  async read(files: readonly Unread[], done: (file: Unread, outcome: ReadOutcome) => void): Promise<void> {
    if (files.length === 0) return;
    const { pool } = this.#storage;
    const { large, small, bytes } = await this.#arrange(files);
    const heavy = bytes + FILE_COST * files.length > HEAVY_COST;
    const claims = this.#draft.session && Claims.allocate(files.length + bytes / AVERAGE_CHUNK);
    const advance = meter(this.#call, "read", "bytes", bytes);

    await Jobs.run(pool.width, this.#call.signal, async (jobs) => {
      const progress = (length: number): void => {
        advance(length);
        jobs.check();
      };
      const readLarge = async (file: Unread): Promise<void> =>
        done(file, await this.#readLarge(file, claims, progress));
      const readBatch = async (batch: Unread[]): Promise<void> => {
        const big = heavy || batch.some(({ size }) => size > 2 * INLINE_COST);
        const { results } = await this.#draft.produce(
          readSmallFiles,
          { place: this.#place, files: batch, claims },
          { heavy: big },
        );
        for (const [index, result] of results.entries()) {
          const file = batch[index] as Unread;
          if (result === "grown") await readLarge(file);
          else if (typeof result === "string") done(file, result);
          else {
            const content = unlistedContent(result.extents) ?? (await this.#list(result.extents));
            done(file, { entry: fileEntry(nameOf(file.path), result.metadata, content), state: result.state });
          }
        }
        advance(batch.reduce((sum, { size }) => sum + size, 0));
      };
      for (const file of large) await jobs.start(() => readLarge(file));
      for (const batch of batches(
        small,
        heavy && pool.threads > 0 ? JOB_COST : INLINE_COST,
        ({ size }) => size + FILE_COST,
      )) {
        await jobs.start(() => readBatch(batch));
      }
    });
  }

  /**
   * A large file occupies one thread, so the largest start first. The others go in the order of a walk, which puts
   * similar files in one frame, and lets a checkout read the packs front to back.
   */
  async #arrange(files: readonly Unread[]): Promise<{ large: Unread[]; small: Unread[]; bytes: number }> {
    const { pace } = this.#storage.context;
    const [large, small]: [Unread[], Unread[]] = [[], []];
    // A scan gives each directory's files together and in order, so only the directories need sorting.
    const groups: { directory: Unread["path"]; files: Unread[] }[] = [];
    let bytes = 0;
    await pace.each(files, (file) => {
      const directory = parentOf(file.path);
      if (groups.at(-1)?.directory !== directory) groups.push({ directory, files: [] });
      (file.size > SMALL_FILE_BYTES ? large : groups.at(-1)?.files)?.push(file);
      bytes += file.size;
    });
    groups.sort((a, b) => comparePaths(a.directory, b.directory));
    await pace.each(groups, (group) => {
      for (const file of group.files) small.push(file);
    });
    return { large: large.sort((a, b) => b.size - a.size), small, bytes };
  }

  async #list(extents: readonly Extent[]): Promise<Content> {
    const builder = new ContentBuilder(this.#draft.lists);
    await builder.add(extents);
    return builder.finish();
  }

  async #readLarge(
    { path, version }: Unread,
    claims: SharedArrayBuffer | undefined,
    progress: (length: number) => void,
  ): Promise<ReadOutcome> {
    for (let attempt = 1; ; attempt++) {
      let file: File | NoFile | undefined;
      try {
        // One descriptor serves all the jobs, so that they read one file even if another takes its name.
        file = using(new Cursor(this.#storage.context, this.#place), (cursor) => openRegular(cursor, path));
        if (typeof file === "string") return file;
        const stat = file.stat();
        if (stat.type !== "file") return "replaced";
        const metadata = readMetadata(file, stat);
        const opened = file;
        const isSteady = (): boolean => versionKey(opened.stat()) === versionKey(stat);
        const last = attempt === READ_ATTEMPTS;
        const content = await this.#readSegments(file, stat.size, claims, (length) => {
          progress(length);
          return last || isSteady();
        });
        if (!content) continue;
        const state = !isSteady() ? "unstable" : versionKey(stat) === version ? "as-scanned" : "changed";
        return { entry: fileEntry(nameOf(path), metadata, content), state };
      } catch (error) {
        throw failure(error, "read", toText(path));
      } finally {
        if (typeof file === "object") file.close();
      }
    }
  }

  /** Undefined if `goOn` said to stop. */
  async #readSegments(
    { descriptor }: File,
    size: number,
    claims: SharedArrayBuffer | undefined,
    goOn: (length: number) => boolean,
  ): Promise<Content | undefined> {
    const builder = new ContentBuilder(this.#draft.lists);
    let position: Position = { offset: 0, end: size, inZeros: false };
    while (position.offset < position.end) {
      const segment = await this.#draft.produce(readSegment, { descriptor, position, claims }, { heavy: true });
      await builder.add(segment.extents);
      if (!goOn(segment.position.offset - position.offset)) return undefined;
      position = segment.position;
    }
    return builder.finish();
  }
}
