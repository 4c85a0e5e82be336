/**
 * Runs one floor, and prints its seconds. ADDON is floors.cc, as `bench/floor.js` builds it.
 *
 *   node bench/floors/main.js ADDON save TREE STORE | restore STORE TREE | walk TREE | mount LOWER POINT
 *
 * As for varve, starting the process is outside the clock, and starting the threads is inside.
 */
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";

const [addon, name, ...paths] = process.argv.slice(2);
const run = createRequire(import.meta.url)(addon);

/** Each sets up, and returns what is to be timed. */
const FLOORS = {
  save(tree, store) {
    mkdirSync(store, { recursive: true });
    return () => run("save", tree, store);
  },
  restore: (store, tree) => () => run("restore", store, tree),
  walk: (tree) => () => run("walk", tree),
  async mount(lower, point) {
    const { mountOverlay } = await import("../libc.js");
    const [upper, work] = [`${point}.upper`, `${point}.work`];
    for (const path of [point, upper, work]) mkdirSync(path);
    return () => mountOverlay(point, { lower, upper, work });
  },
};

const step = await FLOORS[name](...paths);
const started = performance.now();
step();
console.log((performance.now() - started) / 1000);
