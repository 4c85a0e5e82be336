import * as fs from "node:fs";
import { join } from "node:path";
import { openStore } from "varve";
import { describe, expect, onTestFinished, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { run } from "../../stress/kills/index.js";
import { OPERATIONS } from "../../stress/kills/operations.js";
import { needsRoot } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";

const QUICK = { seed: 1, scale: "quick", log() {} };

test("every operation, on each driver, is done or not done after a kill", { timeout: 600_000 }, async (context) => {
  needsRoot(context);
  const figures = await runApart("kills", { ...QUICK, scratch: scratch() });
  for (const name of Object.keys(OPERATIONS)) expect(figures[`kills in ${name}`], name).toBe(2);
  expect(figures["kills on overlay"]).toBeGreaterThanOrEqual(Object.keys(OPERATIONS).length);
});

describe("the harness notices", () => {
  const withStore = (work) => async (world) => {
    const store = await openStore(world.storePath);
    onTestFinished(() => store.close());
    await work(store, await store.workspaces.get((await store.workspaces.list())[0].id));
  };

  test.for([
    [
      "a revert that stays half done",
      "revert",
      withStore((_, ws) => write(ws.path, { "src/half": "" })),
      /may leave/,
    ],
    [
      "a snapshot that is lost",
      "gc",
      withStore(async (store) => store.snapshots.remove((await store.snapshots.list())[0].id, { reparent: true })),
      /may leave/,
    ],
    [
      "packs that are lost",
      "gc",
      ({ storePath }) => {
        for (const pack of fs.readdirSync(join(storePath, "packs")))
          fs.truncateSync(join(storePath, "packs", pack));
      },
      /cut short/,
    ],
    ["a lease that outlives the kill", "snapshot", withStore((_, ws) => ws.acquireWriter()), /is leased/],
    ["a file that gc leaves", "snapshot", ({ root }) => write(root, { ".varve-staging-1/": "" }), /gc has left/],
  ])("%s", async ([, operation, tamper, message]) => {
    const chosen = { operations: [operation], drivers: ["directory"], tamper };
    await expect(run({ ...QUICK, scratch: scratch(), ...chosen })).rejects.toThrow(message);
  });
});
