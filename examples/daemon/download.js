import { pipeline } from "node:stream/promises";
import { refusal } from "./http.js";

/** A file of a snapshot, as `sendFile` takes it. The view keeps the snapshot from removal until it is sent. */
export async function openFrozen(store, snapshot, names) {
  const path = names.join("/");
  const view = await store.snapshots.view(snapshot);
  try {
    const { type, size, contentId } = await view.stat(path);
    if (type !== "file") throw refusal("INVALID_ARGUMENT", `${JSON.stringify(path)} is a ${type}, not a file.`);
    return { size, version: contentId, read: (range) => view.createReadStream(path, range), close: view.close };
  } catch (error) {
    await view.close();
    throw error;
  }
}

/** The one range that is asked for. HTTP lets a server answer any other Range header with the whole file. */
function rangeOf(headers, size, etag) {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(headers.range ?? "") ?? [];
  if ((!first && !last) || (headers["if-range"] ?? etag) !== etag) return undefined;
  if (!first) return { start: Math.max(0, size - Number(last)), end: size - 1 };
  return { start: Number(first), end: Math.min(last ? Number(last) : size, size - 1) };
}

/** Fails if a live file shrinks while it is sent, so that the client does not wait for the rest. */
async function* exactly(length, blocks) {
  let missing = length;
  for await (const block of blocks) {
    missing -= block.length;
    yield block;
  }
  if (missing > 0) throw new Error("The file shrank while it was being sent.");
}

/** Always as an attachment of no known type: a browser must not run what a sandbox wrote. It closes the file. */
export async function sendFile({ request, response, signal }, name, file) {
  try {
    const etag = `"${file.version}"`;
    const range = rangeOf(request.headers, file.size, etag);
    if (range && range.start > range.end) {
      response.setHeader("content-range", `bytes */${file.size}`);
      throw refusal("RANGE_NOT_SATISFIABLE", `The file has ${file.size} bytes.`);
    }
    const { start, end } = range ?? { start: 0, end: file.size - 1 };
    const length = end - start + 1;
    const plain = name.replace(/[^\w. -]/g, "_");
    const encoded = encodeURIComponent(name).replace(/['()*]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
    response.writeHead(range ? 206 : 200, {
      "content-type": "application/octet-stream",
      "x-content-type-options": "nosniff",
      "content-disposition": `attachment; filename="${plain}"; filename*=UTF-8''${encoded}`,
      "content-length": length,
      "accept-ranges": "bytes",
      etag,
      ...(range && { "content-range": `bytes ${start}-${end}/${file.size}` }),
    });
    if (length === 0 || request.method === "HEAD") response.end();
    else await pipeline(exactly(length, file.read({ start, end })), response, { signal });
  } finally {
    await file.close();
  }
}
