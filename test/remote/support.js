import { join } from "node:path";
import { DeleteObjectCommand, GetObjectCommand, PutObjectCommand, paginateListObjectsV2 } from "@aws-sdk/client-s3";
import { openRemote } from "varve/s3";
import { afterAll, beforeEach, expect, onTestFinished } from "vitest";
import { otherHost } from "../image/hosts.js";
import { SERVER_PROGRAM, startMinio } from "../support/minio.js";
import { needsPrograms } from "../support/needs.js";
import { sandbox, scratch, write } from "../support/sandbox.js";
import { startProxy } from "./proxy.js";

let starting;

/** Gives the tests of a file one MinIO. */
export function useMinio() {
  beforeEach(async (context) => {
    needsPrograms(context, SERVER_PROGRAM);
    starting ??= startMinio();
    await starting;
  });
  afterAll(async () => (await starting)?.stop());
}

/** An unused prefix, with ways to reach it through varve and behind its back. */
export async function newSite() {
  const minio = await starting;
  const url = minio.url();
  const Prefix = `${url.split("/").at(-1)}/`;
  const Bucket = minio.bucket;
  const send = (Command, key, more) => minio.client.send(new Command({ Bucket, Key: Prefix + key, ...more }));
  const site = {
    minio,
    url,
    async open(options, at = url) {
      const remote = await openRemote(at, { ...minio.options, ...options });
      onTestFinished(() => remote.close());
      return remote;
    },
    /** A remote behind a proxy of its own, as another host would have it. */
    async proxied(options) {
      const proxy = await startProxy(minio);
      const stop = new AbortController();
      const remote = await site.open({ ...proxy.options, signal: stop.signal, ...options });
      onTestFinished(() => {
        stop.abort();
        return proxy.close();
      });
      return { remote, proxy };
    },
    async objects(below = "") {
      const all = [];
      for await (const page of paginateListObjectsV2({ client: minio.client }, { Bucket, Prefix: Prefix + below }))
        all.push(...(page.Contents ?? []).map(({ Key, Size }) => ({ key: Key.slice(Prefix.length), size: Size })));
      return all;
    },
    keys: async (below) => (await site.objects(below)).map(({ key }) => key),
    size: async (below) => (await site.objects(below)).reduce((sum, { size }) => sum + size, 0),
    read: async (key) => Buffer.from(await (await send(GetObjectCommand, key)).Body.transformToByteArray()),
    write: (key, Body) => send(PutObjectCommand, key, { Body }),
    remove: (key) => send(DeleteObjectCommand, key),
    async flip(key, at) {
      const bytes = await site.read(key);
      bytes[at ?? bytes.length >> 1] ^= 1;
      await site.write(key, bytes);
    },
    async holds(bytes) {
      for (const key of await site.keys()) if ((await site.read(key)).includes(bytes)) return true;
      return false;
    },
    /** Pulls on a new host and forks there. What the fork holds must have the snapshot's digest. */
    async expectWhole(snapshot, ref = snapshot.id) {
      const store = await otherHost();
      const pulled = await (await site.open()).pull(store, ref);
      expect(pulled.snapshot.id).toBe(snapshot.id);
      const ws = await store.workspaces.create({ from: snapshot.id, path: join(scratch(), "fork") });
      expect((await ws.snapshot({ rescan: true, allowEmpty: true })).digest).toBe(snapshot.digest);
    },
  };
  return site;
}

/** A host whose first snapshot holds `files`. `save` writes more, and takes another. */
export async function author(files, settings) {
  const { root, store, ws } = await sandbox({}, settings);
  const save = (more, options) => {
    write(ws.path, more);
    return ws.snapshot(options);
  };
  return { root, store, ws, save, first: await save(files) };
}

/** Small files in many directories, no two alike. */
export function manyFiles(count, word = "file") {
  return Object.fromEntries(Array.from({ length: count }, (_, i) => [`d${i % 20}/f${i}.txt`, `${word} ${i}\n`]));
}
