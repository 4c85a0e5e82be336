/** Manifests, and whole images as they are opened and as they are imported. */
import assert from "node:assert/strict";
import { EMPTY, Forge, sha256 } from "../../../test/format/second-implementation.js";
import { readView } from "../../../test/support/disk.js";
import { Dice } from "../dice.js";
import { edited } from "../files.js";
import { LIMITS, streamOf } from "../host.js";
import { fieldsOf, WildForge, wildImage } from "../images.js";
import { hasSoundLinks, ifValid, must, readRoots, readTree } from "../reference.js";
import { accepted, attempt } from "../verdict.js";
import { rangesOf } from "./packs.js";

export const isId = (value) => typeof value === "string" && /^[0-9a-f]{32}$/.test(value);
const isString = (value) => typeof value === "string";
const isPairs = (value) => value?.constructor === Object && Object.values(value).every(isString);
export const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
const isPlace = ({ path, area }) => isString(path) && ["files", "state"].includes(area);

/** What the rest of varve takes for granted about a snapshot that a parser has let in. */
export function checkSnapshot(snapshot) {
  const { id, roots, digest, name, description, workspace, maxFileSize, createdAt } = snapshot;
  readRoots(roots);
  assert.equal(digest, `sha256:${sha256(Buffer.from(roots, "hex")).toString("hex")}`);
  assert(isId(id) && (workspace === null || isId(workspace)));
  assert(
    (name === null || /^[^@\p{Cc}]\P{Cc}*$/u.test(name)) && isString(name ?? "") && isString(description ?? ""),
  );
  assert(isPairs(snapshot.labels) && isPairs(snapshot.compat) && snapshot.config !== undefined);
  assert(
    Number.isInteger(createdAt) &&
      new Date(createdAt).toISOString() &&
      (maxFileSize === null || isCount(maxFileSize)),
  );
  assert(snapshot.exclude.every(isString) && snapshot.ignored.every(isString));
  assert(snapshot.skipped.every(isPlace) && snapshot.unstable.every(isPlace));
  assert.equal(Object.values(snapshot.stats).filter(isCount).length, 8);
}

export async function manifests({ varve, codec, dice }) {
  const snapshots = [];
  do
    snapshots.push(
      new Forge().snapshot(
        EMPTY,
        fieldsOf(
          dice,
          snapshots.map(({ id }) => id),
        ),
      ),
    );
  while (dice.chance(0.3));
  const base = dice.chance(0.2) ? { id: "b".repeat(32), digest: snapshots[0].digest } : null;
  const bytes = dice.json({ snapshots, base }, 6);
  const outcome = await attempt(() => varve.decodeManifest(bytes, codec));
  if (!accepted(dice, outcome)) return false;
  assert.deepEqual(outcome.value, JSON.parse(bytes));
  const ids = outcome.value.snapshots.map(({ id }) => id);
  for (const [index, snapshot] of outcome.value.snapshots.entries()) {
    checkSnapshot(snapshot);
    assert(ids.indexOf(snapshot.id) === index && Object.keys(snapshot).length === Object.keys(snapshots[0]).length);
    assert(snapshot.ancestors.every((id) => isId(id) && ids.indexOf(id) < index));
  }
  return true;
}

export function isSmall({ files, state }) {
  return files.entries + state.entries <= LIMITS.maxEntries && files.bytes + state.bytes <= LIMITS.maxBytes;
}

/** The files and state under some roots, by the reference reader; undefined if they are invalid. */
export function viewOf(objects, hex, { checkLinks = true } = {}) {
  return ifValid(() => {
    const roots = readRoots(hex);
    must(isSmall(roots));
    const [files, state] = [readTree(objects, roots.files), readTree(objects, roots.state)];
    must(!checkLinks || (hasSoundLinks(files) && hasSoundLinks(state)));
    return { files: Object.fromEntries(files), state: Object.fromEntries(state) };
  });
}

/** Reading may fail, or give the right files. And an audit that finds nothing promises that it does not fail. */
export async function openedImages({ varve, codec, dice }) {
  const { image, manifest, objects } = wildImage(dice);
  const opening = await attempt(() =>
    varve.ImageReader.open(rangesOf(image), codec, { salvage: dice.chance(0.3) }),
  );
  if (!accepted(dice, opening)) return false;
  const audit = await attempt(() => opening.value.audit(() => {}));
  const isSound = accepted(dice, audit) && audit.value.length === 0;
  assert(isSound || dice.faults > 0, "A valid image has problems.");
  const snapshots = new varve.GraphReader(opening.value, new varve.Gate("image", varve.asImageError));
  await snapshots.tree();
  for (const { id, roots } of JSON.parse(manifest).snapshots.filter(({ roots }) => isSmall(readRoots(roots)))) {
    const view = await snapshots.view(id);
    const { value, refusal } = await attempt(async () => ({
      files: await readView(view),
      state: await readView(view.state),
    }));
    await view.close();
    if (!isSound) continue;
    if (refusal) throw refusal;
    assert.deepEqual(value, viewOf(objects, roots, { checkLinks: false }));
  }
  return isSound;
}

/** A snapshot for thin images to rest on, and for the others to be deduplicated against. */
export async function addBase({ host }) {
  const dice = new Dice("base");
  const [forge, files] = [new WildForge(dice), edited(dice, edited(dice, edited(dice)))];
  const snapshot = forge.snapshot(forge.tree(files));
  assert((await host.import(streamOf(dice, forge.image([snapshot])))).value);
  return { base: { ...snapshot, files, objects: forge.objects } };
}

export async function importedImages({ host, base, dice }) {
  const { image, manifest, objects } = wildImage(dice, dice.chance(0.25) ? base : undefined);
  const outcome = await host.import(streamOf(dice, image), {}, "SNAPSHOT_NOT_FOUND");
  if (!accepted(dice, outcome)) return false;
  const expected = JSON.parse(manifest).snapshots.map(({ roots }) => viewOf(objects, roots));
  assert(!expected.includes(undefined), "An invalid tree was imported.");
  await host.examine(dice, outcome.value, { expected, isCanonical: dice.faults === 0 });
  return true;
}
