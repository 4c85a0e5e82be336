/** The frozen fixtures, and what they must hold. No expectation here has been read by the library. */
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { newSite } from "../remote/support.js";
import { readSnapshot } from "../support/disk.js";
import { scratch } from "../support/sandbox.js";
import { RECORDS, TREES } from "./fixtures/1/contents.js";
import { readingOf } from "./trees.js";
import { fixturePath, unpackInto } from "./unpack.js";

export const SOUND = { ok: true, problems: [] };

/** Equal in all fields of `expected`. A later version may add others. */
export function expectFields(actual, expected) {
  expect(Object.fromEntries(Object.keys(expected).map((field) => [field, actual[field]]))).toEqual(expected);
}

export async function expectContent(source, ref, { files, state }) {
  expect(await readSnapshot(source, ref)).toEqual(readingOf(files));
  expect(await readSnapshot(source, ref, "state")).toEqual(readingOf(state));
}

const lengths = (tree) => Object.values(tree).flatMap(({ bytes }) => bytes?.length ?? []);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

export function fixturesOf(set) {
  const fixture = (name) => fixturePath(set, name);
  const FACTS = JSON.parse(readFileSync(fixture("facts.json"), "utf8"));
  const ID = Object.fromEntries(Object.entries(FACTS.snapshots).map(([key, { id }]) => [key, id]));
  const unpack = (name) => unpackInto(scratch(), set, name);

  /** A prefix that holds a remote's keys. The test file must `useMinio`. */
  async function uploadedRemote(name = "remote") {
    const [site, root] = [await newSite(), unpack(name)];
    const keys = readdirSync(root, { recursive: true }).filter((key) => statSync(join(root, key)).isFile());
    await Promise.all(keys.map((key) => site.write(key, readFileSync(join(root, key)))));
    return site;
  }

  /** A store, an image or a remote holds just these snapshots, each whole. `parents` gives each one's parent, or null. */
  async function expectSnapshots(source, parents) {
    const ids = (await source.snapshots.list()).map(({ id }) => id);
    expect(ids.sort()).toEqual(
      Object.keys(parents)
        .map((key) => ID[key])
        .sort(),
    );
    for (const [key, parent] of Object.entries(parents)) {
      const snapshot = await source.snapshots.get(ID[key]);
      const { files, state } = TREES[key];
      expectFields(snapshot, { ...RECORDS[key], ...FACTS.snapshots[key], parent: parent && ID[parent] });
      expectFields(snapshot.stats, {
        entries: Object.keys(files).length,
        files: lengths(files).length,
        bytes: sum(lengths(files)),
        stateBytes: sum(lengths(state)),
      });
      await expectContent(source, ID[key], TREES[key]);
    }
  }

  return { fixture, FACTS, ID, unpack, uploadedRemote, expectSnapshots };
}
