// A virtual machine that can be saved into a directory, and started from one. It knows nothing of varve.
import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { copyFile, mkdtemp, readFile, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { Qemu } from "./qemu.js";

/** With a version in its name, a machine has the same devices in every QEMU that offers it. */
export const MACHINE_TYPE = "pc-i440fx-7.2";
export const MEMORY_FILE = "memory.img";
const DEVICES_FILE = "devices.bin";
/** The guest needs the first. Above the second, RAM is no longer one range of addresses. */
const [MIN_MB, MAX_MB] = [64, 3072];

export class Machine {
  #qemu;
  #memMb;
  /** Holds the guest's RAM while it runs, and the socket for its devices' state. */
  #directory;

  /** Boots `kernel`, or goes on from what `save` wrote in the directory `saved`. */
  static async start({ kernel, memMb }, saved) {
    if (!Number.isInteger(memMb) || memMb < MIN_MB || memMb > MAX_MB)
      throw new RangeError(`memMb must be a whole number from ${MIN_MB} to ${MAX_MB}.`);
    const machine = new Machine();
    machine.#memMb = memMb;
    machine.#directory = await mkdtemp(join(tmpdir(), "vm-"));
    try {
      await machine.#start(kernel, saved);
      return machine;
    } catch (error) {
      await machine.stop();
      throw error;
    }
  }

  async #start(kernel, saved) {
    if (saved) await copyFile(join(saved, MEMORY_FILE), join(this.#directory, "ram"));
    const args = [
      ...["-machine", `${MACHINE_TYPE},accel=tcg,memory-backend=ram`, "-m", String(this.#memMb)],
      ...["-object", `memory-backend-file,id=ram,size=${this.#memMb}M,mem-path=ram,share=on`],
      ...["-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot"],
      ...["-kernel", resolve(kernel), ...(saved ? ["-incoming", "defer"] : [])],
    ];
    this.#qemu = await Qemu.start(args, this.#directory);
    // This leaves RAM that is a shared file out of a migration, which then carries little but the devices.
    const capabilities = [{ capability: "x-ignore-shared", state: true }];
    await this.#qemu.execute("migrate-set-capabilities", { capabilities });
    if (saved) await this.#loadDevices(await readFile(join(saved, DEVICES_FILE)));
  }

  async #loadDevices(devices) {
    await this.#qemu.execute("migrate-incoming", { uri: `unix:${this.#socket}` });
    const socket = connect(this.#socket);
    await once(socket, "connect");
    // QEMU hangs up when it has read enough, or too much that is wrong. It then says which.
    socket.on("error", () => {}).end(devices);
    await this.#migrated();
    await this.resume();
  }

  get pid() {
    return this.#qemu.pid;
  }

  get #socket() {
    return join(this.#directory, "devices.sock");
  }

  async #migrated() {
    for (; ; await sleep(2)) {
      const { status, "error-desc": why = status } = await this.#qemu.execute("query-migrate");
      if (status === "failed") throw new Error(`QEMU could not move the state of its devices: ${why}`);
      if (status !== "completed") continue;
      // The run state changes a moment after the status, and until then QEMU does not take `cont`.
      const machine = await this.#qemu.execute("query-status");
      if (!["finish-migrate", "inmigrate"].includes(machine.status)) return;
    }
  }

  /**
   * Stops the guest and writes it into a directory. Memory goes apart from the migration stream, as a flat image, in
   * which a page that has not changed has the same place and the same neighbours as last time.
   */
  async save(directory) {
    await this.#qemu.execute("stop");
    const filename = resolve(directory, MEMORY_FILE);
    await this.#qemu.execute("pmemsave", { val: 0, size: this.#memMb * 2 ** 20, filename });

    const server = createServer().listen(this.#socket);
    try {
      await once(server, "listening");
      await Promise.all([
        once(server, "connection").then(([socket]) =>
          pipeline(socket, createWriteStream(join(directory, DEVICES_FILE))),
        ),
        this.#qemu.execute("migrate", { uri: `unix:${this.#socket}` }).then(() => this.#migrated()),
      ]);
    } finally {
      server.close();
    }
  }

  async resume() {
    await this.#qemu.execute("cont");
  }

  /** The next line on the guest's console. */
  readLine() {
    return this.#qemu.readLine();
  }

  async stop() {
    await this.#qemu?.kill();
    await rm(this.#directory, { recursive: true, force: true });
  }
}
