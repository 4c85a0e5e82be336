import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { readDisk, readSnapshot } from "../support/disk.js";
import { needs, needsRoot } from "../support/needs.js";
import { sandbox } from "../support/sandbox.js";

/** namespace.test.js runs several of these files again, in a user namespace. */
export const inUserNamespace = !/^\s*0\s+0\s+4294967295$/m.test(
  existsSync("/proc/self/uid_map") ? readFileSync("/proc/self/uid_map", "latin1") : "",
);

export function needsOverlay(context) {
  needsRoot(context);
  needs(context, process.platform === "linux", "Linux");
}

export function realRootOnly(context) {
  if (inUserNamespace) context.skip("not in a user namespace");
}

export function sh(cwd, script, ...args) {
  return execFileSync("sh", ["-ec", script, "sh", ...args], { cwd, encoding: "utf8" });
}

/**
 * A store with the snapshot `base` of what `script` makes in the plain workspace `plain`, and `ws`, an overlay
 * workspace named "main" that was forked from it.
 */
export async function forked(context, script, { store: options, ...settings } = {}) {
  needsOverlay(context);
  const { root, store, ws: plain } = await sandbox({}, { store: options });
  await plain.update({ name: "plain" });
  sh(plain.path, script);
  const base = await plain.snapshot({ name: "base", allowEmpty: true });
  const fork = (from, more) => store.workspaces.create({ from, driver: "overlay", ...more });
  const ws = await fork(base.id, { name: "main", path: join(root, "overlay"), ...settings });
  return { root, store, plain, base, ws, fork };
}

/** Takes a snapshot, and expects it to be just what the mount shows. */
export async function faithfulSnapshot(store, ws) {
  const saved = await ws.snapshot();
  expect(await readSnapshot(store, saved.id)).toEqual(readDisk(ws.path));
  return saved;
}

/** As a reboot does. */
export function unmount({ path }) {
  execFileSync("umount", ["--no-canonicalize", path]);
}

/** The names of a workspace's generations. There is a new one whenever its mount is swapped. */
export function generationsOf(store, { id }) {
  return readdirSync(join(store.path, "workspaces", id, "mounts"));
}

/** Differs for each mount. */
export function mountOf({ path }) {
  return sh("/", 'stat -c "%d %i" "$1"', path);
}

/** The directories in the cache, each as `{ key, below, paths }`. */
export function cachedLayers(store) {
  const cache = join(store.path, "layers");
  return readdirSync(cache).map((key) => {
    if (key.endsWith(".tmp")) return { key };
    const { below } = JSON.parse(readFileSync(join(cache, key, "layer.json")));
    return { key, below, paths: Object.keys(readDisk(join(cache, key, "files"))) };
  });
}
