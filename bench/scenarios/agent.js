/** Checkpoints of a coding agent: with a watcher, through a hook, and for a month. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { findCorpus } from "../cache.js";
import { each, listing, race } from "../race.js";
import { byCorpus, compare } from "../results.js";
import { shell } from "../shell.js";
import { Site } from "../site.js";
import { editFiles, filesOf, pickFiles, survey } from "../trees.js";
import { COMMAND, checkEdits, PACKAGE_FILES, Varve } from "../varve.js";

const REPEATS = 5;
/** A watcher's process lives long. These many snapshots come before the first that counts. */
const WARM_UP = 30;
const DAY_MS = 86_400_000;
const operation = (name, input) => ["from", { module: import.meta.url, name, ...input }];

export async function startWatching(store, { edited }) {
  const ws = await store.workspaces.get("main");
  const { state } = await ws.watch();
  if (state !== "watching") throw new Error(`The watcher's state is ${state}.`);
  for (let round = 0; round < WARM_UP; round++) {
    editFiles(ws.path, edited);
    await ws.snapshot();
  }
}

export async function* watch(run) {
  const { site } = run;
  const [varve, git] = [(await site.saved("varve")).repository, (await site.saved("git")).repository];
  const inputs = (repository) => [listing(site.tree), repository.path, PACKAGE_FILES];
  const byGit = (timed) => site.edit() && timed(inputs(git), () => git.snapshot());

  await varve.call(...operation("startWatching", { edited: site.edit() }));
  const watched = await race(run, run.runs * REPEATS, {
    async varve(timed) {
      const edited = site.edit();
      const sample = await timed(inputs(varve), () => varve.snapshot());
      checkEdits(sample, edited);
      return sample;
    },
    git: byGit,
  });
  await varve.stop();
  const targets = byCorpus(run, "git", { app: 1 / 10, linux: 1 / 25 });
  yield compare("snapshot after 10 files changed, with a watcher", watched, "seconds", targets);

  const options = { cwd: site.tree, env: { VARVE_STORE: varve.path } };
  const input = JSON.stringify({
    hook_event_name: "PostToolUse",
    session_id: "s",
    tool_name: "Bash",
    cwd: site.tree,
  });
  const hook = () => shell('"$2" "$3" hook claude <<< "$1"', [input, ...COMMAND], options);
  const watcher = spawn(COMMAND[0], [COMMAND[1], "watch"], { ...options, stdio: ["ignore", "pipe", "inherit"] });
  try {
    await once(watcher.stdout, "data");
    for (let round = 0; round < WARM_UP; round++) await (site.edit() && hook());
    const hooked = await race(run, run.runs * REPEATS, {
      async varve(timed) {
        const [edited, before] = [site.edit(), await varve.command("show")];
        const sample = await timed(inputs(varve), hook);
        const after = await varve.command("show");
        if (after.parent !== before.id) throw new Error("The hook took no snapshot.");
        checkEdits(after, edited);
        return sample;
      },
      git: byGit,
      "node -e 0": (timed) => timed([process.execPath], () => shell('"$1" -e 0', [process.execPath])),
    });
    const title = "hook after 10 files changed, with varve watch";
    yield compare(title, hooked, "seconds", byCorpus(run, "git", { app: 0.5 }));
  } finally {
    watcher.kill();
    await once(watcher, "exit");
  }
}

/** The many files take too long to copy, so ten of them are edited in the cache, where they grow by a few lines. */
export async function* watchMany(run) {
  const { scratch, scale } = run;
  const [small, large] = [run.corpus.name, `${scale.manyFiles.toLocaleString("en")} files`];
  const trees = {
    [large]: (await findCorpus(`files-${scale.manyFiles}`, run.cache)).path,
    [small]: (await Site.ofCorpus(run.corpus, scratch)).tree,
  };
  const cases = {};
  for (const [name, tree] of Object.entries(trees)) {
    const [varve, edited] = [new Varve(scratch.path("varve"), tree), pickFiles(survey(tree))];
    await varve.init();
    await varve.snapshot();
    await varve.stop();
    await varve.call(...operation("startWatching", { edited }));
    cases[name] = { tree, varve, edited };
  }
  const contenders = each([large, small], async (name, timed) => {
    const { tree, varve, edited } = cases[name];
    editFiles(tree, edited);
    const sample = await timed([], () => varve.snapshot());
    checkEdits(sample, edited);
    return sample;
  });
  const samples = await race(run, run.runs * REPEATS, contenders);
  yield compare("snapshot with a watcher, by size", samples, "seconds", [{ against: [small], atMost: 2 }]);
}

/**
 * Eight hours of steps, each of which edits three files. Once a week an upgrade changes a fifth of all files. The
 * clock is simulated, so the policy is also applied by a call, at the end of the day.
 */
export async function liveOneDay(store, { day, steps, began, sources, dependencies }) {
  const ws = await store.workspaces.get("main");
  const watcher = await ws.watch();
  if (day % 7 === 6) editFiles(ws.path, dependencies);
  for (let step = 0; step < steps; step++) {
    Date.now = () => began + day * DAY_MS + Math.round(((step / steps) * DAY_MS) / 3);
    editFiles(
      ws.path,
      [0, 1, 2].map((offset) => sources[(3 * step + offset) % sources.length]),
    );
    await ws.snapshot({ labels: { automatic: "true" } });
  }
  await watcher.close();
  await store.applyRetention();
  return { snapshots: (await store.snapshots.list()).length };
}

export async function* month(run) {
  const { tree } = await Site.ofCorpus(run.corpus, run.scratch);
  const files = filesOf(survey(tree)).map(([path]) => path);
  const varve = new Varve(run.scratch.path("varve"), tree);
  await varve.command("hooks", "install", "claude");
  await varve.command("workspace", "edit", "--name", "main");
  const [began, sizes] = [Date.now(), { "before the first step": [{ bytes: await varve.bytes() }] }];
  const sources = files.filter((_path, index) => index % Math.ceil(files.length / 300) === 0);
  for (let day = 0; day < run.scale.days; day++) {
    const dependencies = files.filter((_path, index) => index % 5 === Math.floor(day / 7) % 5);
    const input = { day, began, sources, dependencies, steps: run.scale.stepsADay };
    const { snapshots } = await varve.call(...operation("liveOneDay", input));
    if (day % 7 === 6) sizes[`day ${day + 1}, ${snapshots} snapshots`] = [{ bytes: await varve.bytes() }];
  }
  const [last, earlier] = Object.keys(sizes).reverse();
  const levelled = [{ against: [earlier], atMost: 1.1 }];
  yield compare("store under the hooks' retention policy", { [last]: sizes[last], ...sizes }, "bytes", levelled);
}
