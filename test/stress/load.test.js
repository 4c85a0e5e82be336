import { describe, expect, test } from "vitest";
import { runApart } from "../../stress/apart.js";
import { liveContent } from "../../stress/audit.js";
import { Ledger } from "../../stress/load/ledger.js";
import { sandbox, scratch, write } from "../support/sandbox.js";

test("eight processes take eight snapshots each, while one is killed and another stopped", {
  timeout: 600_000,
}, async () => {
  const figures = await runApart("load", { seed: 1, scale: "quick", scratch: scratch(), log() {} });
  expect(figures["calls of snapshot"]).toBeGreaterThanOrEqual(64);
  expect(figures["kills in flight"]).toBeGreaterThan(0);
  expect(figures.stops).toBeGreaterThan(0);
});

describe("the ledger notices", () => {
  async function twoSnapshots() {
    const [{ store, ws }, ledger] = [await sandbox(), new Ledger()];
    for (const file of ["first", "second"]) {
      write(ws.path, { file });
      ledger.taken(await ws.snapshot(), liveContent(ws));
    }
    await ledger.audit(store);
    return { store, ws, ledger, first: ledger.kept[0], second: ledger.kept[1] };
  }
  const removed = async () => "removed";

  test.for([
    ["a snapshot that is lost", ({ store, first }) => store.snapshots.remove(first.id), /is lost/],
    ["a snapshot that nobody was told of", ({ ws }) => ws.snapshot(), /should not be there/],
    ["a removal that did not last", ({ ledger, first }) => ledger.removing(first, removed), /should not be there/],
    [
      "a wrong byte",
      ({ first }) => Object.assign(first.content.files.file, { content: "First" }),
      /not what was saved/,
    ],
    ["a wrong parent", ({ second }) => Object.assign(second, { parent: null }), /wrong parent/],
    [
      "a snapshot that two calls have removed",
      ({ ledger, first }) => Promise.all([ledger.removing(first, removed), ledger.removing(first, removed)]),
      /Two calls/,
    ],
  ])("%s", async ([, tamper, message]) => {
    const scene = await twoSnapshots();
    await expect((async () => tamper(scene))().then(() => scene.ledger.audit(scene.store))).rejects.toThrow(
      message,
    );
  });
});
