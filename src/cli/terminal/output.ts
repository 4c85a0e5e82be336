/**
 * Standard output and standard error. Results are buffered and written in blocks, and notes are written after them.
 */
import { setImmediate } from "node:timers/promises";
import { toJson } from "../../display/text.js";
import { VarveError } from "../../index.js";
import { ProgressBar } from "./progress.js";
import { errorStyle } from "./style.js";

const BLOCK_BYTES = 64 * 1024;

type Sequence<Item> = Iterable<Item> | AsyncIterable<Item>;

/** The reader closed the pipe early, as `head` does. */
export class ClosedPipe extends Error {}

export class Output {
  readonly progress = new ProgressBar();
  wantsJson = false;
  /** Whether part of a result has been written to standard output. */
  hasBegun = false;
  isQuiet = false;
  #hidesResults = false;
  readonly #warnings = new Set<string>();
  readonly #signal: AbortSignal;
  #pending: Uint8Array[] = [];
  #pendingBytes = 0;
  #notes = "";
  #carriesData = false;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
    // A failed write is handled in its callback, and a failure of standard error cannot be reported anywhere.
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  }

  write(chunk: string | Uint8Array): void {
    const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;
    this.#pending.push(bytes);
    this.#pendingBytes += bytes.length;
  }

  line(text = ""): void {
    if (this.#carriesData) this.note(text);
    else this.write(`${text}\n`);
  }

  /** Reserves standard output for streamed data. Results and errors then go to standard error. */
  reserveForData(): void {
    this.#carriesData = true;
  }

  /**
   * Hides the progress bar, and with `results` also success messages. Warnings, errors and JSON are still printed.
   */
  beQuiet({ results }: { results: boolean }): void {
    this.isQuiet = true;
    this.#hidesResults = results;
    this.progress.disable();
  }

  json(record: unknown): void {
    this.line(toJson(record));
  }

  /** Prints the record with --json, and the lines otherwise. A completed change is reported even after Ctrl-C. */
  result(record: unknown, lines: Iterable<string> & object): void {
    if (this.wantsJson) this.json(record);
    else if (!this.#hidesResults) for (const line of lines) this.line(line);
  }

  /** Writes output of any length, consuming `items` no faster than the reader reads. */
  async stream<Item>(items: Sequence<Item>, render: (item: Item) => string | Uint8Array): Promise<void> {
    for await (const item of items) {
      this.write(render(item));
      if (this.#pendingBytes < BLOCK_BYTES) continue;
      await this.#send();
      // Writes to a file or a terminal are synchronous, so yield to the event loop to let signal handlers run.
      await setImmediate();
      this.#signal.throwIfAborted();
    }
  }

  lines(lines: Sequence<string>): Promise<void> {
    return this.stream(lines, (line) => `${line}\n`);
  }

  /** Writes a JSON array of any length, with one item per line. */
  async jsonArray(items: Sequence<unknown>, end = "\n"): Promise<void> {
    let count = 0;
    this.write("[");
    await this.stream(items, (item) => `${count++ ? "," : ""}\n${toJson(item)}`);
    this.write(`${count ? "\n" : ""}]${end}`);
  }

  /** Begins a JSON object whose last field, `key`, the caller streams and closes. */
  openJson(record: object, key: string): void {
    this.write(`${toJson(record).slice(0, -1)},"${key}":`);
  }

  note(text: string): void {
    this.#notes += `${text}\n`;
  }

  /** Prints each distinct warning only once, even if several steps of a command raise it. */
  warn(text: string): void {
    if (this.#warnings.has(text)) return;
    this.#warnings.add(text);
    this.note(`${errorStyle.yellow("warning:")} ${text}`);
  }

  /** Drops the part of a result that has not been written yet. */
  discard(): void {
    this.#pending = [];
    this.#pendingBytes = 0;
  }

  async #send(): Promise<void> {
    if (!this.#carriesData) this.progress.clear();
    const block = Buffer.concat(this.#pending);
    this.discard();
    if (block.length === 0) return;
    this.hasBegun = !this.#carriesData;
    const signal = this.#signal;
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve, reject) => {
      const giveUp = (): void => reject(signal.reason);
      signal.addEventListener("abort", giveUp);
      process.stdout.write(block, (failure) => {
        signal.removeEventListener("abort", giveUp);
        resolve(failure);
      });
    });
    if (!error) return;
    if (error.code === "EPIPE" || error.code === "ECONNRESET") throw new ClosedPipe();
    throw new VarveError("IO", `Cannot write the output: ${error.message}.`, { errno: error.code });
  }

  async flush(): Promise<void> {
    try {
      await this.#send();
    } finally {
      this.progress.clear();
      const notes = this.#notes;
      this.#notes = "";
      if (notes !== "") await new Promise((resolve) => process.stderr.write(notes, resolve));
    }
  }
}
