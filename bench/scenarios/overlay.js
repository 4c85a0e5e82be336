/** The overlay driver, on a corpus and on a tree of 1,000 files. It needs the right to mount. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { floor } from "../floor.js";
import { listing, race } from "../race.js";
import { byCorpus, compare, MiB } from "../results.js";
import { copy, settle, shell } from "../shell.js";
import { editFiles, pickFiles, survey, verify, writeSmallTree } from "../trees.js";
import { checkEdits, Varve } from "../varve.js";

const SMALL = "1,000 files";
/** Steps that take milliseconds get this many samples a run. */
const REPEATS = 3;
const FORKS = 100;

/** A store with a snapshot of a tree, and the overlay workspace "main" on it. */
class Overlays {
  #scratch;
  #mounts = [];

  constructor(scratch, tree) {
    this.#scratch = scratch;
    this.expected = survey(tree);
    this.edited = pickFiles(this.expected);
    this.varve = new Varve(scratch.path("store"), tree);
    // Before the scratch directory is deleted.
    process.prependListener("exit", this.unmount);
  }

  /** Saves the tree, and returns the sample of its first fork, which builds the cached layer. */
  async start(timed) {
    const { varve } = this;
    await varve.init();
    this.base = (await varve.snapshot()).id;
    await varve.call("destroy", { name: "main" });
    await varve.stop();
    const sample = await timed([varve.path], () => this.fork(this.base, "main"));
    this.path = sample.path;
    await varve.stop();
    return sample;
  }

  /** What a step reads, but for the cached layers, which are read through the mount. */
  get inputs() {
    return [listing(this.path), ...["packs", "catalog.db"].map((name) => join(this.varve.path, name))];
  }

  async fork(from, name) {
    const path = this.#scratch.path("fork");
    this.#mounts.push(path);
    return { ...(await this.varve.call("create", { name, from, path, driver: "overlay" })), path };
  }

  /** The floor of a fork: the tree mounted as it is, by one system call. */
  mountBare() {
    const point = this.#scratch.path("bare");
    this.#mounts.push(point);
    return floor("mount", this.varve.tree, point);
  }

  edit() {
    editFiles(this.path, this.edited);
  }

  unmount = () => {
    process.off("exit", this.unmount);
    if (this.#mounts.length > 0) spawnSync("umount", ["--lazy", ...this.#mounts.splice(0)]);
  };
}

function thousandFiles(scratch) {
  const tree = scratch.path("small");
  for (let part = 0; part < 10; part++) writeSmallTree(join(tree, `part-${part}`));
  return tree;
}

/** The targets that name a corpus hold for that one. On any other the ratio is shown without a verdict. */
function on(name, { corpus }, target) {
  return corpus?.name === name ? [target] : [];
}

async function* forks(run, large, small) {
  const { site, scratch } = run;
  const cached = (overlays) => (timed) => timed([], () => overlays.fork(overlays.base));
  const samples = await race(run, run.runs * REPEATS, {
    varve: cached(large),
    [SMALL]: cached(small),
    "bare mount": (timed) => timed([], () => large.mountBare()),
    "cp -a": (timed, round) =>
      round % REPEATS === 0 && timed([site.tree], () => copy(site.tree, scratch.path("copy"))),
  });
  verify("varve", samples.varve[0].path, large.expected);
  yield compare("overlay: fork", samples, "seconds", [
    { against: ["cp -a"], atMost: 1 / 100 },
    ...on("linux", run, { against: [SMALL], atMost: 2 }),
  ]);

  const first = await race(run, run.runs * REPEATS, {
    async varve(timed) {
      large.edit();
      const { id } = await large.varve.snapshot();
      return timed([], () => large.fork(id));
    },
  });
  verify("varve", first.varve.at(-1).path, survey(large.path));
  const title = "overlay: first fork of a snapshot with 10 files changed";
  yield compare(
    title,
    { ...first, "cp -a": samples["cp -a"] },
    "seconds",
    on("app", run, { against: ["cp -a"], atMost: 1 / 30 }),
  );

  const used = async () => Number.parseInt((await shell('du -sxB1 "$1"', [scratch.root])).output, 10);
  const before = await used();
  for (let count = 0; count < FORKS; count++) await large.fork(large.base);
  const grown = { varve: [{ bytes: (await used()) - before }] };
  yield compare(`overlay: new disk for ${FORKS} forks`, grown, "bytes", on("app", run, { below: 50 * MiB }));
}

async function* edits(run, large, small) {
  const { site } = run;
  const targets = [
    ...byCorpus(run, "git", { app: 0.1, linux: 0.04 }),
    ...on("linux", run, { against: [SMALL], atMost: 2 }),
  ];
  const withGit = (step) => async (timed) => {
    const { repository, id } = await site.once("git for overlay", () => site.saved("git"));
    editFiles(site.tree, large.edited);
    const sample = await timed([listing(site.tree), repository.path], () => step(repository, id));
    await repository.revert(id);
    return sample;
  };

  const snapshot = (overlays) => async (timed) => {
    overlays.edit();
    const sample = await timed(overlays.inputs, () => overlays.varve.snapshot());
    checkEdits(sample, overlays.edited);
    return sample;
  };
  const saving = { varve: snapshot(large), [SMALL]: snapshot(small), git: withGit((git) => git.snapshot()) };
  yield compare(
    "overlay: snapshot after 10 files changed",
    await race(run, run.runs * REPEATS, saving),
    "seconds",
    targets,
  );

  const revert = (overlays) => async (timed) => {
    overlays.edit();
    const sample = await timed(overlays.inputs, () => overlays.varve.revert(overlays.base));
    overlays.seen = verify("varve", overlays.path, overlays.expected, overlays.seen);
    return sample;
  };
  const reverting = { varve: revert(large), [SMALL]: revert(small), git: withGit((git, id) => git.revert(id)) };
  yield compare(
    "overlay: revert after 10 files changed",
    await race(run, run.runs * REPEATS, reverting),
    "seconds",
    targets,
  );
}

async function* access(run, large) {
  const scripts = {
    "stat every file": 'find "$1" -printf "%s\\n"',
    "read every file": 'tar -cf - -C "$1" . | cat',
  };
  for (const [title, script] of Object.entries(scripts)) {
    const through = (path) => (timed) => timed([path], () => shell(`${script} > /dev/null`, [path]));
    const samples = await race(run, run.runs, { overlay: through(large.path), plain: through(run.site.tree) });
    yield compare(`overlay: ${title}`, samples, "seconds", []);
  }
}

/** Unmounting syncs the store's whole filesystem. A revert leaves that to the background, and destroy waits for it. */
async function* underLoad(run, overlays) {
  const { scratch, scale } = run;
  const directory = scratch.path("load");
  mkdirSync(directory);
  const loaded = async (step) => {
    await settle(scratch.root);
    const script = 'head -c "$1" /dev/zero > "$0/file"; echo; while :; do head -c "$1" /dev/zero > "$0/more"; done';
    const writer = spawn("sh", ["-c", script, directory, String(scale.dirtyBytes)], { detached: true });
    await once(writer.stdout, "data");
    try {
      return await step();
    } finally {
      process.kill(-writer.pid, "SIGKILL");
      await once(writer, "close");
    }
  };
  const { varve, base } = overlays;
  const destroy = (when) => async () => {
    await varve.call("create", { name: "doomed", from: base, driver: "overlay" });
    return when(() => varve.call("destroy", { name: "doomed" }));
  };
  const samples = await race(run, run.runs, {
    "revert, loaded": () => {
      overlays.edit();
      return loaded(() => varve.revert(base));
    },
    "destroy, loaded": destroy(loaded),
    "destroy, idle": destroy((step) => settle(scratch.root).then(step)),
  });
  yield compare("overlay: unmounting beside a process that writes without pause", samples, "seconds", []);
}

export async function* overlay(run) {
  if (spawnSync("unshare", ["-m", "true"]).status !== 0) {
    console.error("Skipping the overlay driver: it needs root, or `unshare -Urm`.");
    return;
  }
  const [large, small] = [run.site.tree, thousandFiles(run.scratch)].map((tree) => new Overlays(run.scratch, tree));
  try {
    const cold = await race(run, 1, {
      varve: (timed) => large.start(timed),
      [SMALL]: (timed) => small.start(timed),
    });
    yield compare("overlay: cold first fork", cold, "seconds", []);
    yield* edits(run, large, small);
    yield* access(run, large);
    yield* underLoad(run, large);
    yield* forks(run, large, small);
  } finally {
    await Promise.all([large.varve.stop(), small.varve.stop()]);
    for (const each of [large, small]) each.unmount();
  }
}
