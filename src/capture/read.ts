import type { LongCall } from "../api/common.js";
import { join, type Name, type Path, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { ContentBuilder, type Extent } from "../layers/content.js";
import { type Content, type FileEntry, fileEntry } from "../layers/entry.js";
import { encodeEntries } from "../layers/entry-codec.js";
import { type File, sameVersion, using } from "../platform/files.js";
import { Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import { Claims } from "../storage/claims.js";
import type { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import { Backlog } from "./backlog.js";
import { readMetadata } from "./metadata.js";
import { Cursor, type Place } from "./place.js";
import { type Position, readSegment } from "./read-segment.js";
import { type Doubt, type NoFile, openRegular, READ_ATTEMPTS, type RunRead, readSmallFiles } from "./read-tasks.js";
import { FILE_COST, filesOf, isLarge, RUN_COST, type Unread, type UnreadFile } from "./unread.js";

const AVERAGE_CHUNK = 96 * 1024;

/** The outcome of a run. A file that is in doubt has an entry too, unless there is no such file. */
export interface Read extends Pick<Unread, "directory" | "shared"> {
  entries: Uint8Array[];
  doubts: [Name, Doubt][];
}

/** Reads files into a draft, on as many threads as they are worth. */
export class FileReader {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #place: Place;
  readonly #call: LongCall;
  readonly #backlog: Backlog;
  readonly #reads: Read[] = [];
  #claims: SharedArrayBuffer | undefined;
  #unreported = 0;
  #advance: ((bytes: number) => void) | undefined;

  private constructor(storage: Storage, draft: Draft, place: Place, call: LongCall) {
    this.#storage = storage;
    this.#draft = draft;
    this.#place = place;
    this.#call = call;
    this.#backlog = new Backlog(storage.pool.threads > 0);
  }

  /** Reads all that `find` adds to the backlog, and may begin before that has ended. `check` throws if reading failed. */
  static async read(
    storage: Storage,
    draft: Draft,
    place: Place,
    call: LongCall,
    find: (backlog: Backlog, check: () => void) => Promise<void> | void,
  ): Promise<Read[]> {
    const reader = new FileReader(storage, draft, place, call);
    const backlog = reader.#backlog;
    await Jobs.run(2, call.signal, async (both) => {
      const check = (): void => both.check();
      await both.start(() => reader.#drain(check));
      try {
        await find(backlog, check);
      } finally {
        backlog.close();
      }
    });
    if (reader.#unreported > 0) reader.#report(0);
    return reader.#reads;
  }

  #drain(check: () => void): Promise<void> {
    return Jobs.run(this.#storage.pool.width, this.#call.signal, async (jobs) => {
      const progress = (bytes: number): void => {
        this.#report(bytes);
        check();
        jobs.check();
      };
      for (let runs = await this.#backlog.take(); runs.length > 0; runs = await this.#backlog.take()) {
        check();
        await jobs.start(() => this.#readRuns(runs, progress));
        await jobs.room();
      }
    });
  }

  /** Says nothing until the total is known. */
  #report(bytes: number): void {
    this.#unreported += bytes;
    if (!this.#backlog.isClosed) return;
    this.#advance ??= meter(this.#call, "read", "bytes", this.#backlog.bytes);
    this.#advance(this.#unreported);
    this.#unreported = 0;
  }

  async #readRuns(runs: Unread[], progress: (bytes: number) => void): Promise<void> {
    const { isClosed, isHeavy, files, bytes } = this.#backlog;
    const objects = files + bytes / AVERAGE_CHUNK;
    if (this.#draft.session) this.#claims = Claims.grow(this.#claims ?? Claims.allocate(0), objects);
    const [first] = runs as [Unread];
    if (isLarge(first))
      return this.#complete(
        first,
        { entries: new Uint8Array(0), listed: [], large: filesOf(first), doubts: [] },
        progress,
      );
    const input = { place: this.#place, runs, claims: this.#claims };
    const heavy = isHeavy || runs.some((run) => run.bytes > 2 * RUN_COST);
    const { results } = await this.#draft.produce(readSmallFiles, input, {
      heavy,
      stay: isClosed && bytes + FILE_COST * files < RUN_COST,
    });
    for (const [index, run] of runs.entries()) await this.#complete(run, results[index] as RunRead, progress);
    progress(runs.reduce((sum, run) => sum + run.bytes, 0));
  }

  /** Does what the job for small files leaves undone. */
  async #complete(
    { directory, shared }: Unread,
    { entries, listed, large, doubts }: RunRead,
    progress: (bytes: number) => void,
  ): Promise<void> {
    const others: FileEntry[] = [];
    for (const { name, metadata, extents } of listed)
      others.push(fileEntry(name, metadata, await this.#list(extents)));
    for (const file of large) {
      const { entry, doubt } = await this.#readLarge(directory, file, progress);
      if (entry) others.push(entry);
      if (doubt) doubts.push([file.name, doubt]);
    }
    this.#reads.push({
      directory,
      shared,
      entries: others.length > 0 ? [entries, encodeEntries(others)] : [entries],
      doubts,
    });
  }

  async #list(extents: readonly Extent[]): Promise<Content> {
    const builder = new ContentBuilder(this.#draft.lists);
    await builder.add(extents);
    return builder.finish();
  }

  async #readLarge(
    directory: Path,
    scanned: UnreadFile,
    progress: (bytes: number) => void,
  ): Promise<{ entry?: FileEntry; doubt?: Doubt }> {
    const { name } = scanned;
    for (let attempt = 1; ; attempt++) {
      let file: File | NoFile | undefined;
      try {
        // One descriptor serves all the jobs, so that they read one file even if another takes its name.
        file = using(new Cursor(this.#storage.context, this.#place), (cursor) =>
          openRegular(cursor, directory, name),
        );
        if (typeof file === "string") return { doubt: file };
        const stat = file.stat();
        if (stat.type !== "file") return { doubt: "replaced" };
        const metadata = readMetadata(file, stat);
        const opened = file;
        const isSteady = (): boolean => sameVersion(opened.stat(), stat);
        const last = attempt === READ_ATTEMPTS;
        const content = await this.#readSegments(file, stat.size, (length) => {
          progress(length);
          return last || isSteady();
        });
        if (!content) continue;
        const doubt = !isSteady() ? "unstable" : sameVersion(stat, scanned) ? undefined : "changed";
        return { entry: fileEntry(name, metadata, content), doubt };
      } catch (error) {
        throw failure(error, "read", toText(join(directory, name)));
      } finally {
        if (typeof file === "object") file.close();
      }
    }
  }

  /** Undefined if `goOn` said to stop. */
  async #readSegments(
    { descriptor }: File,
    size: number,
    goOn: (length: number) => boolean,
  ): Promise<Content | undefined> {
    const builder = new ContentBuilder(this.#draft.lists);
    let position: Position = { offset: 0, end: size, inZeros: false };
    while (position.offset < position.end) {
      const segment = await this.#draft.produce(
        readSegment,
        { descriptor, position, claims: this.#claims },
        { heavy: true },
      );
      await builder.add(segment.extents);
      if (!goOn(segment.position.offset - position.offset)) return undefined;
      position = segment.position;
    }
    return builder.finish();
  }
}
