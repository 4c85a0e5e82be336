/** The far end of `runApart`. */
import { inspect } from "node:util";

const [part, options] = process.argv.slice(2);
const endGroup = () => process.kill(-process.pid, "SIGKILL");
const end = (outcome) => process.send(outcome, endGroup);
const fail = (error) => end({ failure: inspect(error, { depth: 6 }) });
process.on("disconnect", endGroup).on("uncaughtException", fail);

const { run } = await import(`./${part}/index.js`);
await run({ ...JSON.parse(options), log: (line) => process.send({ line }) }).then(
  (figures) => end({ figures }),
  fail,
);
