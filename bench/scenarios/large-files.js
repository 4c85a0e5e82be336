/** Files of gigabytes. These measure sizes, which hardly vary, so each runs once. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { compare, formatBytes, MiB, peakMemory } from "../results.js";
import { Site } from "../site.js";
import { verify, writeNoise } from "../trees.js";

export async function* insert({ scratch, scale }) {
  const site = new Site(scratch);
  const [file, seed] = [join(site.tree, "disk.img"), randomBytes(16)];
  writeNoise(file, scale.insertBytes, { seed });
  const { repository } = await site.saved("varve");
  const before = await repository.bytes();

  writeNoise(file, scale.insertBytes, { seed, insertAt: Math.floor(scale.insertBytes / 3) });
  const { id } = await repository.snapshot();
  const bytes = (await repository.bytes()) - before;

  const to = scratch.path("fork");
  await repository.fork(id, to);
  verify("varve", to, site.survey());
  const title = `bytes added by 1 byte inserted in ${formatBytes(scale.insertBytes)}`;
  yield compare(title, { varve: [{ bytes }] }, "bytes", [{ atMost: MiB }]);
}

export async function* largeFile({ scratch, scale }) {
  const site = new Site(scratch);
  const what = `one file of ${formatBytes(scale.fileBytes)}`;
  writeNoise(join(site.tree, "disk.img"), scale.fileBytes);
  const expected = site.survey();
  const varve = await site.repository("varve");
  const saved = await varve.snapshot();
  yield peakMemory(`snapshot of ${what}`, [saved]);

  await varve.stop();
  const to = scratch.path("fork");
  const forked = await varve.fork(saved.id, to);
  verify("varve", to, expected);
  yield peakMemory(`fork of ${what}`, [forked]);
}
