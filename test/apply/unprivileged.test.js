import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDisk } from "../support/disk.js";
import { write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";
import { forked, lines, save } from "./support.js";

test("an ordinary user merges a read-only file in a read-only directory", async () => {
  // The user may not be allowed to read the checkout, from which the diff is loaded at its first use.
  const warm = await forked();
  write(warm.ws.path, { text: lines({ 1: "ours" }) });
  await warm.ws.apply((await save(warm.fork, { text: lines({ 9: "theirs" }) })).id);

  const made = await userSandbox({ "dir/text": lines() });
  await asUser(async () => {
    const { ws, fork } = await forked({}, {}, () => made);
    await save(fork, { "dir/text": lines({ 9: "theirs" }) }, "try");
    write(ws.path, { "dir/text": lines({ 1: "ours" }) });
    fs.chmodSync(join(ws.path, "dir/text"), 0o400);
    fs.chmodSync(join(ws.path, "dir"), 0o500);
    expect((await ws.apply("try")).unapplied).toEqual([]);
  });
  expect(readDisk(made.ws.path)).toMatchObject({
    dir: { mode: 0o500 },
    "dir/text": { mode: 0o400, content: lines({ 1: "ours", 9: "theirs" }) },
  });
});
