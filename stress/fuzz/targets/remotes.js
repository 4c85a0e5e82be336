/** A remote's records, states, tags and indexes, and whole remotes. The bucket is in memory. */
import assert from "node:assert/strict";
import { EMPTY, Forge } from "../../../test/format/second-implementation.js";
import { readView } from "../../../test/support/disk.js";
import { LIMITS } from "../host.js";
import { fieldsOf, snapshotsOf } from "../images.js";
import { documentOf, idOf, placed, remoteOf, runOf } from "../remotes.js";
import { accepted, attempt } from "../verdict.js";
import { checkSnapshot, isCount, isId, viewOf } from "./images.js";
import { objectsOf } from "./packs.js";

/** For a key that is missing, and for a prefix that has lost its state and so is foreign. */
const ABSENT = ["SNAPSHOT_NOT_FOUND", "INVALID_ARGUMENT"];
const STORED_KEYS = { tables: "runs", liveSet: "roster", gcLocked: "sealed" };
const isRun = ({ name, entries }) => isId(name) && isCount(entries);
const jsonIn = (bytes) => JSON.parse(bytes.subarray(16, 16 + bytes.readUInt32LE(12)));

function record(dice, run) {
  return {
    ...{ format: "RECORD", magic: "varverec", entries: dice.some(2, () => dice.bytes(58)) },
    value: {
      snapshot: new Forge().snapshot(EMPTY, fieldsOf(dice, [])),
      epoch: 3,
      runs: dice.some(2, run),
      token: idOf(dice),
    },
    check({ snapshot, epoch, runs, token }, inline) {
      checkSnapshot(snapshot);
      assert(isId(token));
      assert(isCount(epoch) && runs.every(isRun) && snapshot.ancestors.every(isId) && inline.length % 58 === 0);
    },
  };
}

function state(dice, run) {
  return {
    ...{ format: "STATE", magic: "varverem" },
    value: {
      epoch: 3,
      index: dice.some(2, run),
      roster: dice.pick([null, run()]),
      sealed: false,
      token: idOf(dice),
    },
    check: ({ epoch, index, roster, sealed, token }) =>
      assert(
        isCount(epoch) &&
          index.every(isRun) &&
          (roster === null || isRun(roster)) &&
          sealed === !!sealed &&
          isId(token),
      ),
  };
}

function tag(dice) {
  return {
    ...{ format: "TAG", magic: "varvetag" },
    value: { snapshot: dice.pick([null, idOf(dice)]), tokens: dice.some(3, () => idOf(dice)) },
    check: ({ snapshot, tokens }) => assert((snapshot === null || isId(snapshot)) && tokens.every(isId)),
  };
}

export async function remoteDocuments({ varve, codec, dice }) {
  const run = () => ({ name: idOf(dice), entries: dice.below(1000) });
  const { format, magic, value, entries, check } = dice.pick([record, record, state, tag])(dice, run);
  const bytes = documentOf(dice, magic, value, entries);
  const outcome = await attempt(() => varve[format].decode(bytes, codec));
  if (!accepted(dice, outcome)) return false;
  const { inline, ...fields } = outcome.value;
  const stored = Object.fromEntries(Object.entries(fields).map(([key, field]) => [STORED_KEYS[key] ?? key, field]));
  assert.deepEqual(stored, jsonIn(bytes));
  check(stored, inline);
  return true;
}

/** A run, or the index at the end of a pack. A forged one may point anywhere, but never ask for more than a frame. */
export async function remoteIndexes({ varve, codec, dice }) {
  const name = idOf(dice);
  const { pack, places, entries } = placed(
    dice,
    name,
    objectsOf(dice, dice.chance(0.003) ? 2400 : 1 + dice.below(6)),
  );
  const objects = new Map([
    [`packs/${name}`, pack],
    [`runs/${name}`, runOf(dice, entries)],
  ]);
  const bucket = new varve.S3Bucket({}, { client: { objects } });
  const link = new varve.Client({
    url: "s3://fuzz",
    bucket,
    codec,
    timeSlice: new varve.TimeSlice(),
    requests: new varve.Semaphore(4),
    idleTimeoutMs: 60_000,
    attempts: 1,
  });
  const hashes = places.map(({ hash }) => hash.toString("latin1"));
  const runs = [{ name, entries: dice.or(entries.length, [0, entries.length + 1, 2 ** 24]) }];
  const outcome = await attempt(() =>
    dice.chance(0.3)
      ? varve.readPackIndex(link, { name, size: pack.length })
      : new varve.Index(link, [], runs).locate(hashes),
  );
  if (!accepted(dice, outcome)) return false;
  for (const { offset, length } of outcome.value.values())
    assert(isCount(offset) && length > 16 && length <= 16 + 2 ** 24);
  if (dice.faults === 0)
    assert.deepEqual(outcome.value, new Map(places.map(({ hash, ...place }, i) => [hashes[i], place])));
  return true;
}

async function viewThrough(remote, id) {
  const view = await remote.view(id);
  try {
    return { files: await readView(view), state: await readView(view.state) };
  } finally {
    await view.close();
  }
}

/** Verify, pull and gc. What could be pulled must read the same in place, and still do so after a gc. */
export async function pulledRemotes({ varve, host, dice }) {
  const { snapshots, objects } = snapshotsOf(dice);
  const keys = remoteOf(dice, snapshots[0], [...objects.values()]);
  const stored = keys.get(`snapshots/${snapshots[0].id}`);
  const remote = await varve.openRemote("s3://fuzz/remote", {
    client: { send() {}, objects: keys },
    lockTimeout: 0,
  });
  try {
    await attempt(() => remote.list(), ...ABSENT);
    const verified = await attempt(() => remote.verify({ full: true }), ...ABSENT);
    assert(verified.value?.ok || dice.faults > 0, "A valid remote has problems.");
    const outcome = await host.receive(() => remote.pull(host.store, "latest", LIMITS), ...ABSENT);
    const id = outcome.value?.snapshot.id;
    const expected = id && viewOf(objects, jsonIn(stored).snapshot.roots);
    if (id) {
      assert(expected, "An invalid tree was pulled.");
      await host.examine(
        dice,
        { snapshots: [outcome.value.snapshot], added: [id] },
        { expected: [expected], isCanonical: dice.faults === 0 },
      );
    }
    const collected = await attempt(() => remote.gc({ grace: 0 }), ...ABSENT);
    accepted(dice, collected);
    if (id && verified.value?.ok) assert.deepEqual(await viewThrough(remote, id), expected);
    return accepted(dice, outcome);
  } finally {
    await remote.close();
  }
}
