import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const ENTRY = fileURLToPath(new URL("writer-process.js", import.meta.url));

/** A process that writes in a directory, step by step, until its input ends. */
class Writer {
  #child;
  #lines;
  #closed;
  #errors = "";

  constructor([program, ...args], cwd) {
    this.#child = spawn(program, args, { cwd });
    this.#closed = once(this.#child, "close");
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
    this.#child.stderr.on("data", (text) => {
      this.#errors += text;
    });
    // Its death is reported by `report`.
    this.#child.stdin.on("error", () => {});
  }

  /** Waits for one more step. Resolves to `{ steps, gapMs }`: all steps done, and the longest gap since the last report. */
  async report() {
    this.#child.stdin.write("\n");
    return this.#answer();
  }

  /** Resolves to a last report, once the process is gone. */
  async stop() {
    this.#child.stdin.end();
    return this.#answer().finally(() => this.#closed);
  }

  async #answer() {
    const { value } = await this.#lines.next();
    if (value) return JSON.parse(value);
    await this.#closed;
    throw new Error(`The writer has died: ${/^\w*Error.*/m.exec(this.#errors)?.[0] ?? this.#errors}`);
  }
}

/** Lends a writer that is at work to `work`, and resolves to its last report. */
export async function withWriter(kind, directory, settings, work) {
  const command = kind.command ?? [process.execPath, ENTRY, kind.name];
  const writer = new Writer(
    [...command, directory, JSON.stringify(settings)],
    kind.standsInside ? directory : settings.outside,
  );
  try {
    await writer.report();
    await work(writer);
  } catch (error) {
    await writer.stop().catch(() => {});
    throw error;
  }
  return writer.stop();
}
