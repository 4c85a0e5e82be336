/** The process that suffers the faults. It is sent a job, and tells of each trial before and after it. */
import { once } from "node:events";
import { inspect } from "node:util";
import { stepsOf } from "../power/story.js";
import { Random } from "../random.js";
import { KINDS } from "./faults.js";
import { staged, trial } from "./trial.js";

const tell = (message) => new Promise((resolve) => process.send(message, resolve));
const [{ kind, scenes, ...job }] = await once(process, "message");

for (const known of scenes) {
  const scene = { ...stepsOf(job.plot)[known.index], ...known };
  const random = new Random(job.plot.seed, kind, scene.index);
  const dryRun = (watch) => staged(job.plot, scene, (world) => watch(() => scene.run(world)));
  for await (const fault of KINDS[kind]({ ...job, scene, random, dryRun })) {
    await tell({ trying: `"${scene.name}" with ${fault.label}`, index: scene.index });
    await trial(job.plot, scene, fault).then(
      (verdict) => tell({ verdict }),
      (error) => tell({ failure: inspect(error, { depth: 6 }) }),
    );
  }
}
process.disconnect();
