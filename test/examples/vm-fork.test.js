import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { buildGuest, readTicks, savedCount } from "../../examples/vm-fork/guest.js";
import { launch } from "../../examples/vm-fork/sandbox.js";
import { needs, needsPrograms } from "../support/needs.js";
import { open, refusal, scratch, write } from "../support/sandbox.js";

const MAIN = fileURLToPath(new URL("../../examples/vm-fork/main.js", import.meta.url));
const QEMU = "qemu-system-x86_64";

beforeEach((context) => {
  needsPrograms(context, QEMU, "as", "ld");
  needs(context, process.arch === "x64", "an assembler for x86");
});

/** A guest that has begun to count, and a way to start more in its store. */
async function booted() {
  const root = scratch();
  const store = await open(join(root, "store"));
  const hardware = { kernel: await buildGuest(root), memMb: 64 };
  const start = async (options, change) => {
    const sandbox = await launch(store, { ...hardware, ...change }, options);
    onTestFinished(() => sandbox.machine.stop());
    return sandbox;
  };
  const sandbox = await start();
  await readTicks(sandbox.machine, 3);
  return { root, store, start, sandbox };
}

async function ticksAfter({ machine }, count) {
  const ticks = [];
  while (ticks.length < 10) ticks.push(...(await readTicks(machine, 1)).filter((tick) => tick.count > count));
  return ticks;
}

test("the example forks a guest in another store, reports its figures, and leaves nothing behind", async () => {
  const TMPDIR = scratch();
  const { stdout } = await promisify(execFile)(process.execPath, [MAIN], { env: { ...process.env, TMPDIR } });

  const [first, second] = [
    ...stdout.matchAll(/at count (\d+), adds ([\d.]+) MiB; the guest stood still for \d+ ms/g),
  ];
  const [ticks, added] = [second[1] - first[1], Number(second[2])];
  expect(Number(first[2])).toBeGreaterThan(32);
  // Each tick rewrites a page. The rest is the chunks around those, and around the count.
  expect(added).toBeLessThan(ticks / 256 + 1.5);
  for (const fork of ["a", "b"])
    expect(stdout).toMatch(new RegExp(`fork ${fork} +goes on with ${+second[1] + 1},`));
  expect(stdout.match(/SNAPSHOT_NOT_RESTORABLE/g)).toHaveLength(2);
  expect(fs.readdirSync(TMPDIR)).toEqual([]);
});

test("a fork can be saved and forked in its turn, while a new boot goes another way", async () => {
  const { store, start, sandbox } = await booted();
  const fork = await start({ from: (await sandbox.snapshot()).id });
  await readTicks(fork.machine, 3);
  const { id } = await fork.snapshot();
  const count = await savedCount(store, id);

  const expected = await ticksAfter(sandbox, count);
  expect(expected[0].count).toBe(count + 1);
  expect(await ticksAfter(fork, count)).toEqual(expected);
  expect(await ticksAfter(await start({ from: id }), count)).toEqual(expected);
  expect(await ticksAfter(await start(), count)).not.toEqual(expected);
  await refusal(store.snapshots.remove(id), "SNAPSHOT_IN_USE");
});

test("another golden or memMb is refused before QEMU starts, and a QEMU that fails leaves no workspace", async () => {
  const { root, store, start, sandbox } = await booted();
  const { id: from, compat } = await sandbox.snapshot();
  const calls = join(root, "calls");
  write(root, { [`bin/${QEMU}`]: `#!/bin/sh\ntouch '${calls}'\necho out of order >&2`, rebuilt: "another kernel" });
  fs.chmodSync(join(root, "bin", QEMU), 0o755);
  vi.stubEnv("PATH", `${join(root, "bin")}:${process.env.PATH}`);
  onTestFinished(() => vi.unstubAllEnvs());

  const golden = await refusal(start({ from }, { kernel: join(root, "rebuilt") }), "SNAPSHOT_NOT_RESTORABLE");
  expect(golden.message).toContain(compat.golden);
  const memory = await refusal(start({ from }, { memMb: 128 }), "SNAPSHOT_NOT_RESTORABLE");
  expect(memory.message).toMatch(/memMb.*64.*128/);
  expect(fs.existsSync(calls)).toBe(false);

  await expect(start({ from })).rejects.toThrow("QEMU has ended. out of order");
  expect(fs.existsSync(calls)).toBe(true);
  expect(await store.workspaces.list()).toHaveLength(1);
});

test("a guest whose memory cannot be saved goes on running, and its workspace stops when it dies", async () => {
  const { store, sandbox } = await booted();
  const { workspace, machine } = sandbox;
  write(workspace.statePath, { "memory.img/": null });
  expect((await refusal(sandbox.snapshot(), "ABORTED")).message).toContain("pmemsave");
  expect(await store.snapshots.list()).toEqual([]);
  expect(await readTicks(machine, 50)).toHaveLength(50);

  expect((await workspace.info()).status).toBe("running");
  await machine.stop();
  expect((await workspace.info()).status).toBe("stopped");
});
