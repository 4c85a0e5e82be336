/** What repair reads: packs with nothing to vouch for them, and the snapshots' records in those. */
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { EMPTY, Forge, frameOf, packOf, sha256 } from "../../../test/format/second-implementation.js";
import { Host } from "../host.js";
import { fieldsOf, snapshotsOf, wildPack } from "../images.js";
import { readFrame, readRoots } from "../reference.js";
import { accepted, attempt } from "../verdict.js";
import { checkSnapshot, isId, isSmall, viewOf } from "./images.js";
import { objectsOf } from "./packs.js";

function recordOf(dice, { ancestors, ...snapshot }) {
  const takenIn = { name: "main", path: "/proc/self/cwd/nowhere", settings: { exclude: ["*.log"] } };
  const origin = snapshot.workspace ? { takenIn } : { absentAncestors: ancestors.slice(1) };
  return dice.json(
    { version: dice.pick([1, 2]), ...snapshot, parent: ancestors[0] ?? null, trusted: false, ...origin },
    6,
  );
}

export async function snapshotRecords({ varve, codec, dice }) {
  const bytes = recordOf(dice, new Forge().snapshot(EMPTY, fieldsOf(dice, [])));
  const { value, refusal } = await attempt(() =>
    varve.readPackedRecord({ codec, objects: { read: () => bytes } }, "00"),
  );
  if (!accepted(dice, { refusal: refusal ?? (value ? undefined : "not a record") })) return false;
  const { version, takenIn, ...snapshot } = JSON.parse(bytes);
  assert.deepEqual(value.snapshot, snapshot);
  checkSnapshot(snapshot);
  assert(
    [1, 2].includes(version) &&
      (snapshot.parent === null || isId(snapshot.parent)) &&
      typeof snapshot.trusted === "boolean",
  );
  assert(
    !value.takenIn ||
      (typeof takenIn.path === "string" &&
        (takenIn.settings.exclude ?? []).every((each) => typeof each === "string")),
  );
  assert((snapshot.absentAncestors ?? []).every(isId));
  return true;
}

/** A pack counts as accepted if the scan finds no fault. Either way, each frame that it reports must be there. */
export async function scannedPacks({ varve, codec, dice }) {
  const objects = objectsOf(dice, 1 + dice.below(8));
  const pack = wildPack(dice, objects);
  rmSync("scanned.pack", { force: true });
  writeFileSync("scanned.pack", pack);
  const outcome = await attempt(() =>
    varve.readPacks.run({ codec, timeSlice: new varve.TimeSlice() }, { paths: ["scanned.pack"], full: true }),
  );
  if (!accepted(dice, outcome)) return false;
  const [{ frames, faults }] = outcome.value;
  const found = frames.flatMap(({ offset, length, hashes }) => {
    const held = readFrame(pack.subarray(offset, offset + length));
    assert(Buffer.concat(held.map(sha256)).equals(hashes), "An object has the wrong hash.");
    return held;
  });
  if (dice.faults === 0) assert.deepEqual([faults, found], [[], objects]);
  return faults.length === 0;
}

function filesBelow(directory) {
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(`${parentPath}/${name}`));
}

/** A store that has lost its catalog. It counts as accepted if a snapshot comes back and none has a problem. */
export async function rebuiltStores({ varve, dice }) {
  const { snapshots, objects } = snapshotsOf(dice);
  const records = snapshots.map((snapshot) => recordOf(dice, snapshot));
  const packs = [wildPack(dice, [...objects.values()]), packOf([frameOf(records, { kind: 3 })])];
  const host = await Host.open(varve, (root) => {
    for (const folder of ["packs", "leases", "workspaces"]) mkdirSync(`${root}/${folder}`);
    for (const [number, pack] of packs.entries())
      writeFileSync(`${root}/packs/${"a".repeat(32)}-${number}.pack`, pack);
    writeFileSync(`${root}/varve.json`, JSON.stringify({ format: "varve-store", version: 1 }));
  });
  try {
    const { store } = host;
    const outcome = await attempt(() => store.repair());
    if (!accepted(dice, outcome)) return false;
    const kept = filesBelow(store.path);
    assert(
      packs.every((pack) => kept.some((file) => file.equals(pack))),
      "Repair destroyed a pack.",
    );
    const back = await store.snapshots.list();
    assert(
      dice.faults > 0 || (outcome.value.ok && back.length === snapshots.length),
      "A snapshot did not come back.",
    );
    if (!outcome.value.ok || back.length === 0) return false;
    const roots = back.map(({ digest }) => snapshots.find((each) => each.digest === digest).roots);
    if (!roots.every((each) => isSmall(readRoots(each)))) return true;
    const expected = roots.map((each) => viewOf(objects, each, { checkLinks: false }));
    assert.deepEqual(await host.viewsOf(back), expected);
    await store.gc();
    assert.deepEqual(await host.viewsOf(back), expected);
    return true;
  } finally {
    await host.close();
  }
}
