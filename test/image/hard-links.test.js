import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { directory, forged } from "../limits/support.js";
import { refusal, scratch } from "../support/sandbox.js";
import { contentsOf, importBytes, otherHost } from "./hosts.js";

const file = (name, link, more) => ({ name, link, size: 0, ...more });
const pair = [file("a", "a"), file("b", "a")];

test.for([
  ["nothing", () => [[file("b", "a"), file("c", "a")]]],
  ["a file outside its group", () => [[file("a"), file("b", "a"), file("c", "a")]]],
  ["a member that is not the first", () => [[file("0", "a"), ...pair]]],
  ["its only member", () => [[file("a", "a")]]],
  ["a member with another mode", () => [[...pair, file("c", "a", { mode: 0o600 })]]],
  ["a member with other bytes", (f) => [[...pair, file("c", "a", f.content("other"))]]],
  [
    "a member that a later snapshot deletes",
    () => [
      [...pair, file("c", "a")],
      [pair[1], file("c", "a")],
    ],
  ],
  ["a member that a later snapshot leaves alone in its group", () => [pair, [pair[0]]]],
  ["the place where its directory was", (f) => [[directory("x", f.directory(pair))]]],
])("a hard link that names %s is refused", async ([, make]) => {
  const store = await otherHost();
  const before = await contentsOf(store);
  const { details } = await refusal(importBytes(store, forged(make)), "INVALID_IMAGE");
  expect(details).toMatchObject({ path: "a", damage: expect.stringMatching(/hard link/) });
  expect(await contentsOf(store)).toEqual(before);
});

test("a hard link through a symlink is refused", async () => {
  const entries = [
    { name: "a", type: "symlink", mode: 0o777, target: scratch() },
    file("b", "a/x"),
    file("c", "a/x"),
  ];
  await refusal(
    importBytes(
      await otherHost(),
      forged(() => [entries]),
    ),
    "INVALID_IMAGE",
  );
});

test("groups may share pages, change and end from one snapshot to the next", async () => {
  const image = forged((f) => {
    const inner = f.directory([file("f", "a/f")]);
    const shared = [directory("a", inner), directory("b", inner), directory("c", inner)];
    return [shared, shared.slice(0, 2), pair, pair.map((each) => ({ ...each, mode: 0o600 })), [file("a")], pair];
  });
  const store = await otherHost();
  expect((await importBytes(store, image)).added).toHaveLength(6);
  const { path } = await store.workspaces.create({ from: "s0" });
  expect(fs.statSync(join(path, "c/f")).nlink).toBe(3);
});
