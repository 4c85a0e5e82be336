/** Lets `varve watch` take the checkpoints of hooks. request.ts is the other side. */

import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Store, Workspace } from "../../index.js";
import { checkpoint } from "./checkpoint.js";
import { parseEvent } from "./event.js";
import type { HookRequest } from "./request.js";
import { socketName, socketPath } from "./request.js";

/** A connection that ends without the second byte leaves the event to the hook's own process. */
async function answer(store: Store, socket: Socket): Promise<void> {
  const gone = new AbortController();
  socket.on("close", () => gone.abort()).write("?");
  const lines = createInterface({ input: socket }).on("error", () => {});
  const [line] = await once(lines, "line", { signal: gone.signal });
  const request: HookRequest = JSON.parse(line);
  const event = parseEvent(request);
  if (event.kind?.startsWith("worktree")) return void socket.end();
  await checkpoint(async () => store, request, event, gone.signal);
  socket.end("!");
}

/** Returns a function that stops the server, once the checkpoints in progress are done. */
export async function serveHooks(store: Store, workspace: Workspace): Promise<() => Promise<void>> {
  const path = socketPath(store.path, socketName(workspace.path));
  const server = createServer((socket) => {
    answer(
      store,
      socket.on("error", () => {}),
    ).catch(() => socket.destroy());
  });
  // The socket may be that of a watcher that was killed. If that one is alive, the newer takes over.
  rmSync(path, { force: true });
  await once(server.listen(path), "listening");
  chmodSync(path, 0o600);
  return async () => void (await once(server.close(), "close"));
}
