/** Makes what lies on a remote, with faults under valid checksums. */
import { fixed, join, packOf, sha256 } from "../../test/format/second-implementation.js";
import { framesOf } from "./images.js";

const summed = (bytes) => join(bytes, sha256(bytes));
export const idOf = (dice) => dice.bytes(16).toString("hex");

export function documentOf(dice, magic, value, entries = []) {
  const json = dice.json(value, 3);
  const content = join(
    magic,
    fixed(dice.isFault(0.3) ? dice.pick([0, 2]) : 1, 2),
    fixed(0, 2),
    fixed(json.length, 4),
    json,
    entries,
  );
  return dice.orDamaged(summed(dice.orDamaged(content)), 0.3);
}

/** A pack of some objects, and a sorted index entry for each. */
export function placed(dice, name, objects) {
  const frames = framesOf(dice, objects);
  const near = (number) =>
    dice.isFault(8 / (8 + objects.length)) ? dice.pick([0, number + 1, 2 ** 16 - 1, 2 ** 32 - 1]) : number;
  const places = [];
  let offset = 32;
  for (const { objects: held, bytes } of frames) {
    for (const [slot, object] of held.entries())
      places.push({ hash: sha256(object), pack: name, offset, length: bytes.length, slot });
    offset += bytes.length;
  }
  const entryOf = ({ hash, offset, length, slot }) => {
    const numbers = [offset, length, slot];
    const odd = dice.below(3);
    return join(
      hash,
      Buffer.from(name, "hex"),
      numbers.map((number, i) => fixed(i === odd ? near(number) : number, i < 2 ? 4 : 2)),
    );
  };
  const pack = dice.orDamaged(packOf(frames, { edit: (index) => dice.orDamaged(index) }));
  return { pack, places, entries: places.map(entryOf).sort(Buffer.compare) };
}

/** `entries` are sorted. */
export function runOf(dice, entries) {
  const blocks = Array.from({ length: Math.max(1, Math.ceil(entries.length / 256)) }, () => []);
  for (const entry of entries) blocks[Math.floor((entry.readUInt32BE() / 2 ** 32) * blocks.length)].push(entry);
  let end = 0;
  const ends = blocks.map(({ length }) => {
    end += length;
    return fixed(end, 4);
  });
  const parts = [join("varverun", ends), ...blocks.map((block) => join(block))];
  return dice.orDamaged(join(parts.map((part) => summed(dice.orDamaged(part)))), 0.5);
}

/** The keys of a remote with one snapshot, tagged "latest". Its index is in its record, in a run, or that of a gc. */
export function remoteOf(dice, snapshot, objects) {
  const keys = new Map();
  const epoch = dice.below(3);
  const nameOf = (kind) =>
    `${kind}00000000${String(dice.or(epoch, [0, 9])).padStart(7, "0")}${idOf(dice).slice(16)}`;
  const put = (key, bytes) => dice.isFault(0.3) || keys.set(key, bytes);
  const run = (entries) => {
    const name = nameOf("c");
    put(`runs/${name}`, runOf(dice, entries));
    return { name, entries: dice.or(entries.length, [0, entries.length + 1, 2 ** 24]) };
  };
  const name = nameOf(dice.pick("ab"));
  const { pack, entries } = placed(dice, name, objects);
  const where = dice.pick(epoch > 0 ? ["inline", "runs", "index"] : ["inline", "runs"]);
  const record = {
    snapshot,
    epoch: where === "index" ? epoch - 1 : epoch,
    runs: where === "runs" ? [run(entries)] : [],
    token: idOf(dice),
  };
  const kept = [`snapshots/${snapshot.id} ${snapshot.digest}`, `packs/${name}`].map(sha256).sort(Buffer.compare);
  const state = { epoch, index: [], roster: null, sealed: dice.or(false, [true]), token: idOf(dice) };
  if (where === "index") Object.assign(state, { index: [run(entries)], roster: run(kept) });
  put(`packs/${name}`, pack);
  put(`snapshots/${snapshot.id}`, documentOf(dice, "varverec", record, where === "inline" ? entries : []));
  put("tags/latest", documentOf(dice, "varvetag", { snapshot: snapshot.id, tokens: [idOf(dice)] }));
  put("varve-remote", documentOf(dice, "varverem", state));
  return keys;
}
