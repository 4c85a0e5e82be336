/**
 * Runs the addon's jobs on its threads. These modules in src/ encode each job's request and decode its answer:
 *
 *   scan                                 files/scan/native-scan.ts
 *   watch, closeWatch                    files/watch/native-watch.ts
 *   updateIndex                          files/scan/index-file.ts
 *   readFiles, readSegment               files/capture/read.ts
 *   cutBytes, packChunks                 store/packs/ingest.ts
 *   materialize                          files/checkout/materialize.ts
 *   writeManyLeaves                      store/packs/draft.ts
 *   listMany                             files/git/walk.ts
 *   erase                                files/erase.ts
 */

import { failure } from "../errors.js";
import { ByteReader, type ByteWriter } from "../layers/encoding/bytes.js";
import { errorOfErrno, type Handle, type JobMemory, type JobName, native } from "./native.js";
import { SLICE_MS, type TimeSlice } from "./time-slice.js";

const IDLE_MS = 60_000;
/** A long job returns after this time, so that it can be cancelled and other jobs can run. */
const THREAD_SLICE_MS = 100;

export class NativeJobs {
  /** With zero threads, each job runs on the caller's thread, and should be short. */
  readonly threads: number;
  readonly #timeSlice: TimeSlice;
  #started: { handle: Handle<"threads">; timer: NodeJS.Timeout } | undefined;
  #running = 0;

  constructor(threads: number, timeSlice: TimeSlice) {
    this.threads = threads;
    this.#timeSlice = timeSlice;
  }

  /** How many jobs to keep in flight, so that no thread waits for the next. */
  get width(): number {
    return this.threads + 1;
  }

  /** The time limit for jobs that can return early and be continued. */
  get sliceMs(): number {
    return this.threads > 0 ? THREAD_SLICE_MS : SLICE_MS;
  }

  #start(): Handle<"threads"> {
    try {
      this.#started ??= {
        handle: native().startThreads(this.threads),
        timer: setTimeout(
          () => (this.#running > 0 ? this.#started?.timer.refresh() : this.close()),
          IDLE_MS,
        ).unref(),
      };
    } catch (error) {
      throw failure(error, "start a thread");
    }
    this.#started.timer.refresh();
    return this.#started.handle;
  }

  async run(job: JobName, memory: JobMemory, shared?: Handle<"scan" | "watch">): Promise<ByteReader> {
    if (this.threads === 0) await this.#timeSlice.yieldIfOver();
    this.#running++;
    try {
      return new ByteReader(await native()[job](this.#start(), memory, shared));
    } finally {
      this.#running--;
    }
  }

  /** Must not be called while a job is in flight. The next job starts the threads again. */
  close(): void {
    if (!this.#started) return;
    clearTimeout(this.#started.timer);
    native().stopThreads(this.#started.handle);
    this.#started = undefined;
  }
}

export function writeList(writer: ByteWriter, items: readonly string[]): void {
  writer.uint(items.length);
  for (const item of items) writer.sized(item);
}

/** Encodes the device and inode number in `key`, which comes from `inodeKey`. */
export function writeIdentity(writer: ByteWriter, key: string): void {
  for (const part of key.split(":")) writer.uint(Number(part));
}

export function readSystemError(answer: ByteReader): Error {
  return errorOfErrno(answer.uint(), answer.sized());
}
