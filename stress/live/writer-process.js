/** The far end of a `Writer`. It answers each line of input after its next step, and the end of input with a last report. */
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { KINDS } from "./kinds/index.js";

const [name, directory, settings] = process.argv.slice(2);
const kind = KINDS.find((each) => each.name === name);
const { step, close } = await kind.open(directory, JSON.parse(settings));

let [steps, gapMs, last, isAsked, isOver] = [0, 0, performance.now(), false, false];
process.stdin
  .on("data", () => {
    isAsked = true;
  })
  .on("end", () => {
    isOver = true;
  });

try {
  while (!isOver) {
    await step(steps + 1);
    steps++;
    const now = performance.now();
    [gapMs, last] = [Math.max(gapMs, now - last), now];
    if (isAsked) {
      console.log(JSON.stringify({ steps, gapMs }));
      [gapMs, isAsked] = [0, false];
    }
    await (kind.restMs ? sleep(kind.restMs) : setImmediate());
  }
} finally {
  await close?.();
}
console.log(JSON.stringify({ steps, gapMs }));
