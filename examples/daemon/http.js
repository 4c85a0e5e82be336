// The token, routing, JSON and errors. Nothing here knows of sandboxes.
import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";

const MAX_JSON_BYTES = 1 << 20;

/** Any other code is the host's fault: 500. */
const CODES_BY_STATUS = {
  400: ["INVALID_ARGUMENT"],
  401: ["UNAUTHORIZED"],
  404: ["NO_SUCH_ROUTE", "WORKSPACE_NOT_FOUND", "SNAPSHOT_NOT_FOUND", "PATH_NOT_FOUND"],
  405: ["METHOD_NOT_ALLOWED"],
  409: [
    "AMBIGUOUS_REF",
    "EMPTY_WORKSPACE",
    "NOT_RUNNING",
    "REMOTE_CONFLICT",
    "SNAPSHOT_NOT_RESTORABLE",
    "UNSAVED_CHANGES",
    "WORKSPACE_BUSY",
    "WRITER_CONFLICT",
  ],
  413: ["BODY_TOO_LARGE"],
  416: ["RANGE_NOT_SATISFIABLE"],
  503: ["SHUTTING_DOWN", "STORE_BUSY"],
};

/** How work ends when its client has gone. */
const CLIENT_LEFT = ["ABORTED", "ABORT_ERR", "ECONNRESET", "ERR_STREAM_PREMATURE_CLOSE"];

/** An error with a `code`, like the library's. */
export function refusal(code, message) {
  return Object.assign(new Error(message), { code });
}

/** The request's body. Unlike the request itself, it can be given up halfway and the client still be answered. */
export function bodyOf(request) {
  return request.iterator({ destroyOnReturn: false });
}

/** A JSON object with no other fields than these, given as `{ name: type }`. No body counts as `{}`. */
export async function readJson(request, types = {}) {
  const parts = [];
  let length = 0;
  for await (const part of bodyOf(request)) {
    length += part.length;
    if (length > MAX_JSON_BYTES) throw refusal("BODY_TOO_LARGE", "A JSON body may have at most 1 MiB.");
    parts.push(part);
  }
  let body;
  try {
    body = length === 0 ? {} : JSON.parse(Buffer.concat(parts));
  } catch (error) {
    throw refusal("INVALID_ARGUMENT", `The body is not JSON: ${error.message}`);
  }
  const typeOf = (value) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);
  if (typeOf(body) !== "object" || Object.entries(body).some(([name, value]) => typeOf(value) !== types[name]))
    throw refusal(
      "INVALID_ARGUMENT",
      `The body must be an object with only these fields: ${JSON.stringify(types)}.`,
    );
  return body;
}

function sendJson(response, body) {
  response.setHeader("content-type", "application/json").end(`${JSON.stringify(body)}\n`);
}

function sendError(request, response, error) {
  const { code = "INTERNAL", message, details = {} } = error;
  const [status = 500] = Object.entries(CODES_BY_STATUS).find(([, codes]) => codes.includes(code)) ?? [];
  if (status === 500 && !CLIENT_LEFT.includes(code)) console.error(error);
  // Halfway through a download, only a broken connection can tell the client.
  if (response.headersSent) return void response.destroy();
  // A client may not read the answer before it has sent all of its body.
  request.resume();
  response.statusCode = Number(status);
  sendJson(response, { error: { code, message, details } });
}

/** Hashes have one length, so comparing them takes the same time whatever was sent. */
const digest = (text) => createHash("sha256").update(text).digest();

export class Server {
  // An upload may take any time.
  #http = createServer({ requestTimeout: 0, headersTimeout: 60_000 }, (...exchange) => this.#accept(...exchange));
  #inFlight = new Set();
  #token;
  #routes;

  /** `routes` is `{ "/a/{id}": { GET: handler } }`. What a handler returns is sent as JSON. */
  constructor(token, routes) {
    this.#token = digest(token);
    this.#routes = Object.entries(routes).map(([path, methods]) => [
      new RegExp(`^${path.replace("{id}", "([^/]+)")}$`),
      methods,
    ]);
  }

  async listen(port) {
    await once(this.#http.listen(port, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${this.#http.address().port}`;
  }

  /** Takes no more requests, cuts off those that outlast the grace, and resolves once no handler runs. */
  async stop(graceMs) {
    this.#http.close();
    await Promise.race([Promise.all(this.#inFlight), setTimeout(graceMs, undefined, { ref: false })]);
    this.#http.closeAllConnections();
    await Promise.all(this.#inFlight);
  }

  async #accept(request, response) {
    const { socket } = request;
    const left = new AbortController();
    const abort = () => left.abort();
    socket.once("close", abort);
    const sent = new Promise((resolve) => {
      response.once("finish", resolve);
      left.signal.addEventListener("abort", resolve);
    });
    const done = this.#handle(request, response, left.signal)
      .catch((error) => sendError(request, response, error))
      .then(() => sent);
    this.#inFlight.add(done);
    await done;
    this.#inFlight.delete(done);
    socket.off("close", abort);
  }

  async #handle(request, response, signal) {
    const [, token = ""] = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "") ?? [];
    if (!timingSafeEqual(digest(token), this.#token)) {
      response.setHeader("www-authenticate", "Bearer").setHeader("connection", "close");
      throw refusal("UNAUTHORIZED", 'Send the header "Authorization: Bearer TOKEN".');
    }
    if (!this.#http.listening) throw refusal("SHUTTING_DOWN", "The daemon is stopping.");
    const [, path, search] = /^([^?]*)(.*)$/s.exec(request.url);
    const [pattern, methods] = this.#routes.find(([pattern]) => pattern.test(path)) ?? [];
    if (!methods) throw refusal("NO_SUCH_ROUTE", `There is nothing at ${path}.`);
    if (!methods[request.method]) {
      response.setHeader("allow", Object.keys(methods).join(", "));
      throw refusal("METHOD_NOT_ALLOWED", `${path} does not take ${request.method}.`);
    }
    const query = Object.fromEntries(new URLSearchParams(search));
    const result = await methods[request.method]({ id: pattern.exec(path)[1], query, request, response, signal });
    if (result !== undefined) sendJson(response, result);
  }
}
