/** Stands on loopback between a client and a MinIO from `startMinio`, to count requests and to make them go wrong. */
import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { DeleteObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";

/** As "PUT packs/ab12", "LIST snapshots/" or "POST ". Keys lose the first name, which is the remote's prefix. */
function describe({ method, url }) {
  const { pathname, searchParams } = new URL(url, "http://127.0.0.1");
  const isListing = searchParams.has("list-type");
  const key = isListing ? searchParams.get("prefix") : decodeURIComponent(pathname).split("/").slice(2).join("/");
  return { key, line: `${isListing ? "LIST" : method} ${key.slice(key.indexOf("/") + 1)}` };
}

export function errorAnswer(status, code, message = "") {
  const body = Buffer.from(`<Error><Code>${code}</Code><Message>${message}</Message></Error>`);
  return { status, headers: { "content-type": "application/xml" }, body };
}

/** Faults. Each is given the exchange, and returns the answer to send, if any. */
export const FAULTS = {
  busy: () => errorAnswer(503, "SlowDown"),
  raced: () => errorAnswer(409, "ConditionalRequestConflict"),
  reset: ({ response }) => void response.destroy(),
  /** The server does the work, and the client never hears. */
  async lostAnswer({ forward, response }) {
    await forward();
    response.destroy();
  },
  stall() {},
  async stalledBody({ forward, response }) {
    const { status, headers, body } = await forward();
    response.writeHead(status, headers).write(body.subarray(0, body.length >> 1));
  },
  async shortBody({ forward, response }) {
    const { status, headers, body } = await forward();
    response.writeHead(status, headers).write(body.subarray(0, body.length >> 1), () => response.destroy());
  },
  /** The conditions are signed, so they cannot just be left out. */
  async ignoredConditions({ minio, key, line, body }) {
    const object = { Bucket: minio.bucket, Key: key };
    if (line.startsWith("DELETE")) {
      await minio.client.send(new DeleteObjectCommand(object));
      return { status: 204, headers: {}, body: Buffer.alloc(0) };
    }
    const { ETag } = await minio.client.send(new PutObjectCommand({ ...object, Body: body }));
    return { status: 200, headers: { etag: ETag }, body: Buffer.alloc(0) };
  },
};

export async function startProxy(minio) {
  const { hostname, port } = new URL(minio.options.endpoint);
  const agent = new Agent({ keepAlive: true });
  const rules = [];
  const log = [];

  async function serve(incoming, response) {
    const { method, url: path, headers } = incoming;
    const { key, line } = describe(incoming);
    const body = await buffer(incoming);
    const entry = { line, sent: body.length, received: 0 };
    log.push(entry);
    const forward = async () => {
      const [answer] = await once(request({ hostname, port, method, path, headers, agent }).end(body), "response");
      const { socket, statusCode: status } = answer;
      const whole = await buffer(answer);
      // MinIO is about to drop it.
      if (status === 412) socket.destroy();
      return { status, headers: answer.headers, body: whole };
    };
    const rule = rules.find((each) => each.times > 0 && each.pattern.test(line) && each.skip-- <= 0);
    if (rule) rule.times--;
    const answer = await (rule ? rule.fault({ minio, key, line, headers, body, response, forward }) : forward());
    if (!answer) return;
    entry.received = answer.body.length;
    const { "transfer-encoding": _, ...kept } = answer.headers;
    response.writeHead(answer.status, { ...kept, "content-length": answer.body.length }).end(answer.body);
  }

  const server = createServer((incoming, response) => serve(incoming, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const inject = (pattern, fault, { times = 1, skip = 0 } = {}) => void rules.push({ pattern, fault, times, skip });
  return {
    options: { ...minio.options, endpoint: `http://127.0.0.1:${server.address().port}` },
    /** Gives the fault to the next so many requests that match, after letting `skip` of them pass. */
    inject,
    heal: () => void rules.splice(0),
    /** Stops one request before the server sees it, or with `after` its answer. Resolves then, to what lets it go on. */
    hold(pattern, { after = false, skip = 0 } = {}) {
      return new Promise((reached) => {
        const fault = async ({ forward }) => {
          const answer = after ? await forward() : undefined;
          const served = await new Promise((go) => reached(() => new Promise((done) => go(done))));
          return Promise.resolve(answer ?? forward()).finally(served);
        };
        inject(pattern, fault, { skip });
      });
    },
    /** The requests since this was last called. */
    take() {
      const entries = log.splice(0);
      const sum = (field) => entries.reduce((all, entry) => all + entry[field], 0);
      return { lines: entries.map(({ line }) => line), sent: sum("sent"), received: sum("received") };
    },
    async close() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
