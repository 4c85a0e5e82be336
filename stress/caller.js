import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const ENTRY = fileURLToPath(new URL("caller-process.js", import.meta.url));
const HANG_SECONDS = 180;

/** Another process, which makes the calls of calls.js, one at a time. */
export class Caller {
  #child = spawn(process.execPath, [ENTRY], {
    env: { PATH: process.env.PATH },
    stdio: ["pipe", "pipe", "inherit"],
  });
  #lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
  #exited = once(this.#child, "exit");
  killed = false;

  constructor() {
    // A request may cross a kill.
    this.#child.stdin.on("error", () => {});
  }

  /** Undefined if the process was killed. */
  async #next(name) {
    let hangs = false;
    const timer = setTimeout(() => {
      hangs = true;
      this.#child.kill("SIGKILL");
    }, HANG_SECONDS * 1000);
    const { value } = await this.#lines.next().finally(() => clearTimeout(timer));
    try {
      return JSON.parse(value);
    } catch {
      // The output has ended, perhaps within a line.
    }
    const [status, signal] = await this.#exited;
    if (hangs) throw new Error(`${name} hangs: there was no answer in ${HANG_SECONDS} s.`);
    if (!this.killed) throw new Error(`The process ended by itself in ${name}, with ${signal ?? status}.`);
  }

  /**
   * Resolves to `{ result }` or `{ error }`; or, if a kill came first, to `{ killed }`, which is "in flight" or "idle".
   * The store is opened by the first call, and stays so until the call "close".
   */
  async call(storePath, [name, ...args], onBegun) {
    this.#child.stdin.write(`${JSON.stringify([storePath, name, args])}\n`);
    if (!(await this.#next(name))) return { killed: "idle" };
    onBegun?.();
    return (await this.#next(name)) ?? { killed: "in flight" };
  }

  signal(name) {
    this.#child.kill(name);
  }

  /** Resolves once the process is gone. */
  async kill() {
    this.killed = true;
    this.#child.kill("SIGKILL");
    await this.#exited;
  }
}
