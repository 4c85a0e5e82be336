/** A disk image that is nearly all holes, against a file of its data alone. */
import { mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { each, race } from "../race.js";
import { compare, formatBytes } from "../results.js";
import { settle } from "../shell.js";
import { verifySparse, warmData, writeTwins } from "../sparse.js";
import { Varve } from "../varve.js";

const [SPARSE, DENSE] = ["the image", "its data alone"];
const NAME = "disk.img";

export async function* sparse(run) {
  const { scratch, scale } = run;
  const trees = { [SPARSE]: scratch.path("sparse"), [DENSE]: scratch.path("dense") };
  for (const tree of Object.values(trees)) mkdirSync(tree);
  const fileOf = (name) => join(trees[name], NAME);
  writeTwins({ sparse: fileOf(SPARSE), dense: fileOf(DENSE) }, scale.sparseBytes, scale.sparseDataBytes);
  const image = `a sparse image of ${formatBytes(scale.sparseBytes)} with ${formatBytes(scale.sparseDataBytes)} of data`;
  const inTurns = (contender) => race(run, run.runs, each([SPARSE, DENSE], contender));
  const targets = [{ against: [DENSE], atMost: 1.5 }];

  const saving = await inTurns(async (name, timed) => {
    const varve = new Varve(scratch.path("varve"), trees[name]);
    await varve.init();
    warmData(fileOf(name));
    const sample = await timed([varve.path], () => varve.snapshot());
    await varve.stop();
    return { ...sample, varve };
  });
  yield compare(`snapshot of ${image}`, saving, "seconds", targets);

  const forking = await inTurns(async (name, timed, round) => {
    const { varve, id } = saving[name][round];
    const to = scratch.path("fork");
    const sample = await timed([varve.path], () => varve.fork(id, to));
    await varve.stop();
    await settle(to);
    const diskBytes = statSync(join(to, NAME)).blocks * 512;
    verifySparse(join(to, NAME), fileOf(name));
    return { ...sample, diskBytes };
  });
  yield compare(`fork of ${image}`, forking, "seconds", targets);
  yield compare("disk that the restored image takes", forking, "diskBytes", [{ against: [DENSE], atMost: 1.1 }]);
}
