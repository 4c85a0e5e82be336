/** Checks that the stress tests share. What is right is always read from a real directory, never asked of varve. */
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { openImage } from "varve";
import { readDisk, readSnapshot } from "../test/support/disk.js";

const SHOWN = 12;

/** A directory that is missing holds nothing. */
export function readIfThere(path) {
  return existsSync(path) ? readDisk(path) : {};
}

export function liveContent({ path, statePath }) {
  return { files: readIfThere(path), state: readIfThere(statePath) };
}

export async function savedContent(store, ref) {
  return { files: await readSnapshot(store, ref), state: await readSnapshot(store, ref, "state") };
}

export async function imageContent(file, ref, options) {
  const image = await openImage(file, options);
  return savedContent(image, ref).finally(() => image.close());
}

function* differences(found, wanted, at) {
  if (isDeepStrictEqual(found, wanted)) return;
  if ([found, wanted].every((value) => typeof value === "object" && value !== null)) {
    for (const key of Object.keys({ ...found, ...wanted }))
      yield* differences(found[key], wanted[key], [...at, key]);
  } else {
    const show = (value) => JSON.stringify(value)?.slice(0, 80) ?? "absent";
    yield `${at.join(" > ")} is ${show(found)}, not ${show(wanted)}`;
  }
}

/** Returns the index of the last of `allowed` that `found` equals, or throws with what sets it apart from the nearest. */
export function expectOneOf(found, allowed, what) {
  const index = allowed.findLastIndex((each) => isDeepStrictEqual(found, each));
  if (index >= 0) return index;
  const [nearest] = allowed.map((each) => [...differences(found, each, [])]).sort((a, b) => a.length - b.length);
  throw new Error([`${what}, in ${nearest.length} ways:`, ...nearest.slice(0, SHOWN)].join("\n  "));
}

export async function expectSound(store) {
  const { ok, problems } = await store.verify({ full: true });
  if (!ok) throw new Error(`The store is damaged: ${JSON.stringify(problems.slice(0, SHOWN))}`);
}

function namesBelow(path) {
  const entries = existsSync(path) ? readdirSync(path, { withFileTypes: true }) : [];
  return entries.flatMap((entry) => [
    join(path, entry.name),
    ...(entry.isDirectory() ? namesBelow(join(path, entry.name)) : []),
  ]);
}

/** Whatever the kills left, one gc must clear: with all snapshots and workspaces gone, nothing else may be there. */
export async function expectNoLeftovers(store, root) {
  for (const { id } of await store.workspaces.list())
    await store.workspaces.destroy(id, { deleteFiles: true, discard: true });
  await store.prune({ keepNone: true, includeNamed: true });
  await store.gc();
  const mountPoints = readFileSync("/proc/self/mountinfo", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[4]);
  const left = [
    ...["packs", "leases", "workspaces", "layers"].flatMap((folder) =>
      namesBelow(join(store.path, folder)).slice(0, 3),
    ),
    ...namesBelow(root).filter((path) => basename(path).startsWith(".varve-")),
    ...mountPoints.filter((path) => path?.startsWith(`${root}/`)),
  ];
  if (left.length > 0) throw new Error(`gc has left ${left.slice(0, SHOWN).join(", ")}.`);
}
