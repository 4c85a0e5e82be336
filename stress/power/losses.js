/**
 * The ways in which a power loss can cut a history short. A change is safe once a sync that began after it has
 * returned: of its file for bytes, and of its directory for a name. Any other may be lost or torn, in any order.
 */
import { noise } from "../../test/support/bytes.js";
import { Image } from "./image.js";

const SECTOR = 512;

const isChange = ({ kind }) => kind !== "sync" && kind !== "mark";

/** For each event, the index of the sync that makes it safe. */
function safeFrom(events, takenOut) {
  const safe = events.map(() => Number.POSITIVE_INFINITY);
  const waiting = new Map();
  for (const [index, event] of events.entries()) {
    if (isChange(event)) waiting.set(index, event.nodes);
    if (event.kind !== "sync" || takenOut.includes(event)) continue;
    for (const [change, nodes] of waiting) {
      if (change >= event.began) break;
      const isOnDisk = events[change].path.startsWith(`${event.disk}/`);
      const left = isOnDisk ? [] : nodes.filter((node) => node !== event.nodes?.[0]);
      if (left.length > 0) waiting.set(change, left);
      else {
        waiting.delete(change);
        safe[change] = index;
      }
    }
  }
  return safe;
}

/** Some sectors arrive. Where the file has grown past the others, it holds zeros there, or what the disk held before. */
function tear(image, write, random) {
  const { offset, bytes, nodes } = write;
  const size = image.sizeOf(nodes[0]);
  const stale = random.chance(0.5) ? noise(SECTOR, offset) : undefined;
  const cut = random.chance(0.5) ? random.below(bytes.length) : undefined;
  for (let at = 0, end; at < bytes.length; at = end) {
    end = Math.min(bytes.length, at + SECTOR - ((offset + at) % SECTOR));
    const arrives = cut === undefined ? random.chance(0.7) : end <= cut;
    const part = arrives ? bytes.subarray(at, end) : offset + at >= size && stale?.subarray(0, end - at);
    if (part) image.apply({ ...write, offset: offset + at, bytes: part });
  }
}

/** What is lost together when one thing is: a file or directory of the store, or all that nobody ever syncs. */
function subjectOf({ kind, path }) {
  const subject = kind === "name" ? path.replace(/\/[^/]*$/, "/") : path;
  return /^(.*\/(leases|reserve|files|state)|work\/(main|twin))\//.exec(subject)?.[0] ?? subject;
}

export class History {
  #safe;

  /** The syncs in `takenOut` do nothing. */
  constructor(events, takenOut = []) {
    this.events = events;
    this.#safe = safeFrom(events, takenOut);
  }

  /**
   * The moments from `start` on at which the power can fail: after every change, just before a sync returns, and when
   * a step is done. At the last two kinds, which are `decisive`, the most is at stake.
   */
  *moments(start = 0) {
    let mark;
    let stepStart;
    for (const [at, event] of this.events.entries()) {
      if (event.kind === "mark") mark = event;
      if (event.phase === "prepare") stepStart = at;
      if (at < start || (event.kind === "mark" && event.phase !== "done")) continue;
      const { index, phase, again } = mark;
      const when = event.kind === "mark" ? "once it was done" : `at ${event.call} of ${event.path}`;
      yield {
        index,
        phase,
        again,
        stepStart,
        when,
        path: event.path,
        end: isChange(event) ? at + 1 : at,
        decisive: !isChange(event),
      };
    }
  }

  /** Whether any change is safe sooner than in `other`. */
  isSaferThan(other) {
    return this.#safe.some((from, at) => from < other.#safe[at]);
  }

  #unsafeAt({ end }) {
    return this.events.slice(0, end).filter((event, at) => isChange(event) && this.#safe[at] >= end);
  }

  /** `fate` says of each unsafe change whether it is "kept", "lost" or "torn". */
  #loss(moment, how, fate, random) {
    const build = () => {
      const image = new Image();
      for (const [at, event] of this.events.slice(0, moment.end).entries()) {
        const outcome = !isChange(event) || this.#safe[at] < moment.end ? "kept" : fate(event);
        if (outcome === "torn" && event.kind === "write") tear(image, event, random);
        else if (outcome !== "lost") image.apply(event);
      }
      return image;
    };
    return { ...moment, how, build };
  }

  /** Everything unsafe is lost, then nothing, then each file or directory alone: wholly, and out of order. */
  *plainLosses(moment) {
    yield this.#loss(moment, "all that was not synced is lost", () => "lost");
    yield this.#loss(moment, "nothing is lost", () => "kept");
    const subjects = new Map();
    for (const event of this.#unsafeAt(moment))
      subjects.set(subjectOf(event), [...(subjects.get(subjectOf(event)) ?? []), event]);
    for (const [subject, changes] of subjects) {
      // What was left unsynced by earlier steps was lost alone then, and is still lost at random.
      if (/\/(leases|reserve)\/$|-shm$/.test(subject) || this.events.indexOf(changes.at(-1)) < moment.stepStart)
        continue;
      const without = (lost) => (event) => (lost.has(event) ? "lost" : "kept");
      yield this.#loss(moment, `${subject} is lost`, without(new Set(changes)));
      if (changes.length === 1) continue;
      yield this.#loss(moment, `${subject} loses only its first change`, without(new Set(changes.slice(0, 1))));
      yield this.#loss(moment, `${subject} keeps only its last change`, without(new Set(changes.slice(0, -1))));
    }
  }

  /** Each file or directory has its own luck: it keeps all, none, most or half of its changes, some of them torn. */
  randomLoss(moment, random) {
    const risks = new Map();
    const last = this.events[moment.end - 1];
    const fate = (event) => {
      const subject = subjectOf(event);
      if (!risks.has(subject)) risks.set(subject, random.pick([0, 0, 1, 0.1, 0.5]));
      if (event === last) return "torn";
      return random.chance(risks.get(subject)) ? random.pick(["lost", "lost", "torn"]) : "kept";
    };
    return this.#loss(moment, "changes are lost and torn at random", fate, random);
  }
}
