/** Eight processes at work in one store, checked against what each was told, while some are killed or stopped. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "varve";
import { expectNoLeftovers, expectSound, liveContent } from "../audit.js";
import { usableDrivers } from "../drivers.js";
import { edit } from "../edits.js";
import { Random } from "../random.js";
import { Tally } from "../tally.js";
import { Actor } from "./actor.js";
import { Ledger } from "./ledger.js";

const PROCESSES = 8;
/** However slow the machine, it goes on until each process has taken so many, and one was killed and one stopped. */
const MIN_SNAPSHOTS = 8;
const SECONDS = { quick: 0, full: 600 };
/** Longer than anyone waits for a lock. */
const LONG_HALT_MS = 35_000;

/** What the actors share. */
class Scene {
  ledger = new Ledger();
  actors = [];
  /** Snapshots that templates keep from removal. */
  sharedTargets = [];
  tally = new Tally();
  #haltedUntil = 0;

  constructor(root, drivers) {
    Object.assign(this, { root, drivers, storePath: join(root, "store") });
  }

  wasHaltedSince(time) {
    return this.#haltedUntil > time;
  }

  async populate(store, seed) {
    const random = new Random(seed, "start");
    const create = (name, more) => store.workspaces.create({ name, undoLimit: 2, ...more });
    this.shared = await create("shared");
    for (const name of ["first", "second", "third"]) {
      edit(this.shared, random, 20);
      const [content, snapshot] = [liveContent(this.shared), await this.shared.snapshot()];
      this.ledger.taken(snapshot, content);
      this.sharedTargets.push({ id: snapshot.id, content });
      await store.templates.set(name, snapshot.id);
    }
    for (let number = 0; number < PROCESSES; number++) {
      const [name, driver] = [`process-${number}`, this.drivers[number % this.drivers.length]];
      const ws = await create(name, { from: "first", driver, path: join(this.root, name) });
      this.actors.push(new Actor(this, name, ws, new Random(seed, number)));
    }
  }

  /** Kills and stops, by turns, a process that is in a call. */
  async disturb(random, signal, scale) {
    for (let turn = 0; ; ) {
      // By calls and not by time, or on a slow machine the processes would do little but start.
      const due = this.tally.of("calls") + random.below(150);
      do await sleep(random.below(50), undefined, { signal });
      while (this.tally.of("calls") < due);
      const { caller } = random.pick(this.actors.filter(({ isCalling }) => isCalling)) ?? {};
      if (!caller) continue;
      if (turn++ % 2 === 0) {
        await caller.kill();
        continue;
      }
      const isLong = scale === "full" && turn % 80 === 20;
      this.#haltedUntil = Number.POSITIVE_INFINITY;
      caller.signal("SIGSTOP");
      await sleep(isLong ? LONG_HALT_MS : random.below(1500), undefined, { signal }).finally(() => {
        caller.signal("SIGCONT");
        this.#haltedUntil = performance.now();
      });
      this.tally.add("stops");
      if (isLong) this.tally.add("stops that outlasted lockTimeout");
    }
  }
}

async function withStore(path, work) {
  const store = await openStore(path, { lockTimeout: 0 });
  return work(store).finally(() => store.close());
}

async function play(scene, { seed, scale, log }) {
  const { actors, tally } = scene;
  const started = performance.now();
  const seconds = () => Math.round((performance.now() - started) / 1000);
  const ending = new AbortController();
  const isEnough = () =>
    seconds() >= SECONDS[scale] &&
    tally.of("kills in flight") > 0 &&
    tally.of("stops") > 0 &&
    actors.every(({ snapshots }) => snapshots >= MIN_SNAPSHOTS);
  const keepActing = async (actor) => {
    while (!ending.signal.aborted && !isEnough()) await actor.act();
  };

  const report = setInterval(() => log(`${seconds()} s, ${tally.of("calls of snapshot")} snapshots`), 60_000);
  const disturbing = scene.disturb(new Random(seed, "disturb"), ending.signal, scale).catch((error) => {
    if (!ending.signal.aborted) throw error;
  });
  const acting = await Promise.allSettled(actors.map((actor) => keepActing(actor).finally(() => ending.abort())));
  clearInterval(report);
  await disturbing;
  await Promise.all(actors.map(({ caller }) => caller.kill()));
  const failed = acting.find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
  return seconds();
}

export async function run(options) {
  const { seed, scratch, log } = options;
  const scene = new Scene(scratch, await usableDrivers(scratch, log));
  await withStore(scene.storePath, (store) => scene.populate(store, seed));
  const seconds = await play(scene, options);
  await withStore(scene.storePath, async (store) => {
    await scene.ledger.audit(store);
    await expectSound(store);
    for (const { name } of await store.templates.list()) await store.templates.remove(name);
    await expectNoLeftovers(store, scratch);
  });
  return { processes: PROCESSES, seconds, ...scene.tally.toFigures() };
}
