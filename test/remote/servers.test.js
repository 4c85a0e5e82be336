/** Servers and buckets that differ from the plain one. The proxy plays those that cannot be run here. */
import { createHash, randomBytes } from "node:crypto";
import { join } from "node:path";
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListObjectVersionsCommand,
  PutBucketVersioningCommand,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import { expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { noise } from "../support/bytes.js";
import { refusal, scratch, write } from "../support/sandbox.js";
import { errorAnswer, FAULTS } from "./proxy.js";
import { author, newSite, useMinio } from "./support.js";

const MiB = 1024 * 1024;
const ALWAYS = { times: Number.POSITIVE_INFINITY };

useMinio();

/** Refuses every quoted If-Match, and leaves a bare one to `onBare`. */
const refusingQuotes = (onBare) => (exchange) => {
  const etag = exchange.headers["if-match"];
  if (etag === undefined) return exchange.forward();
  return etag.startsWith('"') ? errorAnswer(412, "PreconditionFailed") : onBare(exchange, etag);
};

async function putIfMatch({ minio, key, body }, etag) {
  const object = { Bucket: minio.bucket, Key: key };
  const found = await minio.client.send(new GetObjectCommand(object));
  await found.Body.transformToByteArray();
  if (found.ETag !== `"${etag}"`) return errorAnswer(412, "PreconditionFailed");
  const { ETag } = await minio.client.send(new PutObjectCommand({ ...object, Body: body }));
  return { status: 200, headers: { etag: ETag }, body: Buffer.alloc(0) };
}

test("where If-Match must have no quotes, tags move, conflicts show, and remove and gc work", async () => {
  const site = await newSite();
  const { remote, proxy } = await site.proxied();
  const { store, first, save } = await author({ a: "0" });
  const [second, third] = [await save({ a: "1" }), await save({ a: "2" })];
  proxy.inject(/^PUT/, refusingQuotes(putIfMatch), ALWAYS);
  for (const { id } of [first, second, third]) await remote.push(store, id, { tag: "latest" });
  await remote.remove(first.id);
  expect((await remote.gc({ grace: 0 })).packsDeleted).toBe(1);
  await site.expectWhole(third, "latest");

  const held = proxy.hold(/^GET snapshots/);
  const moving = remote.tags.set("latest", second.id);
  const release = await held;
  await (await site.open()).tags.remove("latest");
  await release();
  expect((await refusal(moving, "REMOTE_CONFLICT")).details.reason).toBe("tag-moved");
});

test("a server that refuses a quoted If-Match and ignores a bare one is not trusted with a tag", async () => {
  const { remote, proxy } = await (await newSite()).proxied();
  const { store, first, save } = await author({ a: "0" });
  proxy.inject(/^PUT/, refusingQuotes(FAULTS.ignoredConditions), ALWAYS);
  await remote.push(store, first.id, { tag: "latest" });
  const error = await refusal(remote.push(store, (await save({ a: "1" })).id, { tag: "latest" }), "UNSUPPORTED");
  expect(error.details.reason).toBe("no-conditional-writes");
  expect((await remote.tags.get("latest")).snapshot).toBe(first.id);
});

test("where only folders can be listed, a large push reuses packs, and id prefixes resolve", async () => {
  const site = await newSite();
  const { remote, proxy } = await site.proxied();
  proxy.inject(/^LIST .*[^/]$/, () => errorAnswer(400, "InvalidRequest"), ALWAYS);
  const [one, other] = [await author({ big: noise(2 * MiB) }), await author({ same: noise(2 * MiB) })];
  await remote.push(one.store, one.first.id);
  expect((await remote.push(other.store, other.first.id)).sentBytes).toBeLessThan(MiB / 10);
  expect((await remote.snapshots.get(one.first.id.slice(0, 8))).id).toBe(one.first.id);
  await site.expectWhole(other.first);
});

const CHECKSUMS = { "x-amz-checksum-sha256": "sha256", "content-md5": "md5" };

test.for(Object.keys(CHECKSUMS))("a bucket that takes a put only with %s gets that", async (header) => {
  const site = await newSite();
  const { remote, proxy } = await site.proxied();
  let refused = 0;
  const demand = ({ headers, body, forward }) => {
    const given = Object.keys(CHECKSUMS).filter((name) => name in headers);
    if (given.join() === header && headers[header] === createHash(CHECKSUMS[header]).update(body).digest("base64"))
      return forward();
    refused++;
    return errorAnswer(400, "InvalidRequest");
  };
  proxy.inject(/^PUT/, demand, ALWAYS);
  const { store, first } = await author({ big: noise(MiB / 2) });
  await remote.push(store, first.id, { tag: "latest" });
  expect(refused).toBeLessThan(3);
  await site.expectWhole(first);
});

test("endpoint_url and region in the AWS config file count as the variables do", async () => {
  const site = await newSite();
  const { remote, proxy } = await site.proxied();
  const { store, first } = await author({ a: "from the config" });
  await remote.push(store, first.id, { tag: "latest" });
  const { AWS_ENDPOINT_URL, AWS_REGION, ...credentials } = site.minio.env;
  const endpoint = proxy.options.endpoint.replace("127.0.0.1", "localhost");
  const configs = {
    "us-east-1": `[default]\nendpoint_url = ${endpoint}\n`,
    "nyc-3": `[default]\nregion = nyc-3\nservices = own\n[services own]\ns3 =\n  endpoint_url = ${endpoint}\n`,
  };
  for (const [region, config] of Object.entries(configs)) {
    const home = scratch();
    write(home, { [join(".aws", "config")]: config });
    let seen;
    proxy.inject(/./, ({ headers, forward }) => {
      seen = headers;
      return forward();
    });
    const { ended } = commandLine(home, home, credentials).start("cat", "latest", "a", "--remote", site.url);
    expect(await ended).toMatchObject({ status: 0, stdout: "from the config" });
    expect(seen).toMatchObject({ host: new URL(endpoint).host, authorization: expect.stringContaining(region) });
  }
});

test("gc on a versioned bucket says what the bucket retains, and how to free it", async () => {
  const site = await newSite();
  const { client, env } = site.minio;
  const Bucket = `versioned-${randomBytes(4).toString("hex")}`;
  await client.send(new CreateBucketCommand({ Bucket }));
  await client.send(new PutBucketVersioningCommand({ Bucket, VersioningConfiguration: { Status: "Enabled" } }));
  const url = `s3://${Bucket}/team`;
  const { proxy } = await site.proxied();
  const remote = await site.open(proxy.options, url);
  const { store, first } = await author({ big: noise(MiB) });
  await remote.push(store, first.id);
  await remote.remove(first.id);

  const said = await commandLine(scratch(), undefined, env).start("remote", "gc", url, "--grace", "0s", "-n").ended;
  expect(said.stdout).toMatch(/^Would free about 0 B.*\n.*1(\.0+)? MiB.*lifecycle rule/s);
  // Many roles may not read the bucket's settings.
  proxy.inject(/^GET $/, () => errorAnswer(403, "AccessDenied"), ALWAYS);
  const { freedBytes, retainedBytes } = await remote.gc({ grace: 0 });
  const { Versions } = await client.send(new ListObjectVersionsCommand({ Bucket, Prefix: "team/packs/" }));
  expect(Versions).toMatchObject([{ IsLatest: false, Size: retainedBytes }]);
  expect(freedBytes).toBe(0);
});
