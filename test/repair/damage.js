/** Ways to damage a store that a test has made. */
import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect } from "vitest";
import { packsOf } from "../gc/packs.js";
import { noise } from "../support/bytes.js";
import { open, sandbox, write } from "../support/sandbox.js";

export const catalogOf = (store) => join(store.path, "catalog.db");

export function overwrite(path, offset, bytes) {
  const descriptor = fs.openSync(path, "r+");
  fs.writeSync(descriptor, bytes, 0, bytes.length, offset);
  fs.closeSync(descriptor);
}

/** A negative offset counts from the end. */
export function flip(path, offset) {
  const bytes = fs.readFileSync(path);
  const at = offset < 0 ? bytes.length + offset : offset;
  overwrite(path, at, Buffer.from([bytes[at] ^ 1]));
}

/** Turns a bit in the stored copy of some bytes that do not compress, and returns the pack. */
export function spoil(store, content) {
  const needle = content.subarray(0, 64);
  const path = packsOf(store).find((each) => fs.readFileSync(each).includes(needle));
  flip(path, fs.readFileSync(path).indexOf(needle) + 10);
  return path;
}

const KINDS = [undefined, "chunk", "page", "record"];

/** The frames of a sound pack, as `{ kind, offset, length }`. */
export function framesOf(path) {
  const bytes = fs.readFileSync(path);
  const frames = [];
  for (let offset = 32; bytes[offset] !== 0xff; offset += frames.at(-1).length)
    frames.push({ kind: KINDS[bytes[offset]], offset, length: 16 + bytes.readUInt32LE(offset + 4) });
  return frames;
}

/** Writes zeros over the body of each frame of one kind. */
export function wipeFrames(path, kind) {
  for (const { offset, length } of framesOf(path).filter((frame) => frame.kind === kind))
    overwrite(path, offset + 16, Buffer.alloc(length - 16));
}

/** Runs `work` with the store's database. */
export function withDatabase(store, work) {
  const db = new Database(catalogOf(store));
  try {
    return work(db);
  } finally {
    db.close();
  }
}

/** Closes the store, lets `damage` at it, and opens it again, without the threads that take long to start. */
export async function afterDamage(store, damage) {
  await store.close();
  damage(store);
  return open(store.path, { threads: 0 });
}

export const A = noise(40_000, "a");
export const B = noise(40_000, "b");
export const C = noise(40_000, "c");

/** Two snapshots, each in a pack of its own. Both have `a` and `dir/b`, and the second adds `dir/c`. */
export async function twoSnapshots(settings) {
  const made = await sandbox({ a: A, "dir/b": B }, settings);
  const first = await made.ws.snapshot({ name: "first" });
  const [firstPack] = packsOf(made.store);
  write(made.ws.path, { "dir/c": C });
  const second = await made.ws.snapshot({ name: "second" });
  const secondPack = packsOf(made.store).find((path) => path !== firstPack);
  return { ...made, first, second, firstPack, secondPack };
}

/** What is affected, as `["SNAPSHOT PATH"]`. */
export function affected({ problems }) {
  return problems.filter(({ snapshot }) => snapshot).map(({ snapshot, path }) => `${snapshot} ${path}`);
}

/** Sound now, and still so once gc has taken all that the catalog does not need. */
export async function expectSound(store) {
  expect((await store.verify({ full: true })).problems).toEqual([]);
  await store.gc({ thorough: true });
  expect((await store.verify({ full: true })).problems).toEqual([]);
}
