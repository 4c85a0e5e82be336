/** A removal beside a push or a tag, when requests arrive late or a host dies. */
import { HeadObjectCommand } from "@aws-sdk/client-s3";
import { expect, test } from "vitest";
import { refusal } from "../support/sandbox.js";
import { errorAnswer, FAULTS } from "./proxy.js";
import { author, newSite, useMinio } from "./support.js";

const ALWAYS = { times: Number.POSITIVE_INFINITY };
const WRITES = /^(PUT|DELETE) (snapshots|tags)/;

useMinio();

async function published(made) {
  const site = await newSite();
  const remote = await site.open();
  const { store, first, save } = made ?? (await author({ a: "a" }));
  // It has its parent's content, so that its record names no pack of its own.
  const twin = made?.twin ?? (await save({}));
  for (const { id } of [first, twin]) await remote.push(store, id);
  return { site, remote, store, first, twin };
}

test("a removal's request that timed out, and arrives late, spares a later push of that id", async () => {
  const { site, remote, store, twin } = await published();
  const { remote: slow, proxy } = await site.proxied();
  let late;
  proxy.inject(WRITES, (exchange) => {
    late = exchange;
    exchange.response.destroy();
  });
  await slow.remove(twin.id);
  expect((await remote.push(store, twin.id)).added).toBe(true);
  await late.forward();
  await site.expectWhole(twin);
});

/**
 * Stops `call` before each of its writes in turn, and runs `meanwhile` on another host. Then that write arrives,
 * its host dies, and a gc runs. The tag must name a whole snapshot.
 */
async function dyingAtEachWrite(call, meanwhile) {
  let made;
  for (let skip = 0; ; skip++) {
    made = await published(made);
    const { site, remote, first, twin } = made;
    await remote.tags.set("latest", first.id);
    const { remote: doomed, proxy } = await site.proxied({ attempts: 1 });
    const held = proxy.hold(WRITES, { skip });
    const running = call(doomed, twin).catch(() => {});
    const release = await Promise.race([held, running.then(() => undefined)]);
    if (!release) return expect(skip).toBeGreaterThan(0);
    const expected = await meanwhile(remote, made);
    proxy.inject(/./, FAULTS.reset, ALWAYS);
    await release();
    await running;
    await remote.gc({ grace: 0 });
    expect((await remote.verify({ full: true })).problems).toEqual([]);
    expect((await remote.view("latest")).snapshot).toBe(expected.id);
  }
}

test("a host that dies while it removes a snapshot does not take it from a new tag", () =>
  dyingAtEachWrite(
    (doomed, { id }) => doomed.remove(id),
    (remote, { twin }) => remote.tags.set("latest", twin.id).then(() => twin),
  ));

test("a host that dies while it sets a tag does not point it at a removed snapshot", () =>
  dyingAtEachWrite(
    (doomed, { id }) => doomed.tags.set("latest", id),
    (remote, { first, twin }) => remote.remove(twin.id).then(() => first),
  ));

test("a tag still moves after the removal of a snapshot that it was once about to name", async () => {
  const { site, remote, first, twin } = await published();
  const [failing, slow] = [await site.proxied({ attempts: 1 }), await site.proxied()];
  failing.proxy.inject(/^PUT tags/, FAULTS.reset);
  await refusal(failing.remote.tags.set("latest", twin.id), "IO");
  const held = slow.proxy.hold(/^PUT tags/);
  const tagging = slow.remote.tags.set("latest", first.id, { expect: null });
  const release = await held;
  await remote.remove(twin.id);
  await release();
  await tagging;
  expect(await remote.tags.list()).toEqual([{ name: "latest", snapshot: first.id }]);
});

async function honouring({ minio, key, headers, forward }) {
  const { ETag } = await minio.client.send(new HeadObjectCommand({ Bucket: minio.bucket, Key: key }));
  return ETag === (headers["if-match"] ?? ETag) ? forward() : errorAnswer(412, "PreconditionFailed");
}

test.for([
  ["honours", honouring, 1],
  ["ignores", FAULTS.ignoredConditions, 2],
  ["refuses", ({ headers, forward }) => (headers["if-match"] ? errorAnswer(501, "NotImplemented") : forward()), 2],
])("gc clears a removed snapshot's key only if that is safe: the server %s a delete's condition", async (row) => {
  const [, server, keysLeft] = row;
  const { site, remote, first, twin } = await published();
  const { remote: collector, proxy } = await site.proxied();
  proxy.inject(/^DELETE/, server, ALWAYS);
  await remote.remove(twin.id);
  await collector.gc();
  expect(await site.keys("snapshots/")).toHaveLength(keysLeft);
  expect((await remote.list()).map(({ id }) => id)).toEqual([first.id]);
  await refusal(remote.remove(twin.id), "SNAPSHOT_NOT_FOUND");
  await refusal(remote.view(twin.id.slice(0, 8)), "SNAPSHOT_NOT_FOUND");
});
