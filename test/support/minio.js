/** A real S3 server on loopback. It loads no test runner, so that benchmarks and stress runs can start it too. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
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

/**
 * Starts the `minio` on the PATH, with one empty bucket and its data in a new directory below `parent`. It gives
 * `options` for `openRemote`, the same as `env`, a `client`, `url()` for a prefix that nothing has used, and `stop()`.
 */
export async function startMinio(parent = tmpdir()) {
  const directory = mkdtempSync(join(parent, "varve-minio-"));
  const credentials = {
    accessKeyId: randomBytes(8).toString("hex"),
    secretAccessKey: randomBytes(16).toString("hex"),
  };
  const address = `127.0.0.1:${await freePort()}`;
  const server = spawn("minio", ["server", "--quiet", "--address", address, join(directory, "data")], {
    env: {
      PATH: process.env.PATH,
      HOME: directory,
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
    },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  let isRunning = true;
  server.stderr.on("data", (text) => (log = (log + text).slice(-4096)));
  server.on("error", (error) => (log += error.message));
  const ended = new Promise((resolve) => server.on("close", resolve)).then(() => (isRunning = false));
  const kill = () => server.kill("SIGKILL");
  process.on("exit", kill);

  const options = { endpoint: `http://${address}`, region: REGION, credentials };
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
      throw new Error(`MinIO did not start: ${log}`, { cause: error });
    }
  }
  const url = () => `s3://${BUCKET}/${randomBytes(6).toString("hex")}`;
  return { options, env: environmentOf(options), client, bucket: BUCKET, url, stop };
}
