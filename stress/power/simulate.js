/** Cuts the power at every moment of a recorded story, and shows that doing so finds a missing sync. */
import { Random } from "../random.js";
import { History } from "./losses.js";
import { checkAfterLoss, rehearse } from "./oracle.js";
import { record } from "./record.js";

/** Repair has SQLite build catalogs here, and copies one out. It never reads what an earlier run has left. */
const SCRATCH = /\/store\/rebuild(\/|$)/;
const SCRATCH_SHARE = 0.05;

function decisiveMoments(history, start) {
  return [...history.moments(start)].filter(({ decisive, path }) => decisive && !SCRATCH.test(path));
}

export class Simulation {
  /** The events before `start` are only background, which `preface` tells of. */
  constructor({ plot, scratch, scenes, events, start = 0, preface = "" }) {
    Object.assign(this, { plot, scratch, scenes, events, start, preface });
  }

  static async of(plot, scratch) {
    return new Simulation({ plot, scratch, scenes: await rehearse(plot), events: record(plot, scratch) });
  }

  /** Resolves to what is wrong after a loss, if anything. */
  #harmOf(loss) {
    loss.build().writeTo(this.plot.root);
    return checkAfterLoss(this.plot, this.scenes, loss).catch((error) => error);
  }

  async #check(loss) {
    const cause = await this.#harmOf(loss);
    if (!cause) return;
    const where = `"${this.scenes[loss.index].name}", ${loss.when} (event ${loss.end})`;
    throw new Error(`Story ${this.plot.seed}: ${this.preface}the power fails in ${where}, and ${loss.how}.`, {
      cause,
    });
  }

  /** Checks each loss with the chance `share`, up to `limit` of them. Resolves to their number. */
  async cutEverywhere(share, limit = Number.POSITIVE_INFINITY) {
    const { seed } = this.plot;
    const [history, picker] = [new History(this.events), new Random(seed, "share", this.start)];
    let count = 0;
    for (const moment of history.moments(this.start)) {
      if (SCRATCH.test(moment.path) && !picker.chance(SCRATCH_SHARE)) continue;
      const plain = moment.decisive ? history.plainLosses(moment) : [];
      for (const loss of [...plain, history.randomLoss(moment, new Random(seed, moment.end))]) {
        if (count >= limit || !picker.chance(share)) continue;
        count++;
        await this.#check(loss);
      }
    }
    return count;
  }

  /** Checks `count` of the losses at decisive moments, and the loss of all at the end of the step. Resolves to their number. */
  async cutHereAndThere(count) {
    const [history, random] = [new History(this.events), new Random(this.plot.seed, this.start)];
    const moments = decisiveMoments(history, this.start);
    const all = moments.flatMap((moment) => [...history.plainLosses(moment), history.randomLoss(moment, random)]);
    const losses = [
      [...history.plainLosses(moments.at(-1))][0],
      ...Array.from({ length: count }, () => random.pick(all)),
    ];
    for (const loss of new Set(losses)) await this.#check(loss);
    return new Set(losses).size;
  }

  /** Each sync, with its place among the events, its step, and its like: that step's syncs of the same path. */
  #syncs() {
    const syncs = [];
    let mark;
    for (const [at, event] of this.events.entries()) {
      if (event.kind === "mark") mark = event;
      if (at < this.start || event.kind !== "sync" || mark.phase !== "run" || SCRATCH.test(event.path)) continue;
      const scene = this.scenes[mark.index];
      const like = syncs.find((other) => other.scene === scene && other.event.path === event.path)?.like ?? [];
      like.push(event);
      const ordinal = like.filter(({ by }) => by === event.by).length;
      const name = `${scene.name}: ${event.by}'s ${event.call} ${ordinal} of ${event.path}`;
      syncs.push({ event, at, scene, like, ordinal, name });
    }
    return syncs;
  }

  /**
   * A process that is killed just before a sync leaves changes that the next one sees, and that are not safe. For each
   * such kill, `rerun` does the step again in a new process, and returns the simulation of that.
   */
  kills() {
    return this.#syncs()
      .filter(({ scene }) => scene.repeatable)
      .map(({ at, scene, name }) => ({
        name,
        rerun: () => {
          const events = record(this.plot, this.scratch, { earlier: this.events.slice(0, at), step: scene.index });
          return new Simulation({ ...this, events, start: at, preface: `after a kill at (${name}) and a rerun, ` });
        },
      }));
  }

  async #doesHarm(history, { at, scene }) {
    const moments = decisiveMoments(history, at).filter(({ index }) => index === scene.index);
    for (const moment of moments.reverse())
      for (const loss of history.plainLosses(moment)) if (await this.#harmOf(loss)) return true;
    return false;
  }

  /**
   * Takes out each of varve's syncs in turn, and for each step and file, all of SQLite's, as a weaker setting would.
   * Where SQLite happens to sync the same path as varve, that goes too. A sync with nothing to write is passed over.
   * Resolves to `{ name, verdict }` for each: "caught" if some loss then does harm, "doubled" if it does only once the
   * step's later syncs of that path are out as well, and else "spare".
   */
  async takeOutSyncs(wanted = () => true) {
    const [whole, verdicts] = [new History(this.events), []];
    for (const sync of this.#syncs()) {
      const { event, like, ordinal, name } = sync;
      if (!wanted(name) || (event.by === "SQLite" && ordinal > 1)) continue;
      const without = (own) => new History(this.events, [...own, ...like.filter(({ by }) => by === "SQLite")]);
      if (!whole.isSaferThan(without([event]))) continue;
      const isCaught = (own) => this.#doesHarm(without(own), sync);
      const later = like.slice(like.indexOf(event));
      const isDoubled = async () => later.length > 1 && isCaught(later);
      verdicts.push({
        name,
        verdict: (await isCaught([event])) ? "caught" : (await isDoubled()) ? "doubled" : "spare",
      });
    }
    return verdicts;
  }
}
