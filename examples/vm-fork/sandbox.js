// A machine in a workspace: all that a host needs of varve in order to save and fork one.
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { MACHINE_TYPE, Machine } from "./machine.js";

/** What saved memory depends on. `golden` stands for all that the host builds its machines from. */
async function compatOf({ kernel, memMb }) {
  const build = createHash("sha256").update(`${MACHINE_TYPE}\n`);
  return { golden: build.update(await readFile(kernel)).digest("hex"), memMb: String(memMb) };
}

/** Boots a guest in a new workspace, or with `from`, goes on where that snapshot was taken. */
export async function launch(store, hardware, { name, from } = {}) {
  // If the snapshot was taken under another compat, this throws SNAPSHOT_NOT_RESTORABLE, and QEMU never starts.
  const workspace = await store.workspaces.create({ name, from, compat: await compatOf(hardware) });
  let machine;
  const destroy = async () => {
    await machine?.stop();
    await store.workspaces.destroy(workspace.id, { discard: true });
  };
  try {
    machine = await Machine.start(hardware, from && workspace.statePath);
    // The workspace is running, and its snapshot safe from removal, for as long as QEMU lives.
    await workspace.start({ pid: machine.pid });
  } catch (error) {
    await destroy();
    throw error;
  }
  return { workspace, machine, destroy, snapshot: (options) => snapshot(workspace, machine, options) };
}

/** Saves the guest, which stands still until varve has read the workspace, and then goes on. */
async function snapshot(workspace, machine, options) {
  const at = {};
  const saved = await workspace.snapshot({
    ...options,
    async freeze() {
      at.stopped = performance.now();
      await machine.save(workspace.statePath);
      at.written = performance.now();
    },
    async thaw() {
      await machine.resume();
      at.resumed = performance.now();
    },
  });
  return { ...saved, stillMs: at.resumed - at.stopped, writingMs: at.written - at.stopped };
}
