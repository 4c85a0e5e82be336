/** Answers other processes' requests to a watcher, over a socket that only the store's owner can reach. */

import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { closingOnError } from "../../platform/files.js";
import type { Storage } from "../../store/storage.js";
import type { Ask } from "./client.js";
import { openSocketPath } from "./client.js";

/** Returns a function that stops the server, or undefined if another watcher of the workspace has one. */
export async function serve(storage: Storage, workspace: string, ask: Ask): Promise<(() => void) | undefined> {
  const { createServer } = await import("node:net");
  const address = openSocketPath(storage, workspace);
  const lock = closingOnError(address, () => storage.leases.tryLock(`watch-${workspace}`));
  if (!lock) return void address.close();

  const answer = async (socket: Socket): Promise<void> => {
    const parts: Buffer[] = [];
    await once(
      socket.unref().on("data", (part) => parts.push(part)),
      "end",
    );
    socket.end(JSON.stringify(await ask(JSON.parse(Buffer.concat(parts).toString()))));
  };
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    // A client that gets no answer scans.
    answer(socket.on("error", () => {})).catch(() => socket.destroy());
  });
  // Closing the server deletes the socket, by the path that leads through the directory's descriptor.
  const stop = (): void => {
    server.close();
    address.close();
    lock.release();
  };
  try {
    rmSync(address.path, { force: true });
    await once(server.unref().listen({ path: address.path, exclusive: true }), "listening");
    chmodSync(address.path, 0o600);
    server.on("error", () => {});
    return stop;
  } catch (error) {
    stop();
    throw error;
  }
}
