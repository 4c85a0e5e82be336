/** A host with very many workspaces, snapshots or files, whose event loop must keep turning. */
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached, findCorpus } from "../cache.js";
import { watchingLoop } from "../probes.js";
import { each, race } from "../race.js";
import { compare } from "../results.js";
import { copy } from "../shell.js";
import { Scratch, Site } from "../site.js";
import { Varve } from "../varve.js";
import { fastPlace } from "./history.js";

const MAX_BLOCK = [{ below: 0.05 }];
/** Steps that take milliseconds get this many samples a run. */
const REPEATS = 10;
const SNAPSHOTS_A_WORKSPACE = 5000;

const named = (count, what) => `${count.toLocaleString("en")} ${what}`;
const inProcess = (varve, name, input) => varve.call("from", { module: import.meta.url, name, ...input });

function* blocks(what, samples) {
  yield compare(`event-loop delay at worst, ${what}`, { varve: samples }, "worstSeconds", MAX_BLOCK);
  yield compare(`most processor time between two turns, ${what}`, { varve: samples }, "busySeconds", MAX_BLOCK);
  yield compare(`time, ${what}`, { varve: samples }, "seconds", []);
}

/** Runs in varve's process: edits every workspace, and then starts one call on each in the same turn. */
export async function callOnAll(store, { method }) {
  const all = [];
  for (const { id } of await store.workspaces.list()) all.push(await store.workspaces.get(id));
  for (const { path } of all) writeFileSync(join(path, "counter"), randomUUID());
  return watchingLoop(async () => {
    const results = await Promise.all(all.map((ws) => (method === "revert" ? ws.revert("@") : ws.snapshot())));
    if (!results.every(({ stats, changes }) => (changes?.length ?? stats.modified + stats.added) > 0))
      throw new Error("A call missed an edit.");
  });
}

export async function* manyWorkspaces({ scratch, scale, runs }) {
  const varve = new Varve(scratch.path("varve"));
  for (let i = 0; i < scale.workspaces; i++) {
    const path = scratch.path("tree");
    mkdirSync(join(path, "src"), { recursive: true });
    for (let file = 0; file < 10; file++) writeFileSync(join(path, "src", String(file)), `${i} ${file}`);
    await varve.call("create", { path });
  }
  await varve.stop();
  for (const method of ["snapshot", "revert"]) {
    const samples = [];
    for (let run = 0; run < runs; run++) samples.push(await inProcess(varve, "callOnAll", { method }));
    const what = `a ${method} in each of ${named(scale.workspaces, "workspaces")} at once`;
    yield* blocks(what, samples);
    yield compare(`peak memory, ${what}`, { varve: samples }, "peakBytes", []);
  }
}

/** A copy of a store with one chain of snapshots of 100 files, and a workspace at its end. */
async function storeWithChain({ scratch, cache }, count) {
  const built = await cached(cache, `snapshots-${count}`, async (draft) => {
    const fast = new Scratch(fastPlace(scratch));
    let { repository, id } = await Site.small(fast).saved("varve");
    await repository.call("destroy", { name: "main" });
    for (let left = count - 1; left > 0; left -= SNAPSHOTS_A_WORKSPACE)
      ({ id } = await repository.call("history", {
        from: id,
        path: scratch.path("tree"),
        length: Math.min(left, SNAPSHOTS_A_WORKSPACE),
      }));
    await repository.stop();
    await copy(repository.path, join(draft, "store"));
    fast.remove();
  });
  const varve = new Varve(scratch.path("varve"), scratch.path("tree"));
  await copy(join(built, "store"), varve.path);
  const { id } = await inProcess(varve, "newest");
  await varve.init(id);
  await varve.stop();
  return { varve, id, count };
}

export const newest = async (store) => ({ id: (await store.snapshots.list()).at(-1).id });

const edit = ({ tree }) => writeFileSync(join(tree, "counter"), randomUUID());

const FLAT = {
  async snapshot({ varve, id }) {
    edit(varve);
    const sample = await varve.snapshot();
    await varve.revert(id);
    await varve.forget([sample.id]);
    return sample;
  },
  revert({ varve, id }) {
    edit(varve);
    return varve.revert(id);
  },
  async fork({ varve, id }) {
    const sample = await varve.call("create", { name: "fork", from: id });
    await varve.call("destroy", { name: "fork" });
    return sample;
  },
  "log -n 20": ({ varve }) => varve.command("log", "-n", "20"),
};

/** These change the store, so each runs once, in this order. */
const LINEAR = {
  tree: ({ varve }) => varve.call("watch", { operation: "tree" }),
  "prune of half": ({ varve, count }) =>
    varve.call("watch", { operation: "prune", input: { keepLast: count / 2 } }),
  gc: ({ varve }) => varve.call("watch", { operation: "gc" }),
};

export async function* manySnapshots(run) {
  const cases = {};
  for (const count of [run.scale.manySnapshots, run.scale.manySnapshots / 10])
    cases[named(count, "snapshots")] = await storeWithChain(run, count);
  const names = Object.keys(cases);
  for (const [steps, rounds, atMost] of [
    [FLAT, run.runs * REPEATS, 1.5],
    [LINEAR, 1, 12],
  ]) {
    for (const [step, work] of Object.entries(steps)) {
      const samples = await race(
        run,
        rounds,
        each(names, (name) => work(cases[name])),
      );
      yield compare(`many snapshots: ${step}`, samples, "seconds", [{ against: [names[1]], atMost }]);
      if (steps === LINEAR)
        yield compare(`event-loop delay at worst, many snapshots: ${step}`, samples, "worstSeconds", []);
    }
  }
}

/** Calls whose input or result is very large. Each runs in a process that has done nothing before. */
export async function* largeCalls(run) {
  const { scratch, scale, cache } = run;
  const watch = async (varve, operation, input = {}) => {
    await varve.stop();
    return [await varve.call("watch", { operation, input })];
  };
  const { varve, id, count } = await storeWithChain(run, scale.listedSnapshots);
  const [file, snapshots] = [scratch.path("image"), named(count, "snapshots")];
  yield* blocks(`tree() of ${snapshots}`, await watch(varve, "tree"));
  yield* blocks(`an export of ${snapshots}`, await watch(varve, "export", { id, file, history: true }));
  yield* blocks(`an import of ${snapshots}`, await watch(new Varve(scratch.path("varve")), "import", { file }));

  const wide = new Varve(scratch.path("varve"), (await findCorpus(`wide-${scale.listedEntries}`, cache)).path);
  const directory = `a directory of ${named(scale.listedEntries, "files")}`;
  await wide.init();
  const [saved] = await watch(wide, "snapshot");
  yield* blocks(`a first snapshot of ${directory}`, [saved]);
  const fork = { name: "fork", path: scratch.path("fork") };
  yield* blocks(`a fork of ${directory}`, await watch(wide, "create", { ...fork, from: saved.id }));
  edit({ tree: fork.path });
  yield* blocks(`a snapshot after one edit in ${directory}`, await watch(wide, "snapshot", fork));
  yield* blocks(`a revert of one edit in ${directory}`, await watch(wide, "revert", { ...fork, id: saved.id }));
  yield* blocks(`a destroy of ${directory}`, await watch(wide, "destroy", { ...fork, deleteFiles: true }));
}

export async function* siblings(run) {
  const varve = new Varve(run.scratch.path("varve"));
  const counts = [run.scale.siblings, run.scale.siblings / 10];
  const contenders = counts.map((count) => [
    named(count, "directories"),
    async (timed) => {
      const path = run.scratch.path("tree");
      for (let i = 0; i < count; i++) mkdirSync(join(path, String(i)), { recursive: true });
      await varve.call("create", { name: "main", path });
      return timed([], () => varve.call("destroy", { name: "main", deleteFiles: true, discard: true }));
    },
  ]);
  const samples = await race(run, run.runs, Object.fromEntries(contenders));
  yield compare("destroy of sibling directories", samples, "seconds", [
    { against: [contenders[1][0]], atMost: 12 },
  ]);
}

/** The corpus is only read. It is checked by counts, since a survey of it would not fit in this process. */
export async function* hugeTree({ scratch, scale, cache }) {
  const varve = new Varve(scratch.path("varve"), (await findCorpus(`files-${scale.hugeFiles}`, cache)).path);
  async function* step(what, operation, input) {
    await varve.stop();
    const sample = await varve.call("watch", { operation, input });
    const title = `${named(scale.hugeFiles, "files")}: ${what}`;
    yield compare(title, { varve: [sample] }, "seconds", []);
    yield compare(`peak memory, ${title}`, { varve: [sample] }, "peakBytes", []);
    yield compare(`event-loop delay at worst, ${title}`, { varve: [sample] }, "worstSeconds", []);
    return sample;
  }
  await varve.init();
  const { id, stats } = yield* step("first snapshot", "snapshot", {});
  if (stats.files !== scale.hugeFiles) throw new Error(`varve saved ${stats.files} files.`);
  const again = yield* step("snapshot with nothing changed", "snapshot", {});
  if (again.parent !== id || again.stats.modified > 0) throw new Error("varve saw a change.");
  yield* step("gc", "gc", {});
}
