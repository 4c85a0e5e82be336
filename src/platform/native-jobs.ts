/**
 * Runs the addon's jobs on its threads. Each job has one module here that writes its requests and reads its answers:
 *
 *   scan                                 capture/directory-scan.ts
 *   updateIndex                          capture/stat-index.ts
 *   readFiles, readSegment               capture/read.ts
 *   cutBytes, packChunks                 storage/ingest.ts
 *   materialize                          checkout/materialize.ts
 *   erase                                checkout/erase.ts
 */

import { failure } from "../errors.js";
import { ByteReader, type ByteWriter } from "../layers/encoding/bytes.js";
import { errorOfErrno, type Handle, type JobMemory, type JobName, native } from "./native.js";
import { SLICE_MS, type TimeSlice } from "./time-slice.js";

const IDLE_MS = 60_000;
/** Between two slices of a job, it can be cancelled, and others get their turn. */
const THREAD_SLICE_MS = 100;

export class NativeJobs {
  /** With none, each job runs on the caller's thread, and should be short. */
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

  /** For the jobs that stop after a time. */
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

  async run(job: JobName, memory: JobMemory, scan?: Handle<"scan">): Promise<ByteReader> {
    if (this.threads === 0) await this.#timeSlice.yieldIfOver();
    this.#running++;
    try {
      return new ByteReader(await native()[job](this.#start(), memory, scan));
    } finally {
      this.#running--;
    }
  }

  /** Only when no job is in flight. The next one starts the threads again. */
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

/** `key` is from `inodeKey`. */
export function writeIdentity(writer: ByteWriter, key: string): void {
  for (const part of key.split(":")) writer.uint(Number(part));
}

export function readSystemError(answer: ByteReader): Error {
  return errorOfErrno(answer.uint(), answer.sized());
}
