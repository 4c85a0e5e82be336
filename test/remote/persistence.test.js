/** Each way of stopping a writer, against each way of reading what it wrote. stress/README.md has the method. */
import { fork } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { environmentOf } from "../support/minio.js";
import { scratch } from "../support/sandbox.js";
import { markerBytes, markerName, reading } from "./markers.js";
import { newSite, useMinio } from "./support.js";

const ACKNOWLEDGED = 2;
const IDLE_MS = 500;
/** A push of a marker makes at least so many requests. */
const PUSH_REQUESTS = 8;

useMinio();

function start(env, task) {
  const child = fork(new URL("persistence-process.js", import.meta.url), [JSON.stringify(task)], {
    execArgv: [],
    env: { ...process.env, ...env },
  });
  const messages = [];
  child.on("message", (message) => messages.push(message));
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, messages, ended: once(child, "close") };
}

async function reportOf(env, task) {
  const { child, messages, ended } = start(env, task);
  expect(await ended).toEqual([0, null]);
  return { ...messages[0], pid: child.pid };
}

const pushed = (child, number) =>
  new Promise((resolve) => child.on("message", (message) => message.pushed === number && resolve()));

/** Each resolves at the moment to stop a writer whose last acknowledged push has just been told. */
const MOMENTS = {
  "right after a write": { markers: ACKNOWLEDGED, wait() {} },
  "during sustained writes": {
    markers: 1000,
    // Somewhere in the next pushes, with a request done and its answer on the way.
    wait: (proxy) => proxy.hold(/./, { after: true, skip: randomInt(PUSH_REQUESTS) }),
  },
  "after idling": { markers: ACKNOWLEDGED, wait: () => setTimeout(IDLE_MS) },
};

const WAYS = {
  gracefully: { signal: "SIGTERM", ending: [0, null] },
  "by SIGKILL": { signal: "SIGKILL", ending: [null, "SIGKILL"] },
  "by losing the whole store": { signal: "SIGKILL", ending: [null, "SIGKILL"], losesStore: true },
};

const CELLS = Object.keys(MOMENTS).flatMap((moment) => Object.keys(WAYS).map((way) => [moment, way]));

test.for(CELLS)("a writer is stopped %s, %s", async ([moment, way], { annotate }) => {
  const { markers, wait } = MOMENTS[moment];
  const { signal, ending, losesStore } = WAYS[way];
  const site = await newSite();
  const { proxy } = await site.proxied();
  const { env } = site.minio;
  const [home, away] = [join(scratch(), "host"), scratch()];
  const task = { url: site.url, run: randomUUID() };

  /** A snapshot holds all markers up to its number, in both areas, and nothing else. */
  const whole = (last, pid) => {
    const numbers = Array.from({ length: Number(last) + 1 }, (_, number) => number);
    const files = Object.fromEntries(
      numbers.map((n) => [markerName(n), { ...reading(markerBytes(task.run, n)), pid }]),
    );
    return { files, state: files };
  };
  const check = async (reader, seen, last, pid) => {
    expect(seen, reader).toEqual(whole(last, pid));
    const { size, sha256 } = seen.files[markerName(last)];
    await annotate(`${reader}: process ${pid} read ${markerName(last)} of ${task.run}, ${size} bytes, ${sha256}`);
  };
  /** Returns the number of the newest. One more than was acknowledged may show, if it is whole. */
  const checkAll = async (reader, { snapshots, verified, pid }, acknowledged) => {
    const newest = Object.keys(snapshots).length - 1;
    expect([acknowledged, acknowledged + 1], reader).toContain(newest);
    for (let number = 0; number <= newest; number++) await check(reader, snapshots[number], number, pid);
    expect(verified).toMatchObject({ ok: true });
    return newest;
  };

  const writer = start(environmentOf(proxy.options), { ...task, role: "writer", root: home, markers });
  await pushed(writer.child, ACKNOWLEDGED - 1);
  await wait(proxy);
  writer.child.kill(signal);
  expect(await writer.ended).toEqual(ending);
  const lastTold = (what) => writer.messages.findLast((message) => what in message)[what];
  for (const { saved, seen } of writer.messages)
    if (seen) await check("the same process", seen, saved, writer.child.pid);

  const checkHost = async (root, checkSnapshots) => {
    const report = await reportOf(env, { role: "restarted", root });
    const newest = await checkSnapshots(report);
    await check("another workspace", report.forked, newest, report.pid);
    expect(report.resumed).toHaveLength(5);
    for (const seen of report.resumed) await check("pause and resume", seen, newest, report.pid);
  };
  if (!losesStore) await checkHost(home, (report) => checkAll("a restarted process", report, lastTold("saved")));
  rmSync(home, { recursive: true });

  const elsewhere = await reportOf(env, { ...task, role: "elsewhere", root: away });
  const latest = Number(elsewhere.latest);
  expect(latest).toBeGreaterThanOrEqual(lastTold("pushed"));
  await checkAll("the remote, by range", elsewhere, lastTold("pushed"));
  await check("another host", elsewhere.forked, latest, elsewhere.pid);
  if (losesStore) {
    await checkHost(away, async ({ snapshots, pid }) => {
      await check("a restarted process", snapshots[latest], latest, pid);
      return latest;
    });
  }

  const printed = commandLine(scratch(), undefined, env).bytes(
    "cat",
    "latest",
    markerName(latest),
    "--remote",
    site.url,
  );
  expect(printed.equals(markerBytes(task.run, latest))).toBe(true);
  await annotate(`cat --remote: ${printed.length} bytes, ${reading(printed).sha256}`);
});
