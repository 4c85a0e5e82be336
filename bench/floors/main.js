/**
 * The floors: the least that Node must do for each job, with none of varve. This runs one, and prints its seconds.
 *
 *   node bench/floors/main.js save TREE STORE | restore STORE TREE | walk TREE | mount LOWER POINT
 *
 * As for varve, starting the process and loading SQLite are outside the clock, and starting the workers is inside.
 */
import { mkdirSync } from "node:fs";
import Database from "better-sqlite3";
import { restore } from "./restore.js";
import { save } from "./save.js";
import { walk } from "./walk.js";

function countEntries(tree) {
  let count = 0;
  for (const _ of walk(tree)) count++;
  return count;
}

/** Each sets up, and returns what is to be timed. */
const FLOORS = {
  save(tree, store) {
    mkdirSync(store, { recursive: true });
    const index = new Database(`${store}/index.db`);
    return () => save(tree, store, index);
  },
  restore(store, tree) {
    const index = new Database(`${store}/index.db`, { readonly: true });
    return () => restore(store, index, tree);
  },
  walk(tree) {
    // varve's small steps are timed in a process that has compiled its code, too.
    countEntries(tree);
    return () => countEntries(tree);
  },
  async mount(lower, point) {
    const { mountOverlay } = await import("../libc.js");
    const [upper, work] = [`${point}.upper`, `${point}.work`];
    for (const path of [point, upper, work]) mkdirSync(path);
    return () => mountOverlay(point, { lower, upper, work });
  },
};

const [name, ...paths] = process.argv.slice(2);
const step = await FLOORS[name](...paths);
const started = performance.now();
await step();
console.log((performance.now() - started) / 1000);
process.exit();
