/** Frames, and packs as they are read at random. */
import assert from "node:assert/strict";
import { frameOf, sha256 } from "../../../test/format/second-implementation.js";
import { framesOf, wildPack } from "../images.js";
import { readFrame } from "../reference.js";
import { accepted, agree, attempt } from "../verdict.js";

/** All different, and some of them compressible. */
export function objectsOf(dice, count) {
  return Array.from({ length: count }, (_, i) => Buffer.from(`${i} `.repeat(1 + dice.below(30))));
}

export function rangesOf(bytes) {
  return { size: bytes.length, read: async (offset, length) => bytes.subarray(offset, offset + length) };
}

export function frames({ varve, codec, dice }) {
  const [{ bytes }] = framesOf(dice, objectsOf(dice, 1 + dice.below(6)));
  return agree(
    dice,
    () => readFrame(bytes),
    () => {
      const frame = new varve.Frame(bytes, codec);
      return Array.from({ length: frame.header.count }, (_, slot) => Buffer.from(frame.unchecked(slot)));
    },
  );
}

/** The inspector unpacks with another zstd decoder, which checks less. The hashes have to make up for that. */
export async function browserFrames({ varve, dice }) {
  const objects = objectsOf(dice, 1 + dice.below(20));
  const { bytes } = frameOf(objects, { compress: true });
  const body = dice.orDamaged(bytes.subarray(16));
  const header = Buffer.from(bytes.subarray(0, 16));
  header.writeUInt32LE(body.length, 4);
  const outcome = await attempt(() => {
    const frame = new varve.Frame(Buffer.concat([header, body]), varve.BROWSER_CODEC);
    return objects.map((object, slot) => Buffer.from(frame.object(slot, sha256(object).toString("latin1"))));
  });
  if (outcome.value) assert.deepEqual(outcome.value, objects);
  return accepted(dice, outcome);
}

/** A damaged index may hide an object, but it must never yield another. */
export async function packs({ varve, codec, dice }) {
  // The larger ones have several blocks of index to search.
  const objects = objectsOf(dice, dice.chance(0.005) ? 1500 : 1 + dice.below(8));
  const pack = wildPack(dice, objects);
  const outcome = await attempt(async () => {
    const source = new varve.FramedSource(await varve.PackReader.open(rangesOf(pack)), codec);
    for (let i = 0; i < Math.min(objects.length, 8); i++) {
      const object = objects.length > 8 ? dice.pick(objects) : objects[i];
      assert.deepEqual(Buffer.from(await source.get(sha256(object).toString("latin1"))), object);
    }
    assert.equal(await source.find(dice.bytes(32).toString("latin1")), undefined);
  });
  return accepted(dice, outcome);
}
