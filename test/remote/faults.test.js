import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import { openRemote } from "varve/s3";
import { describe, expect, test } from "vitest";
import { contentsOf, otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { refusal } from "../support/sandbox.js";
import { errorAnswer, FAULTS } from "./proxy.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

const MiB = 1024 * 1024;
const ALWAYS = { times: Number.POSITIVE_INFINITY };

useMinio();

/** Gives the fault to the first try of every request, and lets the second pass. */
function everyOtherTime(fault) {
  const failed = new Set();
  return (exchange) => {
    const request = `${exchange.line} ${exchange.headers.range}`;
    if (failed.delete(request)) return exchange.forward();
    failed.add(request);
    return fault(exchange);
  };
}

describe("a bad network", () => {
  test.for(["busy", "raced", "reset", "lostAnswer", "shortBody"])("every request meets %s once", async (name) => {
    const site = await newSite();
    const { store, first, save } = await author({ ...manyFiles(20), big: noise(MiB) });
    const second = await save({ big: "small" });
    const { remote, proxy } = await site.proxied();
    proxy.inject(/./, everyOtherTime(FAULTS[name]), ALWAYS);
    for (const { id } of [first, second])
      expect((await remote.push(store, id, { tag: "latest" })).added).toBe(true);
    await remote.remove(first.id);
    expect((await remote.gc({ grace: 0 })).freedBytes).toBeGreaterThan(MiB);
    expect((await remote.pull(await otherHost(), "latest")).snapshot.digest).toBe(second.digest);
    expect(await site.size()).toBeLessThan(MiB / 10);
  });

  test("a stalled request or body is given up and tried again", async () => {
    const site = await newSite();
    const { store, first } = await author({ big: noise(MiB) });
    const { remote, proxy } = await site.proxied({ idleTimeout: 1500 });
    proxy.inject(/^PUT packs/, FAULTS.stall);
    proxy.inject(/^GET packs/, FAULTS.stalledBody);
    await remote.push(store, first.id);
    expect(proxy.take().lines.filter((line) => line.startsWith("PUT packs")).length).toBeGreaterThan(1);
    expect((await remote.pull(await otherHost(), first.id)).added).toBe(true);
  });

  test("a slow body that keeps coming is not a stall", async () => {
    const site = await newSite();
    const { store, first } = await author({ a: "a" });
    await (await site.open()).push(store, first.id);
    const { remote, proxy } = await site.proxied({ idleTimeout: 1500 });
    const trickle = async ({ forward, response }) => {
      const { status, headers, body } = await forward();
      response.writeHead(status, headers);
      for (let at = 0; at < 20; at++) await setTimeout(100, response.write(body.subarray(at, at + 1)));
      response.end(body.subarray(20));
    };
    proxy.inject(/^GET snapshots/, trickle, ALWAYS);
    expect(await remote.list()).toHaveLength(1);
  });

  test("a push that fails shows nothing, and its retry reuses the packs that arrived", async () => {
    const site = await newSite();
    const { store, first } = await author({ big: noise(20 * MiB) });
    const { remote, proxy } = await site.proxied({ attempts: 2 });
    proxy.inject(/^PUT packs/, FAULTS.busy, { ...ALWAYS, skip: 2 });
    const error = await refusal(remote.push(store, first.id, { tag: "latest" }), "IO");
    expect(error).toMatchObject({ retryable: true, details: { reason: "unavailable", status: 503 } });
    expect([await remote.list(), await remote.tags.list()]).toEqual([[], []]);
    await refusal(remote.pull(await otherHost(), first.id), "SNAPSHOT_NOT_FOUND");

    proxy.heal();
    const arrived = await site.size("packs/");
    expect(arrived).toBeGreaterThan(8 * MiB);
    expect((await remote.gc()).deferredBytes).toBe(arrived);
    expect((await remote.push(store, first.id)).sentBytes).toBeLessThan(21 * MiB - arrived);
    await site.expectWhole(first);
  });

  test("a cancelled push or pull ends at once, and leaves nothing", async () => {
    const site = await newSite();
    // More than two ranges, so that the pull is cancelled with some of its data fetched.
    const { store, first } = await author({ big: noise(10 * MiB) });
    const other = await otherHost();
    const before = await contentsOf(other);
    const { remote, proxy } = await site.proxied({ idleTimeout: "1h" });
    const cancelAt = (pattern, skip) => {
      const controller = new AbortController();
      proxy.inject(pattern, () => controller.abort(), { skip });
      return { signal: controller.signal };
    };
    await refusal(remote.push(store, first.id, cancelAt(/^PUT packs/)), "ABORTED");
    expect(await remote.list()).toEqual([]);
    expect(readdirSync(join(store.path, "leases"))).toEqual([]);
    await remote.push(store, first.id);
    await refusal(remote.pull(other, first.id, cancelAt(/^GET packs/, 2)), "ABORTED");
    expect(await contentsOf(other)).toEqual(before);
  });

  test("a snapshot cannot be removed from the store while it is being pushed", async () => {
    const { store, first, save } = await author({ a: "a" });
    await save({ a: "b" });
    const { remote, proxy } = await (await newSite()).proxied();
    const held = proxy.hold(/^PUT packs/);
    const pushing = remote.push(store, first.id);
    const release = await held;
    await refusal(store.snapshots.remove(first.id), "SNAPSHOT_IN_USE");
    await release();
    await pushing;
  });

  test("gc deletes one by one what a batch did not, and nothing after a listing that goes wrong", async () => {
    const site = await newSite();
    const { remote, proxy } = await site.proxied();
    const { store, save } = await author({ a: "a" });
    const xml = (text) => () => ({ status: 200, headers: {}, body: Buffer.from(text) });
    const page = (more) => xml(`<ListBucketResult><IsTruncated>true</IsTruncated>${more}</ListBucketResult>`);
    const batchAnswers = [
      () => errorAnswer(400, "MissingContentMD5"),
      xml("<DeleteResult><Error><Key>k</Key><Code>InternalError</Code></Error></DeleteResult>"),
    ];
    for (const [round, answer] of batchAnswers.entries()) {
      const snapshots = [await save({ a: `one ${round}` }), await save({ a: `two ${round}` })];
      for (const { id } of snapshots) await remote.push(store, id);
      const keys = await site.keys();
      proxy.inject(
        /^LIST snapshots/,
        page(round ? "<NextContinuationToken>t</NextContinuationToken>" : ""),
        ALWAYS,
      );
      expect((await refusal(remote.gc({ grace: 0 }), "IO")).details.reason).toBe("bad-answer");
      expect(await site.keys()).toEqual(keys);
      proxy.heal();
      for (const { id } of snapshots) await remote.remove(id);
      proxy.inject(/^POST/, answer, ALWAYS);
      await remote.gc({ grace: 0 });
      expect(await site.keys("packs/")).toEqual([]);
      proxy.heal();
    }
  });
});

describe("bad input", () => {
  async function closedPort() {
    const server = createServer();
    await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
    const { port } = server.address();
    await new Promise((resolve) => server.close(resolve));
    return port;
  }

  const behind = (pattern, fault, options) => async (site) => {
    const { remote, proxy } = await site.proxied(options);
    proxy.inject(pattern, fault, ALWAYS);
    return remote;
  };
  const echo = ({ headers }) => errorAnswer(403, "AccessDenied", headers.authorization);
  const CASES = {
    "a wrong secret": [
      "IO",
      "credentials",
      (site) => site.open({ credentials: { ...site.minio.options.credentials, secretAccessKey: "wrong-secret" } }),
    ],
    "an unknown key": [
      "IO",
      "credentials",
      (site) => site.open({ credentials: { accessKeyId: "wrong-key", secretAccessKey: "wrong-secret" } }),
    ],
    "a key with a line break": [
      "IO",
      "credentials",
      (site) => site.open({ credentials: { accessKeyId: "wrong-key\n", secretAccessKey: "wrong-secret" } }),
    ],
    "no permission, from a server that repeats the request": ["IO", "denied", behind(/./, echo)],
    "a missing bucket": ["IO", "no-bucket", (site) => site.open({}, "s3://absent/prefix")],
    "a dead endpoint": [
      "IO",
      "unreachable",
      async (site) => site.open({ endpoint: `http://127.0.0.1:${await closedPort()}`, attempts: 2 }),
    ],
    "a silent endpoint": ["IO", "timeout", behind(/./, FAULTS.stall, { idleTimeout: 50 })],
    "a server that is not S3": [
      "IO",
      "bad-answer",
      behind(/./, () => ({ status: 404, headers: {}, body: Buffer.from("Not here") })),
    ],
    "a prefix that holds something else": [
      "INVALID_ARGUMENT",
      "foreign",
      (site) => site.write("photos/cat.jpg", "meow").then(() => site.open()),
    ],
  };

  test.for(Object.keys(CASES))("%s has its own error, with no secret in it", async (name) => {
    const [code, reason, open] = CASES[name];
    const site = await newSite();
    const remote = await open(site);
    const { store, first } = await author({ a: "a" });
    const keys = await site.keys();
    const calls = [
      () => remote.push(store, first.id),
      () => remote.pull(store, "latest"),
      () => remote.list(),
      () => remote.gc(),
    ];
    for (const call of calls) {
      const error = await refusal(call(), code);
      expect(error.details.reason, error.message).toBe(reason);
      const told = inspect(error, { depth: null, showHidden: true }) + JSON.stringify(error);
      for (const secret of ["wrong-", ...Object.values(site.minio.options.credentials)])
        expect(told).not.toContain(secret);
    }
    expect(await site.keys()).toEqual(keys);
  });

  const conditional = (fault) => (exchange) =>
    exchange.headers["if-match"] || exchange.headers["if-none-match"] ? fault(exchange) : exchange.forward();

  test.for([
    ["ignores", FAULTS.ignoredConditions],
    ["rejects", () => errorAnswer(501, "NotImplemented")],
  ])("a server that %s conditions needs singleWriter", async ([, fault]) => {
    const site = await newSite();
    const { store, first, save } = await author({ a: "a" });
    const second = await save({ a: "b" });
    const [wary, alone] = [
      await behind(/^PUT/, conditional(fault))(site),
      await behind(/^PUT/, conditional(fault), { singleWriter: true })(site),
    ];
    const expectRefused = async (call) =>
      expect((await refusal(call, "UNSUPPORTED")).details.reason).toBe("no-conditional-writes");
    await expectRefused(wary.push(store, first.id));
    expect(await site.keys()).toEqual([]);
    await alone.push(store, first.id, { tag: "latest" });
    await expectRefused(wary.push(store, second.id));
    await expectRefused(wary.tags.set("other", first.id));
    await expectRefused(wary.gc());
    await alone.push(store, second.id, { tag: "latest" });
    await alone.gc();
    expect((await wary.pull(await otherHost(), "latest")).snapshot.id).toBe(second.id);
  });

  test("wrong URLs and options are refused before any request, without repeating a password", async () => {
    const site = await newSite();
    const { options, client } = site.minio;
    for (const url of [
      "",
      "bucket/prefix",
      "s3://",
      "s3://key:hunter2@bucket/a",
      "s3://bucket/a/../b",
      "s3://b/a?x",
      7,
    ])
      expect((await refusal(openRemote(url, options), "INVALID_ARGUMENT")).message).not.toContain("hunter2");
    for (const wrong of [
      { endpoint: "http://a:hunter2@127.0.0.1" },
      { attempts: 0 },
      { idleTimeout: 0 },
      { client },
      { credentials: "hunter2" },
      { retries: 1 },
    ])
      expect(
        (await refusal(openRemote(site.url, { ...options, ...wrong }), "INVALID_ARGUMENT")).message,
      ).not.toContain("hunter2");
    const { remote, proxy } = await site.proxied();
    const { store, first } = await author({ a: "a" });
    for (const wrong of [{ tag: "../x" }, { tag: first.id }, { expect: null }, { tag: "a", expect: "abc" }])
      await refusal(remote.push(store, first.id, wrong), "INVALID_ARGUMENT");
    await refusal(remote.push({}, first.id), "INVALID_ARGUMENT");
    await refusal(remote.push(store, "absent"), "SNAPSHOT_NOT_FOUND");
    await refusal(remote.gc({ dryrun: true }), "INVALID_ARGUMENT");
    expect(proxy.take().lines).toEqual([]);
  });
});
