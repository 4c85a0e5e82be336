import { expect, test } from "vitest";
import { refusal } from "../support/sandbox.js";
import { author, newSite, useMinio } from "./support.js";

useMinio();

/** Three snapshots on a remote, and a second host behind a proxy. */
async function three() {
  const site = await newSite();
  const remote = await site.open();
  const { store, first, save } = await author({ a: "0" });
  const ids = [first.id, (await save({ a: "1" })).id, (await save({ a: "2" })).id];
  for (const id of ids) await remote.push(store, id);
  const { remote: slow, proxy } = await site.proxied();
  return { site, remote, slow, proxy, store, ids };
}

test("tags are set, listed, moved on a condition and removed, and keep their snapshots from removal", async () => {
  const { remote, ids } = await three();
  const { tags } = remote;
  expect(await tags.get("a")).toBeUndefined();
  await tags.set("a", ids[0], { expect: null });
  await tags.set("a/b", "a");
  expect(await tags.list()).toEqual(["a", "a/b"].map((name) => ({ name, snapshot: ids[0] })));
  expect((await refusal(remote.remove(ids[0]), "SNAPSHOT_IN_USE")).details.tags).toEqual(["a", "a/b"]);
  for (const wrong of [null, ids[2]]) await refusal(tags.set("a", ids[1], { expect: wrong }), "REMOTE_CONFLICT");
  await tags.set("a", ids[1], { expect: ids[0] });
  expect(await tags.remove("a/b")).toEqual({ name: "a/b", snapshot: ids[0] });
  await refusal(tags.remove("a/b"), "SNAPSHOT_NOT_FOUND");
  await refusal(remote.view("a/b"), "SNAPSHOT_NOT_FOUND");
  await remote.remove(ids[0]);
  await refusal(tags.set("a", ids[0]), "SNAPSHOT_NOT_FOUND");
  expect(await tags.list()).toEqual([{ name: "a", snapshot: ids[1] }]);
});

test.for(["a new tag", "an existing tag"])(
  "of two hosts that race for %s, one gets REMOTE_CONFLICT",
  async (kind) => {
    const { site, remote, slow, proxy, ids } = await three();
    const expected = kind === "a new tag" ? null : (await remote.tags.set("latest", ids[0])).snapshot;
    const loser = await author({ b: "b" });
    const held = proxy.hold(/^PUT tags/);
    const pushing = slow.push(loser.store, loser.first.id, { tag: "latest" });
    const release = await held;
    await remote.tags.set("latest", ids[1]);
    await release();
    const { details } = await refusal(pushing, "REMOTE_CONFLICT");
    expect(details).toMatchObject({ reason: "tag-moved", expected, found: ids[1] });
    expect((await remote.tags.get("latest")).snapshot).toBe(ids[1]);
    await site.expectWhole(loser.first);
  },
);

test("of hosts that all make a remote and a tag at once, exactly one gets the tag", async () => {
  const site = await newSite();
  const hosts = [];
  for (let i = 0; i < 4; i++) hosts.push({ ...(await author({ a: `${i}` })), remote: await site.open() });
  const outcomes = await Promise.allSettled(
    hosts.map(({ remote, store, first }) => remote.push(store, first.id, { tag: "latest", expect: null })),
  );
  expect(outcomes.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(3).fill("REMOTE_CONFLICT"));
  const [{ remote }] = hosts;
  expect((await remote.tags.get("latest")).snapshot).toBe(outcomes.find(({ value }) => value).value.id);
  expect(await remote.list()).toHaveLength(4);
});

test("a move whose answer is lost counts as made, even if the tag has moved on", async () => {
  const { remote, slow, proxy, ids } = await three();
  proxy.inject(/^PUT tags/, async ({ forward, response }) => {
    await forward();
    await remote.tags.set("latest", ids[2], { expect: ids[1] });
    response.destroy();
  });
  await slow.tags.set("latest", ids[1]);
  expect((await remote.tags.get("latest")).snapshot).toBe(ids[2]);
});

test("a removal that a tag overtakes is refused", async () => {
  const { remote, slow, proxy, ids } = await three();
  const held = proxy.hold(/^PUT snapshots/);
  const removing = slow.remove(ids[0]);
  const release = await held;
  await remote.tags.set("latest", ids[0]);
  await release();
  await refusal(removing, "SNAPSHOT_IN_USE");
  expect((await remote.view("latest")).snapshot).toBe(ids[0]);
});

test("a tag that a removal overtakes stays where it was", async () => {
  const { remote, slow, proxy, ids } = await three();
  await remote.tags.set("latest", ids[0]);
  const held = proxy.hold(/^PUT tags/);
  const tagging = slow.tags.set("latest", ids[1]);
  const release = await held;
  await remote.remove(ids[1]);
  await release();
  expect((await refusal(tagging, "REMOTE_CONFLICT")).details.reason).toBe("removed");
  expect((await remote.view("latest")).snapshot).toBe(ids[0]);
});

test("a reader follows a tag whose snapshot is replaced and removed under it", async () => {
  const { remote, slow, proxy, ids } = await three();
  await remote.tags.set("latest", ids[0]);
  const held = proxy.hold(/^GET snapshots/);
  const viewing = slow.view("latest");
  const release = await held;
  await remote.tags.set("latest", ids[1]);
  await remote.remove(ids[0]);
  await release();
  expect((await viewing).snapshot).toBe(ids[1]);
});

test("a push finds its base by the tag, however many snapshots were not pushed", async () => {
  const remote = await (await newSite()).open();
  const { store, first, save } = await author({ a: "first" });
  await remote.push(store, first.id, { tag: "latest" });
  let last;
  for (let i = 0; i < 12; i++) last = await save({ a: `${i}` });
  expect((await remote.push(store, last.id, { tag: "latest" })).requests).toBeLessThanOrEqual(11);
});
