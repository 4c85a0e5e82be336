/**
 * The server of `varve inspect`. It answers only GET requests, under a random token:
 *
 *   /TOKEN/                          the page
 *   /TOKEN/ask/QUESTION?request=JSON of a store: the answer's batches, a line of JSON each, with bytes as base64
 *   /TOKEN/image?offset=N&length=N   of an image: its own bytes, which the page reads as it would a dropped file
 *
 * No saved file is ever served as a response of its own, so a browser cannot be tricked into running one.
 */
import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { open, readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { basename } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Store, VarveError } from "../index.js";
import { plainRanges } from "../transfer/image/open.js";
import { answer, isQuestion } from "./answer.js";
import type { Batch, Served } from "./protocol.js";
import { storeBackend } from "./store-backend.js";

const ADDRESS = "127.0.0.1";
/** Any port is allowed, for tunnels. Checking the host name defeats DNS rebinding. */
const OWN_HOST = /^(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?$/i;
/** A request carries a path, which may be long. */
const MAX_HEADER_BYTES = 1024 * 1024;

const HEADERS = {
  "Cache-Control": "no-store",
  "Content-Security-Policy": "default-src 'none'; sandbox",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
};

interface Inspector {
  /** The URL includes the token. */
  url: string;
  close(): Promise<void>;
}

/** The store or image that is served. `respond` returns undefined for a path that it does not handle. */
interface Subject {
  served: Served;
  respond(path: string, query: URLSearchParams, response: ServerResponse): Promise<void> | undefined;
  close?(): Promise<void>;
}

function refuse(response: ServerResponse, status: number, why: string): void {
  response.writeHead(status, { "Content-Type": "text/plain; charset=utf-8" }).end(`${why}\n`);
}

function lineOf(batch: Batch): string {
  const items = batch.items.map((item) =>
    item instanceof Uint8Array ? Buffer.from(item).toString("base64") : item,
  );
  return `${JSON.stringify({ ...batch, items })}\n`;
}

function ofStore(store: Store): Subject {
  const backend = storeBackend(store);
  return {
    served: { kind: "store", name: store.path },
    respond(path, query, response) {
      const name = path.replace("ask/", "");
      if (!path.startsWith("ask/") || !isQuestion(name)) return undefined;
      const request = JSON.parse(query.get("request") ?? "{}");
      const left = new AbortController();
      const { signal } = left;
      response.on("close", () => left.abort()).writeHead(200, { "Content-Type": "application/x-ndjson" });
      return answer(backend, name, request, signal, async (batch) => {
        if (batch.done) response.end(lineOf(batch));
        else if (!response.write(lineOf(batch))) await once(response, "drain", { signal }).catch(() => {});
      });
    },
  };
}

async function ofImage(file: string, key: string | undefined): Promise<Subject> {
  const handle = await open(file);
  const plain =
    key === undefined
      ? undefined
      : await plainRanges(handle, key).catch((error) => handle.close().then(() => Promise.reject(error)));
  const { size } = plain ?? (await handle.stat());
  async function read(position: number, length: number): Promise<Uint8Array> {
    if (plain) return plain.read(position, length);
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(length), { position });
    return buffer.subarray(0, bytesRead);
  }
  async function* blocks(start: number, end: number): AsyncGenerator<Uint8Array> {
    for (let at = start, count = -1; at < end && count !== 0; at += count) {
      const block = await read(at, Math.min(end - at, 2 ** 20));
      count = block.length;
      yield block;
    }
  }
  return {
    served: { kind: "image", name: basename(file), size },
    respond(path, query, response) {
      if (path !== "image") return undefined;
      const [offset, length] = ["offset", "length"].map((name) => {
        if (!/^\d{1,15}$/.test(query.get(name) ?? "")) throw new Error(`The ${name} must be a whole number.`);
        return Number(query.get(name));
      }) as [number, number];
      response.writeHead(200, { "Content-Type": "application/octet-stream", "Content-Disposition": "attachment" });
      return pipeline(blocks(offset, offset + length), response);
    },
    close: () => handle.close(),
  };
}

/** Returns the built page, with `served` embedded and a policy that allows requests to this server. */
async function pageFor(served: Served): Promise<string> {
  const page = await readFile(createRequire(import.meta.url).resolve("varve/inspector.html"), "utf8");
  return page
    .replace("connect-src 'none'", "connect-src 'self'")
    .replace("<html", `<html data-served="${encodeURIComponent(JSON.stringify(served))}"`);
}

function isSame(given: string, secret: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret)];
  return a.length === b.length && timingSafeEqual(a, b);
}

function listeningFailed(error: unknown, port: number): VarveError {
  const { code: errno, message } = error as NodeJS.ErrnoException;
  const why = errno === "EADDRINUSE" ? "it is in use" : message;
  return new VarveError(
    "IO",
    `Cannot listen on port ${port}: ${why}. Choose another.`,
    { errno },
    { cause: error },
  );
}

/** Serves the inspector for a store, or for the image in a file. Port 0 is any free one. Without `key`, the page
 * asks for that of an encrypted image. */
export async function serveInspector(what: Store | string, port: number, key?: string): Promise<Inspector> {
  const subject = typeof what === "string" ? await ofImage(what, key) : ofStore(what);
  const page = await pageFor(subject.served);
  const token = randomBytes(16).toString("hex");

  async function respond({ method, headers, url = "" }: IncomingMessage, response: ServerResponse): Promise<void> {
    for (const [name, value] of Object.entries(HEADERS)) response.setHeader(name, value);
    const { host = "", origin = `http://${host}` } = headers;
    if (!OWN_HOST.test(host) || origin !== `http://${host}`)
      return refuse(response, 403, "The inspector answers only its own page, on localhost.");
    const [, given = "", path, query] = /^\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s.exec(url) ?? [];
    if (!isSame(given, token)) return refuse(response, 403, 'Open the whole address that "varve inspect" printed.');
    if (method !== "GET") return refuse(response.setHeader("Allow", "GET"), 405, "The inspector only reads.");
    if (path === undefined) return void response.writeHead(302, { Location: `/${token}/` }).end();
    if (path === "") {
      // The rest of the page's policy is in the page.
      const policy = "frame-ancestors 'none'";
      response.writeHead(200, { "Content-Type": "text/html; charset=utf-8", "Content-Security-Policy": policy });
      return void response.end(page);
    }
    return subject.respond(path, new URLSearchParams(query), response) ?? refuse(response, 404, "Not found.");
  }

  const server = createServer({ maxHeaderSize: MAX_HEADER_BYTES }, (request, response) => {
    respond(request, response).catch((error: Error) =>
      response.headersSent ? response.destroy() : refuse(response, 400, error.message),
    );
  });
  try {
    await once(server.listen(port, ADDRESS), "listening");
  } catch (error) {
    await subject.close?.();
    throw listeningFailed(error, port);
  }
  return {
    url: `http://${ADDRESS}:${(server.address() as AddressInfo).port}/${token}/`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
      await subject.close?.();
    },
  };
}
