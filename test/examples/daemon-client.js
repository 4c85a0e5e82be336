/** Runs examples/daemon as its users do, and speaks to it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { until } from "../support/processes.js";
import { scratch } from "../support/sandbox.js";

export const DAEMON = fileURLToPath(new URL("../../examples/daemon/main.js", import.meta.url));
export const TOKEN = "a-token-for-tests";

export async function startDaemon({ data = scratch(), flags = [], env = {} } = {}) {
  const child = spawn(process.execPath, [DAEMON, "--data", data, "--port", "0", ...flags], {
    env: { PATH: process.env.PATH, HOME: data, VARVE_TOKEN: TOKEN, ...env },
  });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (text) => (printed[name] += text));
  const ended = once(child, "close").then(([status]) => ({ status, ...printed }));
  const stop = (signal = "SIGTERM") => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(() => stop());
  await until(() => printed.stdout.includes("\n") || child.exitCode !== null);
  expect(printed.stdout, printed.stderr).toMatch(/^Listening on http:\/\/127\.0\.0\.1:\d+\n/);
  const port = Number(/:(\d+)\n/.exec(printed.stdout)[1]);

  /** A request whose body the caller writes. The path goes as it is, which `fetch` would tidy. */
  function begin(method, path, headers = {}) {
    const sent = request({
      host: "127.0.0.1",
      port,
      method,
      path: `/v1${path}`,
      agent: false,
      headers: { authorization: `Bearer ${TOKEN}`, ...headers },
    });
    const answer = once(sent, "response").then(async ([response]) => {
      const { statusCode: status, headers } = response;
      const bytes = await buffer(response);
      const json =
        headers["content-type"] === "application/json" && method !== "HEAD" ? JSON.parse(bytes) : undefined;
      return { status, headers, bytes, json, refusal: json?.error && `${status} ${json.error.code}` };
    });
    // A test that breaks the request off need not wait for it.
    answer.catch(() => {});
    sent.on("error", () => {});
    return { sent, answer };
  }

  function call(method, path, body, headers) {
    const { sent, answer } = begin(method, path, headers);
    sent.end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
    return answer;
  }

  async function ok(...args) {
    const answer = await call(...args);
    expect(answer.refusal, answer.json?.error?.message).toBeUndefined();
    return answer.json ?? answer.bytes;
  }

  /** The calls on one sandbox. */
  function sandbox(id) {
    const at = `/sandboxes/${id}`;
    const file = (path, snapshot) => `${at}/files?${new URLSearchParams({ path, ...(snapshot && { snapshot }) })}`;
    const exists = async (path) => (await call("HEAD", file(path))).status === 200;
    return {
      id,
      at,
      file,
      exists,
      put: (path, content) => ok("PUT", file(path), content),
      text: async (path, snapshot) => String(await ok("GET", file(path, snapshot))),
      post: (action, body) => ok("POST", `${at}/${action}`, body),
      sh: (command) => ok("POST", `${at}/exec`, { command }),
      /** Starts a command, and waits until it runs. */
      async spawn(command) {
        const { sent, answer } = begin("POST", `${at}/exec`);
        sent.end(JSON.stringify({ command: `echo $$ >.pid; mv .pid pid; ${command}` }));
        await until(() => exists("pid"));
        return { sent, answer, pid: Number(await ok("GET", file("pid"))) };
      },
    };
  }

  const create = async (body) => sandbox((await ok("POST", "/sandboxes", body)).id);
  const staged = () => readdirSync(join(data, "uploads"));
  return { data, port, pid: child.pid, printed, stop, begin, call, ok, sandbox, create, staged };
}
