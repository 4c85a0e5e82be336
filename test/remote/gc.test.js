import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { atTime } from "../support/clock.js";
import { refusal } from "../support/sandbox.js";
import { FAULTS } from "./proxy.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

const KiB = 1024;
const NOW = { grace: 0 };
/** A host that lifts a seal as soon as it meets one. */
const IMPATIENT = { lockTimeout: 0 };

useMinio();

test("gc frees what removed snapshots alone needed, after the grace, and as its dry run said", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, ws, first, save } = await author({ kept: noise(300 * KiB, 1), gone: noise(300 * KiB, 2) });
  rmSync(join(ws.path, "gone"));
  const second = await ws.snapshot();
  const third = await save({ passing: noise(200 * KiB, 3) });
  for (const { id } of [first, second, third]) await remote.push(store, id);
  for (const { id } of [first, third]) await remote.remove(id);

  const [keys, before] = [await site.keys(), await site.size("packs/")];
  const planned = await remote.gc({ ...NOW, dryRun: true });
  expect(await site.keys()).toEqual(keys);
  const gentle = await remote.gc();
  expect(gentle).toMatchObject({ packsDeleted: 0, packsRewritten: 1 });
  expect(gentle.deferredBytes).toBeGreaterThan(200 * KiB);
  const rest = await remote.gc(NOW);
  expect(rest).toMatchObject({ packsDeleted: 1, packsRewritten: 0, freedBytes: gentle.deferredBytes });
  expect(planned).toMatchObject({ dryRun: true, packsDeleted: 1, packsRewritten: 1 });
  expect(await site.size("packs/")).toBe(before - gentle.freedBytes - rest.freedBytes);
  expect(await site.size()).toBeLessThan(310 * KiB);
  await site.expectWhole(second);

  await remote.remove(second.id);
  await remote.gc(NOW);
  expect(await site.size()).toBeLessThan(KiB);
});

test("a thorough gc leaves no byte of a removed file, and small packs are joined", async () => {
  const site = await newSite();
  const remote = await site.open();
  const secret = noise(200, "secret");
  const { store, ws, first, save } = await author({ ...manyFiles(200), secret, big: noise(600 * KiB) });
  await remote.push(store, first.id);
  rmSync(join(ws.path, "secret"));
  for (let i = 0; i < 16; i++) await remote.push(store, (await save({ counter: `${i}` })).id);
  await remote.remove(first.id);
  await remote.gc(NOW);
  expect(await site.keys("packs/")).toHaveLength(2);
  expect(await site.holds(secret.subarray(50, 100))).toBe(true);
  await remote.gc({ ...NOW, thorough: true });
  expect(await site.holds(secret.subarray(50, 100))).toBe(false);
  expect((await remote.verify({ full: true })).problems).toEqual([]);
});

/**
 * The remote has `parent` and `stable`. `child` needs a file that only `parent` has there, so once `parent` is
 * removed, a gc wants to drop the very thing that a push of `child` relies on. `stable` shares the parent's pack.
 */
async function family() {
  const { store, ws, first: parent, save } = await author({ shared: noise(30 * KiB, 1), base: noise(20 * KiB, 2) });
  const child = await save({ own: "the child's" });
  await ws.revert(parent.id);
  rmSync(join(ws.path, "shared"));
  const stable = await ws.snapshot();
  async function publish() {
    const site = await newSite();
    const remote = await site.open(IMPATIENT);
    for (const { id } of [parent, stable]) await remote.push(store, id);
    /** All that the remote shows is whole, and it shows these. */
    const expectSound = async (...snapshots) => {
      expect((await remote.verify({ full: true })).problems).toEqual([]);
      expect((await remote.list()).map(({ id }) => id)).toEqual(
        expect.arrayContaining(snapshots.map(({ id }) => id)),
      );
    };
    return { site, remote, expectSound };
  }
  return { store, parent, child, stable, publish };
}

/** Stops a call before its request number `step`. Undefined if it ends first. */
async function stoppedAt(proxy, step, start, pattern = /./) {
  const held = proxy.hold(pattern, { skip: step });
  const running = start();
  const release = await Promise.race([held, running.then(() => undefined)]);
  return release && { running, release };
}

describe("at each of its requests in turn", () => {
  test("a push stalls while its base is removed and collected, twice over, and then goes on", async () => {
    const { store, parent, child, stable, publish } = await family();
    for (let step = 0; ; step++) {
      const { site, remote, expectSound } = await publish();
      const { remote: slow, proxy } = await site.proxied();
      const stopped = await stoppedAt(proxy, step, () => slow.push(store, child.id));
      if (!stopped) return expect(step).toBeGreaterThan(6);
      await remote.remove(parent.id);
      for (let i = 0; i < 2; i++) await remote.gc(NOW);
      await expectSound(stable);
      // Its stalled request lands, and it might die before the next.
      const next = proxy.hold(/./);
      await stopped.release();
      const goOn = await Promise.race([next, stopped.running.then(() => undefined)]);
      await expectSound(stable);
      await goOn?.();
      await stopped.running;
      await expectSound(stable, child);
    }
  });

  /** Requests for records and pack indexes come many at a time, and change nothing. */
  const TURNING_POINTS = /^(PUT|POST|DELETE|LIST|GET varve-remote)/;

  test("a gc stalls while a push reuses what it means to drop, and another gc runs", async () => {
    const { store, parent, child, stable, publish } = await family();
    for (let step = 0; ; step++) {
      const { site, remote, expectSound } = await publish();
      const { remote: pusher, proxy: pushes } = await site.proxied(IMPATIENT);
      const pushing = await stoppedAt(pushes, 0, () => pusher.push(store, child.id), /^PUT packs/);
      await remote.remove(parent.id);
      const { remote: slow, proxy } = await site.proxied();
      const stopped = await stoppedAt(proxy, step, () => slow.gc(NOW), TURNING_POINTS);
      // It may as well be dead.
      await expectSound(stable);
      await pushing.release();
      await pushing.running;
      if (!stopped) return expect(step).toBeGreaterThan(10);
      if (step % 2 === 1) await remote.gc(NOW);
      await stopped.release();
      await stopped.running;
      await expectSound(stable, child);
    }
  });

  test("a pull stalls while a gc moves all that it reads", async () => {
    const { parent, stable, publish } = await family();
    for (let step = 0; ; step++) {
      const { site, remote } = await publish();
      const { remote: slow, proxy } = await site.proxied();
      const other = await otherHost();
      await remote.gc();
      const stopped = await stoppedAt(proxy, step, () => slow.pull(other, stable.id));
      if (!stopped) return expect(step).toBeGreaterThan(4);
      await remote.remove(parent.id);
      expect((await remote.gc(NOW)).packsRewritten).toBe(1);
      await stopped.release();
      expect((await stopped.running).snapshot.digest).toBe(stable.digest);
      expect((await other.verify({ full: true })).ok).toBe(true);
    }
  });
});

test("a record that lands under a seal, too late for the gc, never shows, and a later push replaces it", async () => {
  const { store, parent, child, stable, publish } = await family();
  const { site, remote, expectSound } = await publish();
  const [pusher, collector] = [await site.proxied({ attempts: 1 }), await site.proxied()];
  const pushing = await stoppedAt(pusher.proxy, 0, () => pusher.remote.push(store, child.id), /^PUT snapshots/);
  await remote.remove(parent.id);
  const switching = await stoppedAt(collector.proxy, 1, () => collector.remote.gc(NOW), /^PUT varve-remote/);
  pusher.proxy.inject(/./, FAULTS.reset);
  await pushing.release();
  await refusal(pushing.running, "IO");
  await switching.release();
  await switching.running;

  expect(await site.keys(`snapshots/${child.id}`)).toHaveLength(1);
  expect((await remote.list()).map(({ id }) => id)).toEqual([stable.id]);
  await refusal(remote.view(child.id), "SNAPSHOT_NOT_FOUND");
  await refusal(remote.tags.set("latest", child.id), "SNAPSHOT_NOT_FOUND");
  await remote.gc(NOW);
  expect((await remote.push(store, child.id)).added).toBe(true);
  await expectSound(stable, child);
});

test("a push waits for a seal, and a gc that fails lifts its own", async () => {
  const { store, child, stable, publish } = await family();
  const { site, expectSound } = await publish();
  const [pusher, collector] = [await site.proxied({ lockTimeout: "1h" }), await site.proxied({ attempts: 1 })];
  const sealed = await stoppedAt(collector.proxy, 1, () => collector.remote.gc(NOW), /^LIST snapshots/);
  const polling = await stoppedAt(pusher.proxy, 2, () => pusher.remote.push(store, child.id), /^GET varve-remote/);
  expect(pusher.proxy.take().lines.filter((line) => /^PUT (?!varve-probe)/.test(line))).toEqual([]);
  collector.proxy.inject(/^PUT runs/, FAULTS.busy);
  await sealed.release();
  await refusal(sealed.running, "IO");
  await polling.release();
  await polling.running;
  await expectSound(stable, child);
});

test("the seal of a dead gc ages, whoever waits for it", async () => {
  const { store, child, publish } = await family();
  const { site } = await publish();
  const { remote: doomed, proxy } = await site.proxied();
  await stoppedAt(proxy, 1, () => doomed.gc(NOW), /^LIST snapshots/);
  const pusher = await site.open({ lockTimeout: "5min" });
  // Not so far ahead that the server would refuse the signatures.
  expect((await atTime(Date.now() + 6 * 60_000, () => pusher.push(store, child.id))).added).toBe(true);
});

test("a large push does not reuse a void pack that a stalled gc has yet to delete", async () => {
  const site = await newSite();
  const remote = await site.open();
  const { store, first } = await author({ big: noise(1100 * KiB) });
  await remote.push(store, first.id);
  await remote.remove(first.id);
  const { remote: slow, proxy } = await site.proxied();
  const deleting = await stoppedAt(proxy, 0, () => slow.gc(NOW), /^(POST|DELETE)/);
  await remote.push(store, first.id);
  await deleting.release();
  await deleting.running;
  await site.expectWhole(first);
});

test("an open view follows a gc, and says so if its snapshot is gone", async () => {
  const { parent, stable, publish } = await family();
  const { remote } = await publish();
  const [kept, lost] = [await remote.view(stable.id), await remote.view(parent.id)];
  await remote.remove(parent.id);
  await remote.gc(NOW);
  expect(await kept.readFile("base")).toEqual(noise(20 * KiB, 2));
  expect((await refusal(lost.readFile("shared"), "SNAPSHOT_NOT_FOUND")).message).toContain("removed");
});

test("a record that goes and comes back while a gc reads is kept", async () => {
  const { parent, stable, publish } = await family();
  const { site, expectSound } = await publish();
  const { remote: slow, proxy } = await site.proxied();
  const key = `snapshots/${parent.id}`;
  const record = await site.read(key);
  // As a removal does that finds a new tag.
  proxy.inject(new RegExp(`^GET ${key}`), async ({ forward }) => {
    await site.remove(key);
    return forward().finally(() => site.write(key, record));
  });
  await slow.gc(NOW);
  await expectSound(stable, parent);
});
