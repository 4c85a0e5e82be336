// Builds the guest, and knows what the host needs to about its insides.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { MEMORY_FILE } from "./machine.js";

const SOURCE = fileURLToPath(new URL("guest.s", import.meta.url));
const LOAD_ADDRESS = 0x100000;
const COUNT_ADDRESS = LOAD_ADDRESS + 32;
const run = promisify(execFile);

/** Returns the path of the kernel. It is a flat binary, so each build of the same source has the same bytes. */
export async function buildGuest(directory) {
  const [object, kernel] = [join(directory, "guest.o"), join(directory, "guest.bin")];
  const address = `0x${LOAD_ADDRESS.toString(16)}`;
  await run("as", ["--32", "-o", object, SOURCE]);
  await run("ld", ["-m", "elf_i386", "--oformat=binary", `-Ttext=${address}`, "-e", address, "-o", kernel, object]);
  return kernel;
}

/** The guest's next lines, as `{ count, noise }`. One that a snapshot cut in two is passed over. */
export async function readTicks(machine, length) {
  const ticks = [];
  while (ticks.length < length) {
    const [, count, noise] = /^(\w{8}) (\w{8})$/.exec(await machine.readLine()) ?? [];
    if (count) ticks.push({ count: Number.parseInt(count, 16), noise });
  }
  return ticks;
}

/** The count in a snapshot. An offset in the memory image is an address, and only the chunk around it is read. */
export async function savedCount(store, ref) {
  const view = await store.snapshots.view(ref);
  try {
    const range = { start: COUNT_ADDRESS, end: COUNT_ADDRESS + 3 };
    return (await buffer(view.state.createReadStream(MEMORY_FILE, range))).readUInt32LE();
  } finally {
    await view.close();
  }
}
