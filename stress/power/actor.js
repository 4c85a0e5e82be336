/** The process that loses its power: `actor.js PLOT MARKS [STEP]` plays the story, or runs one step of it again. */
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { stepsOf, World } from "./story.js";

const [plot, marks, only] = [JSON.parse(process.argv[2]), fs.openSync(process.argv[3], "w"), process.argv[4]];

// So that to whoever opens the store next, the machine has rebooted.
const { readFileSync } = fs;
fs.readFileSync = (path, ...rest) =>
  path === "/proc/sys/kernel/random/boot_id" ? "an earlier boot" : readFileSync(path, ...rest);
syncBuiltinESMExports();

const world = new World(plot);
for (const [index, step] of stepsOf(plot).entries()) {
  if (only !== undefined && index !== Number(only)) continue;
  const mark = (phase) => fs.writeSync(marks, `${JSON.stringify({ index, phase, again: only !== undefined })}\n`);
  if (only === undefined) {
    mark("prepare");
    await step.prepare?.(world);
  }
  mark("run");
  if (only !== undefined) await world.open();
  await step.run(world);
  mark("done");
}
// Closing would tidy up, which a power loss does not.
process.kill(process.pid, "SIGKILL");
