/** SIGKILL at random moments of every operation. The next open must find it done or not done, and wait for nothing. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expectNoLeftovers } from "../audit.js";
import { usableDrivers } from "../drivers.js";
import { Random } from "../random.js";
import { Tally } from "../tally.js";
import { Killer } from "./killer.js";
import { OPERATIONS } from "./operations.js";
import { playRound } from "./round.js";
import { World } from "./world.js";

/** Whole worlds are run, at least one on each driver, and each has a kill in every operation. */
const KILLS = { quick: 1, full: 1000 };

/** A repair comes first, while nothing has been removed. The others then work on a repaired store. */
function inRandomOrder(names, random) {
  const keys = new Map(names.map((name) => [name, name === "repair" ? -1 : random.fraction()]));
  return names.toSorted((a, b) => keys.get(a) - keys.get(b));
}

async function runWorld(campaign, world, names) {
  try {
    await world.open();
    await world.populate();
    for (const name of inRandomOrder(names, world.random)) {
      for (let isHit = false; !isHit; ) {
        await world.tidy();
        isHit = await playRound(campaign, world, OPERATIONS[name]);
      }
    }
    await world.observe({ afresh: true });
    await expectNoLeftovers(world.store, world.root);
  } catch (cause) {
    const where = `In ${world.root}, on the ${world.driver} driver, after:`;
    throw new Error([`${cause.message}\n${where}`, ...world.history.slice(-8)].join("\n  "), { cause });
  } finally {
    await world.close();
  }
  rmSync(world.root, { recursive: true });
}

/** The tests of this harness choose `operations` and `drivers`, and `tamper` with a world after each kill. */
export async function run({ seed, scale, count = KILLS[scale], scratch, log, tamper, ...chosen }) {
  const { operations = Object.keys(OPERATIONS), drivers = await usableDrivers(scratch, log) } = chosen;
  const [killer, tally] = [new Killer(), new Tally()];
  try {
    for (let number = 0; number < drivers.length || tally.of("kills") < count; number++) {
      const driver = drivers[number % drivers.length];
      const world = new World(join(scratch, `world-${number}`), driver, new Random(seed, number));
      await runWorld({ killer, tally, tamper }, world, operations);
      if (number % 10 === 9) log(`${tally.of("kills")} kills`);
    }
  } finally {
    await killer.close();
  }
  return tally.toFigures();
}
