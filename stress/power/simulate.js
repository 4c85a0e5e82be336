/** Cuts the power at every moment of a recorded story, and shows that doing so finds a missing sync. */
import { Random } from "../random.js";
import { History } from "./losses.js";
import { checkAfterLoss, rehearse } from "./oracle.js";
import { record } from "./record.js";

/** Where repair has SQLite build a catalog, which it then copies out. */
const SCRATCH = /\/store\/rebuild(\/|$)/;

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

  /** Checks each loss with the chance `share`, up to `limit` of them. Resolves to their number. */
  async cutEverywhere(share, limit = Number.POSITIVE_INFINITY) {
    const { seed } = this.plot;
    const [history, picker] = [new History(this.events), new Random(seed, "share", this.start)];
    let count = 0;
    for (const moment of history.moments(this.start)) {
      const plain = moment.decisive ? history.plainLosses(moment) : [];
      for (const loss of [...plain, history.randomLoss(moment, new Random(seed, moment.end))]) {
        if (count >= limit || !picker.chance(share)) continue;
        count++;
        const cause = await this.#harmOf(loss);
        if (!cause) continue;
        const where = `"${this.scenes[loss.index].name}", ${loss.when} (event ${loss.end})`;
        throw new Error(`Story ${seed}: ${this.preface}the power fails in ${where}, and ${loss.how}.`, { cause });
      }
    }
    return count;
  }

  /** Each sync, with its place among the events, its step, and its like: that step's syncs of the same path. */
  #syncs() {
    const syncs = [];
    let mark;
    for (const [at, event] of this.events.entries()) {
      if (event.kind === "mark") mark = event;
      if (at < this.start || event.kind !== "sync" || mark.phase !== "run") continue;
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
    const moments = [...history.moments(at)].filter(({ index, decisive }) => decisive && index === scene.index);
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
      if (!wanted(name) || SCRATCH.test(event.path) || (event.by === "SQLite" && ordinal > 1)) continue;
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
