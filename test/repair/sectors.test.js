/** A device that fails to read part of a pack. */
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { basename } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packsOf } from "../gc/packs.js";
import { refusal } from "../support/sandbox.js";
import { affected, expectSound, framesOf, twoSnapshots } from "./damage.js";

/** Fails this thread's reads of a range of a file, wherever that is moved, until the returned function is called. */
function failReads(path, { offset, length }, strikes = () => true) {
  const { readSync } = fs;
  fs.readSync = (descriptor, buffer, at, count, position) => {
    const isBad = position < offset + length && position + count > offset;
    if (isBad && fs.readlinkSync(`/proc/self/fd/${descriptor}`).endsWith(basename(path)) && strikes())
      throw Object.assign(new Error("I/O error"), { code: "EIO" });
    return readSync(descriptor, buffer, at, count, position);
  };
  syncBuiltinESMExports();
  const end = () => {
    fs.readSync = readSync;
    syncBuiltinESMExports();
  };
  onTestFinished(end);
  return end;
}

const INLINE = { store: { threads: 0 } };

test.for(["chunk", "page", "record"])(
  "a bad sector under a frame of %ss is damage, and is mended",
  async (kind) => {
    const { store, secondPack } = await twoSnapshots(INLINE);
    failReads(
      secondPack,
      framesOf(secondPack).find((frame) => frame.kind === kind),
    );
    expect((await store.verify({ full: true })).ok).toBe(false);
    expect(await store.repair()).toMatchObject({ ok: true, setAside: [expect.any(String)] });
    await expectSound(store);
  },
);

test("a read that fails only once is no damage, whichever it is", async () => {
  const { store, secondPack } = await twoSnapshots(INLINE);
  const answers = [];
  for (let nth = 1, reads = nth; reads >= nth - 1; nth++) {
    reads = 0;
    const end = failReads(secondPack, { offset: 0, length: Number.POSITIVE_INFINITY }, () => ++reads === nth);
    answers.push(await store.verify({ full: true }).catch(({ code }) => code));
    end();
  }
  expect(answers.length).toBeGreaterThan(5);
  for (const answer of answers) expect(answer).toBeOneOf([{ ok: true, problems: [] }, "IO"]);
});

test("what could not be read is tried again by a later repair", async () => {
  const { store, ws, second, secondPack } = await twoSnapshots(INLINE);
  fs.rmSync(`${ws.path}/dir/c`);
  const end = failReads(secondPack, framesOf(secondPack)[0]);
  expect(affected(await store.repair())).toEqual([`${second.id} dir/c`]);
  end();
  expect(await store.repair()).toMatchObject({ ok: true, healed: [second.id] });
});

test("a pack of which nothing can be read is not given up", async () => {
  const { store, secondPack } = await twoSnapshots(INLINE);
  const before = packsOf(store);
  const end = failReads(secondPack, { offset: 0, length: Number.POSITIVE_INFINITY });
  await refusal(store.repair(), "IO");
  end();
  expect(packsOf(store)).toEqual(before);
  await expectSound(store);
});
