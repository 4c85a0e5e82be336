// A QEMU process. It speaks QMP, a JSON object to a line, on its standard streams, and has its console on descriptor 3.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const PROGRAM = "qemu-system-x86_64";
const WIRING = "-qmp stdio -chardev socket,id=console,fd=3 -device isa-debugcon,chardev=console".split(" ");

const linesOf = (input) => createInterface({ input })[Symbol.asyncIterator]();

export class Qemu {
  #child;
  #replies;
  #console;
  #lastCommand = Promise.resolve();
  /** Resolves, once the process has ended, to what it wrote on stderr. */
  #ended;

  static async start(args, cwd) {
    const child = spawn(PROGRAM, [...args, ...WIRING], { cwd, stdio: ["pipe", "pipe", "pipe", "pipe"] });
    await once(child, "spawn");
    const qemu = new Qemu(child);
    await qemu.execute("qmp_capabilities");
    return qemu;
  }

  constructor(child) {
    this.pid = child.pid;
    this.#child = child;
    this.#replies = linesOf(child.stdout);
    this.#console = linesOf(child.stdio[3]);
    this.#ended = Promise.all([text(child.stderr), once(child, "exit")]).then(([errors]) => errors.trim());
    // A write to a QEMU that has died is reported by the wait for its reply.
    child.stdin.on("error", () => {});
  }

  async #next(lines) {
    const { done, value } = await lines.next();
    if (done) throw new Error(`QEMU has ended. ${await this.#ended}`.trim());
    return value;
  }

  /** Commands take turns, so the next reply is this command's. */
  execute(command, args) {
    const reply = this.#lastCommand.then(async () => {
      this.#child.stdin.write(`${JSON.stringify({ execute: command, arguments: args })}\n`);
      for (;;) {
        const message = JSON.parse(await this.#next(this.#replies));
        if (message.error) throw new Error(`QEMU refused ${command}: ${message.error.desc}`);
        if (message.return) return message.return;
      }
    });
    this.#lastCommand = reply.catch(() => {});
    return reply;
  }

  readLine() {
    return this.#next(this.#console);
  }

  async kill() {
    this.#child.kill("SIGKILL");
    await this.#ended;
  }
}
