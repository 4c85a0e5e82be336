import { readdirSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { exportImage, importImage } from "varve";
import { open, scratch } from "../support/sandbox.js";

/** An empty store that shares nothing with any other. */
export function otherHost(options) {
  return open(join(scratch(), "store"), options);
}

export async function imageOf(store, refs, options) {
  const stream = new PassThrough();
  const [bytes] = await Promise.all([buffer(stream), exportImage(store, refs, stream, options)]);
  return bytes;
}

export function importBytes(store, bytes, options) {
  return importImage(store, ReadableStream.from([bytes]), options);
}

/** All that a refused import must leave as it was. */
export async function contentsOf(store) {
  const files = ["packs", "leases"].map((folder) => readdirSync(join(store.path, folder)).sort());
  return { snapshots: await store.snapshots.list(), files, packBytes: (await store.usage()).packBytes };
}
