// A host for sandboxes, over HTTP on loopback. See README.md.

import { join } from "node:path";
import { parseArgs } from "node:util";
import { openStore, parseAge } from "varve";
import { Uploads } from "./files.js";
import { Server } from "./http.js";
import { Metrics } from "./metrics.js";
import { routes } from "./routes.js";
import { Sandboxes } from "./sandboxes.js";

const USAGE =
  "Usage: VARVE_TOKEN=SECRET node main.js --data DIR [--port 7070] [--remote s3://BUCKET/PREFIX] [--grace 5s]";

function configuration() {
  try {
    const text = { type: "string" };
    const { values } = parseArgs({ options: { data: text, port: text, remote: text, grace: text } });
    const { data, port = "7070", remote, grace = "5s" } = values;
    const token = process.env.VARVE_TOKEN;
    if (!token || !data) throw new Error("VARVE_TOKEN and --data are needed.");
    if (!/^\d+$/.test(port) || port > 65535) throw new Error("--port must be a number up to 65535.");
    return { token, data, port: Number(port), remote, graceMs: parseAge(grace) };
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);
    process.exit(2);
  }
}

const config = configuration();
// The handlers stay, so that a second signal does not cut the last snapshot short.
const signalled = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));

const metrics = new Metrics();
const store = await openStore(join(config.data, "store"));
// Few attempts, since whoever sent SIGTERM will not wait for long.
const remote = config.remote && (await (await import("varve/s3")).openRemote(config.remote, { attempts: 4 }));
const sandboxes = new Sandboxes(store, remote);
const server = new Server(config.token, {
  ...routes(store, sandboxes, await Uploads.open(join(config.data, "uploads"))),
  "/v1/metrics": { GET: ({ response }) => metrics.send(response) },
});
console.log(`Listening on ${await server.listen(config.port)}`);

await signalled;
await server.stop(config.graceMs);
for (const { name: id } of await sandboxes.list()) {
  try {
    console.log(`Saved ${id} as ${(await sandboxes.saveLast(id)).id}`);
  } catch (error) {
    console.error(`Failed to save ${id}: ${error.message} [${error.code}]`);
    process.exitCode = 1;
  }
}
await remote?.close();
await store.close();
