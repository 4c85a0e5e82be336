/** Getting the disk back. */
import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../cache.js";
import { isMissing, Restic, VERSIONS } from "../peers.js";
import { each, race } from "../race.js";
import { compare } from "../results.js";
import { copy } from "../shell.js";
import { Site } from "../site.js";
import { editFiles, filesOf, pickFiles, verify } from "../trees.js";
import { Varve } from "../varve.js";

/** Takes snapshots, each after ten edits that are the same for every tool, and returns their ids. */
async function takeSnapshots(site, repository, count) {
  const entries = site.survey();
  const ids = [];
  for (let i = 0; i < count; i++) {
    // The same files are edited twice in a row, so that forgetting every other snapshot leaves garbage.
    editFiles(site.tree, pickFiles(entries, i >> 1), i);
    ids.push((await repository.snapshot()).id);
  }
  return ids;
}

/** Fills a repository, forgets every other snapshot, and returns the id of the last, which stays. */
async function halfForgotten(site, repository, count) {
  await repository.init();
  const ids = await takeSnapshots(site, repository, count);
  await repository.forget(ids.filter((_, i) => i % 2 === 0));
  return ids.at(-1);
}

/** restic takes minutes over these snapshots, so its repository is kept for later runs on the same content. */
async function resticHistory({ corpus, scratch, scale, cache }) {
  const site = await Site.ofCorpus(corpus, scratch);
  const key = createHash("sha256").update(readFileSync(new URL(import.meta.url)));
  for (const [path, { mode, content }] of site.survey()) key.update(`${path}\0${mode}\0${content}\0`);
  const name = `restic-${VERSIONS.restic}-${scale.history}-${key.digest("hex").slice(0, 16)}`;
  const path = await cached(cache, name, async (draft) => {
    writeFileSync(join(draft, "last"), await halfForgotten(site, new Restic(draft, site.tree), scale.history));
  });
  return { Tool: Restic, path, id: readFileSync(join(path, "last"), "utf8") };
}

export async function* gc(run) {
  const { corpus, scratch, scale } = run;
  const site = await Site.ofCorpus(corpus, scratch);
  const varve = new Varve(scratch.path("varve"), site.tree);
  const histories = {
    varve: { Tool: Varve, path: varve.path, id: await halfForgotten(site, varve, scale.history) },
  };
  await varve.stop();
  if (!isMissing("restic")) histories.restic = await resticHistory(run);

  const samples = await race(
    run,
    run.runs,
    each(["varve", "restic"], async (tool, timed) => {
      const { Tool, path, id } = histories[tool];
      const repository = new Tool(scratch.path(tool), site.tree);
      await copy(path, repository.path);
      return { ...(await timed([repository.path], () => repository.gc())), repository, id };
    }),
  );
  for (const tool of Object.keys(histories)) {
    const { repository, id } = samples[tool].at(-1);
    const to = scratch.path("fork");
    await repository.fork(id, to);
    verify(tool, to, site.survey());
  }
  const title = `gc after forgetting half of ${scale.history} small snapshots of ${corpus.name}`;
  yield compare(title, samples, "seconds", [{ against: ["restic"], below: 1 }]);
}

export async function* gcSize({ corpus, scratch, scale }) {
  const site = await Site.ofCorpus(corpus, scratch);
  const varve = await site.repository("varve");
  const ids = await takeSnapshots(site, varve, scale.history / 10);
  // With every other file gone, each pack and frame is partly garbage: the hard case.
  for (const [i, [path]] of filesOf(site.survey()).entries()) if (i % 2 === 1) rmSync(join(site.tree, path));
  const { id } = await varve.snapshot();
  await varve.forget(ids);
  await varve.gc();
  const collected = await varve.bytes();

  const to = scratch.path("fork");
  await varve.fork(id, to);
  verify("varve", to, site.survey());
  const fresh = await site.reset("varve");
  await fresh.snapshot();
  const samples = { "after gc": [{ bytes: collected }], "a fresh store": [{ bytes: await fresh.bytes() }] };
  const title = `store size with one snapshot left, of half of ${corpus.name}`;
  yield compare(title, samples, "bytes", [{ against: ["a fresh store"], atMost: 1.1 }]);
}
