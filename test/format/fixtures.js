/** The fixtures of format 1, and what they must hold. No expectation here has been read by the library. */
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { newSite } from "../remote/support.js";
import { readSnapshot } from "../support/disk.js";
import { scratch } from "../support/sandbox.js";
import * as zstd from "../support/zstd.js";
import { RECORDS, TREES } from "./fixtures/1/contents.js";
import { readingOf } from "./trees.js";

export const fixture = (name) => fileURLToPath(new URL(`fixtures/1/${name}`, import.meta.url));
export const FACTS = JSON.parse(readFileSync(fixture("facts.json"), "utf8"));
export const ID = Object.fromEntries(Object.entries(FACTS.snapshots).map(([key, { id }]) => [key, id]));
export const SOUND = { ok: true, problems: [] };

/** Unpacks a fixture in a new directory. */
export function unpack(name) {
  const cwd = scratch();
  const input = zstd.decompress(readFileSync(fixture(`${name}.tar.zst`)));
  execFileSync("tar", ["-x", "--numeric-owner", "--xattrs", "--xattrs-include=*"], { cwd, input });
  return cwd;
}

/** A prefix that holds the remote's keys. The test file must `useMinio`. */
export async function uploadedRemote() {
  const [site, root] = [await newSite(), unpack("remote")];
  const keys = readdirSync(root, { recursive: true }).filter((key) => statSync(join(root, key)).isFile());
  await Promise.all(keys.map((key) => site.write(key, readFileSync(join(root, key)))));
  return site;
}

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

/** A store, an image or a remote holds just these snapshots, each whole. `parents` gives each one's parent, or null. */
export async function expectSnapshots(source, parents) {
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
