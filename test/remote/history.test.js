import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { otherHost } from "../image/hosts.js";
import { refusal } from "../support/sandbox.js";
import { author, newSite, useMinio } from "./support.js";

useMinio();

test("a remote gives logs, patches and ancestors as the store does", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, save, first } = await author({ rare: "0\n", often: "0\n" });
  const ids = [first.id];
  for (let n = 1; n < 10; n++) ids.push((await save(n === 3 ? { rare: "3\n" } : { often: `${n}\n` })).id);
  for (const id of ids) await remote.push(store, id, { tag: "tip" });

  const idsOf = async (snapshots) => (await snapshots).map(({ id }) => id);
  for (const options of [{}, { limit: 2 }, ...[1, 2, 3].map((limit) => ({ paths: ["rare"], limit }))])
    expect(await idsOf(remote.snapshots.log("tip", options))).toEqual(
      await idsOf(store.snapshots.log(ids[9], options)),
    );
  expect(await text(remote.snapshots.patch("tip~7", "tip~6"))).toContain("-0\n+3\n");
  await refusal(remote.snapshots.get("tip~10"), "SNAPSHOT_NOT_FOUND");
  expect(await remote.remove("tip~1")).toMatchObject({ id: ids[8] });
  expect((await remote.snapshots.get("tip~1")).id).toBe(ids[7]);

  const { remote: watched, proxy } = await site.proxied();
  await watched.snapshots.log("tip", { limit: 2 });
  const requests = proxy.take().lines.join();
  expect(ids.map((id) => requests.includes(id)).indexOf(true)).toBe(6);
});

test("a tip that is pulled before its ancestors joins them", async () => {
  const remote = await (await newSite()).open();
  const { store, save, first } = await author({ a: "0" });
  const ids = [first.id, (await save({ a: "1" })).id, (await save({ a: "2" })).id];
  for (const id of ids) await remote.push(store, id);
  const host = await otherHost();
  for (const id of ids.toReversed()) await remote.pull(host, id);
  expect((await host.snapshots.log(ids[2])).map(({ id }) => id)).toEqual(ids.toReversed());
});
