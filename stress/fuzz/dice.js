import { Random } from "../random.js";

const EDGE_BYTES = [0, 1, 0x0a, 0x20, 0x2e, 0x2f, 0x30, 0x39, 0x7f, 0x80, 0xff];
const EDGE_RUNS = [
  "ffff",
  "00000000",
  "ffffffff",
  "ffffff7f",
  "00000001",
  "8000",
  "ffffffffffffff0f",
  "ff".repeat(9),
];
const ODD_JSON = [
  ...[null, true, 0, -1, 0.5, 2 ** 53, 8.64e15, 1e308, "", " ", "@", "..", "\0", "\ud800", "\udc80", "__proto__"],
  ...[
    [],
    [[]],
    [null],
    [""],
    {},
    { length: 1 },
    JSON.parse('{"__proto__":"x"}'),
    "0".repeat(32),
    "x".repeat(70_000),
  ],
  JSON.parse(`${"[".repeat(100)}${"]".repeat(100)}`),
];

/**
 * The choices behind one input. A generator builds a valid input, and at each step asks whether to go wrong there. So
 * a fault lies under all the checksums that are computed after it, and an input without any must be accepted.
 */
export class Dice extends Random {
  /** How many faults the input has so far. */
  faults = 0;
  /** The chance of a fault at each step. */
  rate = 0;

  isFault(weight = 1) {
    const isFault = this.rate > 0 && this.chance(weight * this.rate);
    if (isFault) this.faults++;
    return isFault;
  }

  /** The good value or, as a fault, one of the others. */
  or(good, others) {
    return this.isFault() ? this.pick(others) : good;
  }

  /** Up to `max` things. */
  some(max, make) {
    return Array.from({ length: this.below(max + 1) }, (_, index) => make(index));
  }

  bytes(length) {
    const bytes = Buffer.alloc(length);
    for (let at = 0, state = this.below(2 ** 32) | 1; at < length; at++) {
      state = Math.imul(state, 1664525) + 1013904223;
      bytes[at] = state >>> 24;
    }
    return bytes;
  }

  /** The bytes or, as a fault, a changed copy. */
  orDamaged(bytes, weight = 1) {
    if (!this.isFault(weight)) return bytes;
    let damaged = bytes;
    do damaged = this.#damage(damaged);
    while (this.chance(0.3));
    return damaged;
  }

  #damage(bytes) {
    // Headers and trailers lie at the ends.
    const near = this.below(Math.min(bytes.length, 56));
    const at = Math.max(
      0,
      this.pick([near, bytes.length - 1 - near, this.below(bytes.length), this.below(bytes.length)]),
    );
    const run = Buffer.from(this.pick(EDGE_RUNS), "hex");
    const from = this.below(bytes.length);
    const piece = bytes.subarray(from, from + 1 + this.below(64));
    const [removed, added] = this.pick([
      [1, [bytes[at] ^ (1 << this.below(8))]],
      [1, [bytes[at] + this.pick([1, -1])]],
      [1, [this.pick(EDGE_BYTES)]],
      [run.length, run],
      [1, run],
      [piece.length, piece],
      [0, piece],
      [1 + this.below(8), []],
      [bytes.length, []],
    ]);
    return Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + removed)]);
  }

  /** A value as JSON or, as a fault, with a field changed, dropped or added, or with its text damaged. */
  json(value, weight = 1) {
    const root = { value };
    if (this.isFault(weight)) {
      root.value = structuredClone(value);
      const places = placesIn(root);
      const [holder, key] = this.pick(places);
      const [otherHolder, otherKey] = this.pick(places);
      const replacement = this.pick([undefined, otherHolder[otherKey], this.pick(ODD_JSON), this.pick(ODD_JSON)]);
      holder[this.chance(0.1) ? otherKey : key] = structuredClone(replacement);
    }
    return this.orDamaged(Buffer.from(JSON.stringify(root.value) ?? ""), weight / 4);
  }
}

function placesIn(holder) {
  if (typeof holder !== "object" || holder === null) return [];
  return Object.keys(holder).flatMap((key) => [[holder, key], ...placesIn(holder[key])]);
}
