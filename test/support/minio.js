/** A real S3 server on loopback. It loads no test runner, so that benchmarks and stress runs can start it too. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";

const BUCKET = "varve";
const REGION = "us-east-1";
const START_TIMEOUT_MS = 120_000;

// No client of this process or its children may look for credentials on the network.
process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** The variables that lead a command line to the server that these options of `openRemote` name. */
export function environmentOf({ endpoint, region, credentials }) {
  return {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: region,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: "true",
  };
}

/** How to start each server that the tests can use: its program, arguments and variables. */
const SERVERS = {
  minio: async (directory, port, { accessKeyId, secretAccessKey }) => [
    "minio",
    ["server", "--quiet", "--address", `127.0.0.1:${port}`, join(directory, "data")],
    {
      MINIO_ROOT_USER: accessKeyId,
      MINIO_ROOT_PASSWORD: secretAccessKey,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
    },
  ],
  async seaweedfs(directory, port, { accessKeyId: accessKey, secretAccessKey: secretKey }) {
    const identity = { name: "test", credentials: [{ accessKey, secretKey }], actions: ["Admin"] };
    writeFileSync(join(directory, "s3.json"), JSON.stringify({ identities: [identity] }));
    const flags = {
      ...{ dir: directory, ip: "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": false },
      ...{ "master.volumeSizeLimitMB": 1024, "volume.max": 64, "filer.localSocket": join(directory, "filer.sock") },
      ...{ s3: true, "s3.port": port, "s3.port.iceberg": 0, "s3.config": join(directory, "s3.json") },
      "s3.localSocket": join(directory, "s3.sock"),
    };
    for (const part of ["master", "volume", "filer", "s3"])
      for (const flag of [`${part}.port`, `${part}.port.grpc`]) flags[flag] ??= await freePort();
    return ["weed", ["server", ...Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`)], {}];
  },
};

const SERVER = process.env.VARVE_TEST_S3 ?? "minio";
export const SERVER_PROGRAM = SERVER === "seaweedfs" ? "weed" : SERVER;

/**
 * Starts the `minio` on the PATH, or with VARVE_TEST_S3=seaweedfs the `weed`, with one empty bucket and its data in a new directory below `parent`. It gives
 * `options` for `openRemote`, the same as `env`, a `client`, `url()` for a prefix that nothing has used, and `stop()`.
 */
export async function startMinio(parent = tmpdir()) {
  const directory = mkdtempSync(join(parent, "varve-minio-"));
  const credentials = {
    accessKeyId: randomBytes(8).toString("hex"),
    secretAccessKey: randomBytes(16).toString("hex"),
  };
  const port = await freePort();
  const [program, args, variables] = await SERVERS[SERVER](directory, port, credentials);
  const server = spawn(program, args, {
    cwd: directory,
    env: { PATH: process.env.PATH, HOME: directory, ...variables },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  let isRunning = true;
  server.stderr.on("data", (text) => (log = (log + text).slice(-4096)));
  server.on("error", (error) => (log += error.message));
  const ended = new Promise((resolve) => server.on("close", resolve)).then(() => (isRunning = false));
  const kill = () => server.kill("SIGKILL");
  process.on("exit", kill);

  const options = { endpoint: `http://127.0.0.1:${port}`, region: REGION, credentials };
  const client = new S3Client({ ...options, credentials: { ...credentials }, forcePathStyle: true });
  async function stop() {
    client.destroy();
    process.off("exit", kill);
    kill();
    await ended;
    rmSync(directory, { recursive: true, force: true });
  }
  for (const deadline = performance.now() + START_TIMEOUT_MS; ; await setTimeout(50)) {
    try {
      await client.send(new CreateBucketCommand({ Bucket: BUCKET }));
      break;
    } catch (error) {
      if (error.name === "BucketAlreadyOwnedByYou") break;
      if (isRunning && performance.now() < deadline) continue;
      await stop();
      throw new Error(`${program} did not start: ${log}`, { cause: error });
    }
  }
  const url = () => `s3://${BUCKET}/${randomBytes(6).toString("hex")}`;
  return { options, env: environmentOf(options), client, bucket: BUCKET, url, stop };
}
