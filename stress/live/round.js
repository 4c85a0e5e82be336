/** Every operation beside every writer, with one driver and as one user. */
import { strictEqual } from "node:assert";
import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "varve";
import { forks, snapshots } from "./copies.js";
import { KINDS } from "./kinds/index.js";
import { Result, summaryOf } from "./result.js";
import { prepareBystanders, refusals, reverts } from "./reverts.js";

const BESIDE = { succeeds: { reverts }, "is refused": { refusals } };

/** A store for one kind of writer. Its snapshot `base` has the files at rest. */
class Scene {
  #paths = 0;

  constructor(kind, store, settings) {
    Object.assign(this, { kind, store, settings });
  }

  newPath() {
    return join(this.settings.outside, `ws-${++this.#paths}`);
  }

  async prepare() {
    const path = this.newPath();
    mkdirSync(path);
    await this.kind.prepare(path, this.settings);
    prepareBystanders(path, this.settings);
    const ws = await this.store.workspaces.create({ path, exclude: [".git"] });
    this.base = (await ws.snapshot()).id;
    await this.destroy(ws);
  }

  checkOut(from, driver) {
    return this.store.workspaces.create({ from, driver, path: this.newPath(), undoLimit: 100 });
  }

  destroy({ id }) {
    return this.store.workspaces.destroy(id, { deleteFiles: true, discard: true });
  }
}

async function playKind(kind, plan, { root, driver, isWatched, log }) {
  const outside = join(root, kind.name);
  mkdirSync(outside);
  const store = await openStore(join(outside, "store"));
  const scene = new Scene(kind, store, { ...plan, outside });
  const results = [];
  try {
    await scene.prepare();
    for (const [operation, run] of Object.entries({ snapshots, forks, ...BESIDE[kind.revert] })) {
      const result = new Result(kind.name, operation);
      const ws = await scene.checkOut(scene.base, driver);
      if (isWatched) await result.attempt(async () => strictEqual((await ws.watch()).state, "watching"));
      await result.attempt(() => run(scene, ws, plan[operation], result));
      await result.attempt(() => scene.destroy(ws));
      log(summaryOf(result));
      results.push(result);
    }
  } finally {
    await store.close();
  }
  if (results.every(({ failures }) => failures.length === 0)) rmSync(outside, { recursive: true });
  return results;
}

/** `round.plans` has the counts and sizes for each writer that takes part. */
export async function play(round) {
  const results = [];
  for (const kind of KINDS.filter(({ name }) => name in round.plans))
    results.push(...(await playKind(kind, round.plans[kind.name], round)));
  return results;
}
