import { randomUUID } from "node:crypto";
import { startCommand, stillness } from "./commands.js";
import { openFrozen, sendFile } from "./download.js";
import { namesIn, openLive } from "./files.js";
import { bodyOf, readJson, refusal } from "./http.js";

const MAX_COMMAND_BYTES = 100_000;
const MAX_TIMEOUT_MS = 86_400_000;

function describe({ name, status, labels, active, origin, createdAt }) {
  return { id: name, status, metadata: labels, active, origin, createdAt };
}

function describeSnapshot({ id, name, parent, digest, createdAt, stats, skipped, unstable }) {
  return { id, name, parent, digest, createdAt, stats, skipped, unstable };
}

function created(response, record) {
  response.statusCode = 201;
  return record;
}

export function routes(store, sandboxes, uploads) {
  async function create({ request, response, signal }) {
    const { from, metadata } = await readJson(request, { from: "string", metadata: "object" });
    const ws = await store.workspaces.create({ name: randomUUID(), from, labels: metadata, signal });
    return created(response, describe(await ws.info()));
  }

  async function fork({ id, request, response, signal }) {
    const { metadata } = await readJson(request, { metadata: "object" });
    const copy = await sandboxes.use(id, async (ws) =>
      ws.fork({ name: randomUUID(), labels: metadata, signal, ...(await stillness(ws)) }),
    );
    return created(response, describe(await copy.info()));
  }

  async function destroy({ id, query }) {
    await sandboxes.delete(id, { discard: query.discard === "true" });
    return { id };
  }

  async function exec({ id, request, signal }) {
    const { command, timeoutMs = 60_000 } = await readJson(request, { command: "string", timeoutMs: "number" });
    if (!command || command.includes("\0") || Buffer.byteLength(command) > MAX_COMMAND_BYTES)
      throw refusal("INVALID_ARGUMENT", `command must be a shell command of at most ${MAX_COMMAND_BYTES} bytes.`);
    if (timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS)
      throw refusal("INVALID_ARGUMENT", `timeoutMs must be from 1 to ${MAX_TIMEOUT_MS}.`);
    const { outcome } = await sandboxes.useFiles(id, (ws) => startCommand(ws, command, timeoutMs, signal));
    return outcome;
  }

  async function upload({ id, query, request }) {
    const names = namesIn(query.path);
    // Refused before a large body is stored for nothing. The sandbox is free for others while that arrives.
    await sandboxes.useFiles(id, () => {});
    const stored = await uploads.receive(bodyOf(request), (place) =>
      sandboxes.useFiles(id, (ws) => place(ws.path, names)),
    );
    return { path: names.join("/"), ...stored };
  }

  async function download(exchange) {
    const { id, query } = exchange;
    const names = namesIn(query.path);
    const file = await (query.snapshot === undefined
      ? sandboxes.useFiles(id, (ws) => openLive(ws.path, names))
      : sandboxes.use(id, async (ws) => openFrozen(store, (await ws.lookup(query.snapshot)).id, names)));
    await sendFile(exchange, names.at(-1), file);
  }

  async function snapshot({ id, request, response, signal }) {
    const { name } = await readJson(request, { name: "string" });
    const saved = await sandboxes.use(id, async (ws) => ws.snapshot({ name, signal, ...(await stillness(ws)) }));
    return created(response, describeSnapshot(saved));
  }

  async function snapshots({ id }) {
    const all = await sandboxes.use(id, (ws) => store.snapshots.list({ workspace: ws.id }));
    return { snapshots: all.map(describeSnapshot) };
  }

  async function revert({ id, request, signal }) {
    const { snapshot } = await readJson(request, { snapshot: "string" });
    if (snapshot === undefined) throw refusal("INVALID_ARGUMENT", "snapshot must name the snapshot to go back to.");
    return sandboxes.use(id, async (ws) => ws.revert(snapshot, { signal, ...(await stillness(ws)) }));
  }

  async function pause(ws) {
    const { freeze, thaw } = await stillness(ws);
    try {
      // The commands stay frozen until the sandbox is resumed.
      return describe(await ws.pause({ freeze }));
    } catch (error) {
      if ((await ws.info()).status !== "paused") thaw();
      throw error;
    }
  }

  async function resume(ws) {
    const info = await ws.resume();
    (await stillness(ws)).thaw();
    return describe(info);
  }

  async function setTemplate({ id: name, request }) {
    const { snapshot } = await readJson(request, { snapshot: "string" });
    if (!/^[\w.-]+$/.test(name)) throw refusal("INVALID_ARGUMENT", "A template's name is letters, digits and _.-");
    return store.templates.set(name, snapshot);
  }

  return {
    "/v1/sandboxes": { POST: create, GET: async () => ({ sandboxes: (await sandboxes.list()).map(describe) }) },
    "/v1/sandboxes/{id}": {
      GET: async ({ id }) => describe(await sandboxes.use(id, (ws) => ws.info())),
      DELETE: destroy,
    },
    "/v1/sandboxes/{id}/exec": { POST: exec },
    "/v1/sandboxes/{id}/files": { PUT: upload, GET: download, HEAD: download },
    "/v1/sandboxes/{id}/snapshots": { POST: snapshot, GET: snapshots },
    "/v1/sandboxes/{id}/revert": { POST: revert },
    "/v1/sandboxes/{id}/pause": { POST: ({ id }) => sandboxes.use(id, pause) },
    "/v1/sandboxes/{id}/resume": { POST: ({ id }) => sandboxes.use(id, resume) },
    "/v1/sandboxes/{id}/fork": { POST: fork },
    "/v1/templates/{id}": { PUT: setTemplate },
  };
}
