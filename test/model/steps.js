/** Each step does one thing to the store and to the oracle, and holds the outcome against the oracle's prediction. */
import fc from "fast-check";
import { expect } from "vitest";
import { refusal } from "../support/sandbox.js";
import { splitsLinks } from "./copies.js";
import { anyEdit, applyEdit, pick } from "./edits.js";

const MAX_WORKSPACES = 4;

const idOf = (snapshot) => snapshot?.id ?? null;
const takenBy = (model) => (snapshot) => snapshot.takenBy === model.id;

/** Expects the refusal if there is a code; otherwise awaits the call and passes its result on. */
async function attempt(world, code, call, onSuccess) {
  world.note(code || "done");
  if (code) await refusal(call, code);
  else onSuccess(await call);
}

const ifPaused = (model) => model.paused && "NOT_RUNNING";

function edit({ oracle, ws, model }, { edits }) {
  if (model.paused) return;
  const directories = { files: ws.path, state: ws.statePath };
  for (const each of edits) applyEdit(directories[each.area], each);
  for (const area of new Set(edits.map((each) => each.area)))
    model.content = { ...model.content, [area]: oracle.copies.of(directories[area]) };
}

function snapshot({ world, oracle, ws, model }, { n }) {
  const name = n % 8 === 0 ? "named" : undefined;
  const fromPause = model.paused && n % 2 === 0;
  const code = (!fromPause && ifPaused(model)) || (oracle.hasNothingToSave(model) && "EMPTY_WORKSPACE");
  return attempt(world, code, ws.snapshot({ name, fromPause }), ({ id }) => oracle.snapshot(model, id, name));
}

function remove(options) {
  return async ({ world, oracle, store, target }, { n }) => {
    if (!target) return;
    const dryRun = n % 8 === 0;
    const outcome = oracle.remove(target, { ...options, dryRun });
    const call = store.snapshots.remove(target.id, { ...options, dryRun });
    world.note(outcome);
    if (outcome.startsWith("SNAPSHOT_")) await refusal(call, outcome);
    else expect((await call).outcome).toBe(outcome);
  };
}

const STEPS = {
  edit,
  snapshot,
  /** With no reading in between, so that the edits are as fresh as they can be. */
  editAndSnapshot(scene, step) {
    edit(scene, step);
    return snapshot(scene, step);
  },

  revert: ({ world, oracle, ws, model, target }) =>
    attempt(world, ifPaused(model), ws.revert(idOf(target)), () => oracle.revert(model, target)),

  async revertPath({ world, oracle, ws, model, target }, { n }) {
    const sides = [model.content.files, oracle.viewOf(target).files];
    const paths = sides.flatMap(({ entries }) => Object.keys(entries)).filter((path) => !/-\d\d+$/.test(path));
    const path = pick(paths, n) ?? "nowhere";
    if (sides.some((side) => splitsLinks(side, path))) return;
    const code = ifPaused(model) || (paths.length === 0 && "PATH_NOT_FOUND");
    await attempt(world, code, ws.revert(idOf(target), { paths: [path], touch: false }), () =>
      oracle.revert(model, target, path),
    );
  },

  async undo({ world, oracle, ws, model }) {
    const point = model.ring.find(({ restored }) => !restored);
    if (point?.path && [model, point].some(({ content }) => splitsLinks(content.files, point.path))) return;
    const code = ifPaused(model) || (!point && "NOTHING_TO_UNDO");
    await attempt(world, code, ws.undo({ touch: false }), () =>
      oracle.restore(model, { ...point, undoing: point }),
    );
  },

  async forkSnapshot({ world, oracle, target }, { n }) {
    if (oracle.workspaces.length < MAX_WORKSPACES) await world.addWorkspace(target, n % 2 === 0);
  },

  async forkLive({ world, oracle, ws, model }, { n }) {
    if (oracle.workspaces.length === MAX_WORKSPACES) return;
    await attempt(world, ifPaused(model), ws.fork({ path: world.newPath(n % 2 === 0) }), ({ id }) =>
      oracle.addWorkspace(id, { ...oracle.nothing, files: model.content.files }, model.active),
    );
  },

  remove: remove({}),
  reparent: remove({ reparent: true }),
  removeSubtree: remove({ recursive: true }),

  async setDefault({ ws, model, target }) {
    await ws.setDefault(idOf(target));
    model.default = target;
  },

  async toggleTemplate({ oracle, store, target }) {
    if (oracle.template) await store.templates.remove("base");
    else if (target) await store.templates.set("base", target.id);
    oracle.template = oracle.template ? null : target;
  },

  cleanup({ world, oracle, ws, model }, { n }) {
    const [to, deleteSnapshots] = [pick(["default", "active"], n), n % 3 === 0];
    const code = ifPaused(model) || (model.running && "WORKSPACE_BUSY");
    return attempt(world, code, ws.cleanup({ to, deleteSnapshots }), ({ removed }) => {
      oracle.revert(model, model[to]);
      expect(removed).toEqual(deleteSnapshots ? oracle.removeAll(takenBy(model)) : []);
    });
  },

  async prune({ oracle, store }, { n }) {
    const keepLast = n % 3;
    const policy = keepLast > 0 ? { keepLast } : { keepNone: true };
    const planned = await store.prune({ ...policy, dryRun: true });
    const result = await store.prune(policy);
    expect(result.removed.map(idOf)).toEqual(oracle.prune(keepLast));
    expect(planned).toEqual({ ...result, dryRun: true });
  },

  gc: ({ store }, { n }) => store.gc({ thorough: n % 2 === 0 }),

  async destroy({ world, oracle, store, ws, model }, { n }) {
    const [discard, deleteSnapshots] = [n % 2 === 0, n % 3 === 0];
    const isBusy = model.running && !model.paused;
    const losesWork = !discard && oracle.wouldLoseWork(model, ["files", "state"]);
    const code = (isBusy && "WORKSPACE_BUSY") || (losesWork && "UNSAVED_CHANGES");
    const call = store.workspaces.destroy(ws.id, { discard, deleteSnapshots, deleteFiles: true });
    await attempt(world, code, call, ({ removed }) => {
      oracle.workspaces.splice(oracle.workspaces.indexOf(model), 1);
      expect(removed).toEqual(deleteSnapshots ? oracle.removeAll(takenBy(model)) : []);
    });
    if (oracle.workspaces.length === 0) await world.addWorkspace(null, false);
  },

  /** Stopped, to running or paused, and back. */
  async changeStatus({ ws, model }, { n }) {
    const pausing = model.paused || n % 3 === 0;
    if (pausing) await (model.paused ? ws.resume() : ws.pause());
    else await (model.running ? (await ws.runs())[0].stop() : ws.start());
    model[pausing ? "paused" : "running"] = !model[pausing ? "paused" : "running"];
  },

  async reopen({ world, oracle }) {
    await world.reopen();
    for (const model of oracle.workspaces) model.running = false;
  },
};

const WEIGHTS = {
  editAndSnapshot: 12,
  edit: 6,
  revert: 4,
  revertPath: 3,
  undo: 3,
  remove: 4,
  reparent: 2,
  gc: 3,
  setDefault: 2,
  changeStatus: 2,
};
const number = fc.noBias(fc.nat(999));

export const anyStep = fc.record({
  kind: fc.oneof(
    ...Object.keys(STEPS).map((kind) => ({ arbitrary: fc.constant(kind), weight: WEIGHTS[kind] ?? 1 })),
  ),
  workspace: number,
  snapshot: number,
  n: number,
  edits: fc.array(anyEdit, { minLength: 1, maxLength: 5 }),
});

export async function takeStep(world, step) {
  const { oracle, store } = world;
  const model = pick(oracle.workspaces, step.workspace);
  // Selected snapshots get more turns, since the guards are about them.
  const selected = oracle.workspaces.flatMap((each) => [each.default, each.origin]).filter(Boolean);
  const target = pick([...oracle.snapshots, ...selected, ...selected, null], step.snapshot);
  const ws = await store.workspaces.get(model.id);
  await STEPS[step.kind]({ world, oracle, store, ws, model, target }, step);
}
