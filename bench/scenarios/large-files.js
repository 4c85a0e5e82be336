/** Files of gigabytes. These measure sizes, which hardly vary, so each runs once. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { compare, formatBytes, MiB, peakMemory } from "../results.js";
import { remove } from "../shell.js";
import { Site } from "../site.js";
import { verify, writeNoise } from "../trees.js";
import { Varve } from "../varve.js";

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

/** One large file goes into a store, with a smaller one into an image, then into another store and out to a fork. */
export async function* largeFile({ scratch, scale }) {
  const site = new Site(scratch);
  const file = `one file of ${formatBytes(scale.fileBytes)}`;
  writeNoise(join(site.tree, "disk.img"), scale.fileBytes);
  const sender = await site.repository("varve");
  yield peakMemory(`snapshot of ${file}`, [await sender.snapshot()]);

  writeNoise(join(site.tree, "memory.img"), scale.imageBytes - scale.fileBytes);
  const { id } = await sender.snapshot();
  const expected = site.survey();
  await sender.stop();
  // Each copy goes as soon as the next exists, so that the disk needs room for two.
  remove(site.tree);

  const image = scratch.path("image");
  const size = formatBytes(scale.imageBytes);
  yield peakMemory(`export of ${size}`, [await sender.call("export", { id, file: image })]);
  await sender.stop();
  remove(sender.path);

  const receiver = new Varve(scratch.path("varve"));
  yield peakMemory(`import of ${size}`, [await receiver.call("import", { file: image })]);
  await receiver.stop();
  remove(image);

  const to = scratch.path("fork");
  const forked = await receiver.fork(id, to);
  verify("varve", to, expected);
  yield peakMemory(`fork of ${size}, with ${file}`, [forked]);
}
