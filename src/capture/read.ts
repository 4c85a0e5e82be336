import type { LongCall } from "../api/common.js";
import { join, type Name, type Path, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { ContentBuilder, type Extent } from "../layers/content.js";
import { type Content, type FileEntry, fileEntry } from "../layers/entry.js";
import { encodeEntries } from "../layers/entry-codec.js";
import { type File, type Stat, sameVersion, using } from "../platform/files.js";
import { borrowKept, closeSparingLocks, closeUnlocked, keptInodes } from "../platform/host-locks.js";
import { Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import { Claims } from "../storage/claims.js";
import type { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import { Backlog } from "./backlog.js";
import { readMetadata } from "./metadata.js";
import { type NoFile, Opener, type Origin } from "./opener.js";
import { type Position, readSegment } from "./read-segment.js";
import { type Doubt, type RunRead, readSmallFiles } from "./read-tasks.js";
import { isRecent, type Stamp } from "./stat-cache.js";
import { FILE_COST, filesOf, isLarge, RUN_COST, type Unread, type UnreadFile } from "./unread.js";

/** How often a file that changes while it is read is tried. */
const READ_ATTEMPTS = 3;
const AVERAGE_CHUNK = 96 * 1024;

/** The outcome of a run. A file that is in doubt has an entry too, unless there is no such file. */
export interface Read extends Pick<Unread, "directory" | "shared"> {
  entries: Uint8Array[];
  doubts: [Name, Doubt][];
}

export interface ReadSettings {
  origin: Origin;
  stamp: Stamp;
  /** Whether the caller has a better way with files that are in use than to take them as they are read. */
  skipsInUse: boolean;
}

interface OpenFile {
  file: File;
  stat: Stat;
  hasWriters: boolean;
  close(): void;
}

/** Reads files into a draft, on as many threads as they are worth. */
export class FileReader {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #settings: ReadSettings;
  readonly #call: LongCall;
  readonly #backlog: Backlog;
  readonly #reads: Read[] = [];
  #claims: SharedArrayBuffer | undefined;
  #unreported = 0;
  #advance: ((bytes: number) => void) | undefined;

  private constructor(storage: Storage, draft: Draft, settings: ReadSettings, call: LongCall) {
    this.#storage = storage;
    this.#draft = draft;
    this.#settings = settings;
    this.#call = call;
    this.#backlog = new Backlog(storage.pool.threads > 0);
  }

  /** Reads all that `find` adds to the backlog, and may begin before that has ended. `check` throws if reading failed. */
  static async read(
    storage: Storage,
    draft: Draft,
    settings: ReadSettings,
    call: LongCall,
    find: (backlog: Backlog, check: () => void) => Promise<void> | void,
  ): Promise<Read[]> {
    const reader = new FileReader(storage, draft, settings, call);
    const backlog = reader.#backlog;
    await Jobs.run(2, call.signal, async (both) => {
      const check = (): void => both.check();
      await both.start(() => reader.#drain(check));
      try {
        await find(backlog, check);
      } finally {
        backlog.close();
      }
    }).finally(closeUnlocked);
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
        { entries: new Uint8Array(0), listed: [], unread: filesOf(first), doubts: [] },
        progress,
      );
    const { origin, stamp } = this.#settings;
    const input = { origin, stamp, kept: keptInodes(), runs, claims: this.#claims };
    const heavy = isHeavy || runs.some((run) => run.bytes > 2 * RUN_COST);
    const { results } = await this.#draft.produce(readSmallFiles, input, {
      heavy,
      stay: isClosed && bytes + FILE_COST * files < RUN_COST,
    });
    // These files count as read already.
    for (const [index, run] of runs.entries())
      await this.#complete(run, results[index] as RunRead, () => progress(0));
    progress(runs.reduce((sum, run) => sum + run.bytes, 0));
  }

  /** Does what the job for small files leaves undone. */
  async #complete(
    { directory, shared }: Unread,
    { entries, listed, unread, doubts }: RunRead,
    progress: (bytes: number) => void,
  ): Promise<void> {
    const others: FileEntry[] = [];
    for (const { name, metadata, extents } of listed)
      others.push(fileEntry(name, metadata, await this.#list(extents)));
    for (const file of unread) {
      const { entry, doubt } = await this.#readAlone(directory, file, progress);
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

  /** One descriptor serves all the jobs, so that they read one file even if another takes its name. */
  #open(directory: Path, name: Name): OpenFile | NoFile {
    const { context } = this.#storage;
    return using(new Opener(context, this.#settings.origin, keptInodes()), (opener) => {
      const kept = borrowKept(opener.keptAt(directory, name) ?? "");
      if (kept) {
        const file = context.files.borrowFile(kept.descriptor);
        return { file, stat: file.stat(), hasWriters: true, close: kept.giveBack };
      }
      const file = opener.open(directory, name);
      if (typeof file === "string") return file;
      const close = (): void => closeSparingLocks(file, file.lockOutWriters());
      try {
        const hasWriters = opener.lockOutWriters(file, directory, name) === "some";
        const stat = file.stat();
        // The reading takes too long to keep them waiting. One that comes from here on changes the file's times.
        file.admitWriters();
        return { file, stat, hasWriters, close };
      } catch (error) {
        close();
        throw error;
      }
    });
  }

  async #readAlone(
    directory: Path,
    scanned: UnreadFile,
    progress: (bytes: number) => void,
  ): Promise<{ entry?: FileEntry; doubt?: Doubt }> {
    const { stamp, skipsInUse } = this.#settings;
    for (let attempt = 1; ; attempt++) {
      let open: OpenFile | NoFile | undefined;
      try {
        open = this.#open(directory, scanned.name);
        if (typeof open === "string") return { doubt: open };
        const { file, stat, hasWriters } = open;
        if (stat.type !== "file") return { doubt: "replaced" };
        const isUnsure = hasWriters || isRecent(stat, stamp, false);
        if (skipsInUse && isUnsure) {
          progress(scanned.size);
          return { doubt: "in-use" };
        }
        const metadata = readMetadata(file, stat);
        const isSteady = (): boolean => sameVersion(file.stat(), stat);
        const content = await this.#readSegments(file, stat.size, (length) => {
          progress(length);
          return attempt === READ_ATTEMPTS || isSteady();
        });
        if (!content) continue;
        const doubt = !isSteady()
          ? "unstable"
          : !sameVersion(stat, scanned)
            ? "changed"
            : isUnsure
              ? "recent"
              : undefined;
        return { entry: fileEntry(scanned.name, metadata, content), doubt };
      } catch (error) {
        throw failure(error, "read", toText(join(directory, scanned.name)));
      } finally {
        if (typeof open === "object") open.close();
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
        { heavy: size > RUN_COST },
      );
      await builder.add(segment.extents);
      if (!goOn(segment.position.offset - position.offset)) return undefined;
      position = segment.position;
    }
    return builder.finish();
  }
}
