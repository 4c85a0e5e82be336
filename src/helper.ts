/** The entry point of the helper process. */
import { copyInUse } from "./files/in-use/consistent-copy.js";
import { moveLogsBack, truncateLogs } from "./files/in-use/logs.js";
import { awaitWriters } from "./files/in-use/open-for-writing.js";
import type { HelperAnswer, HelperTask } from "./platform/helper.js";
import { answer, type Job } from "./platform/pool.js";
import { dieWithParent } from "./platform/processes.js";
import { hasStuckThread } from "./platform/suspend.js";

const TASKS: HelperTask<never, unknown>[] = [awaitWriters, copyInUse, truncateLogs, moveLogsBack];

dieWithParent(Number(process.argv[2]));

process.on("message", async ({ name, input }: Job) => {
  const task = TASKS.find((each) => each.name === name) as HelperTask<unknown, unknown>;
  const { reply } = await answer(task, undefined, input);
  const isLast = hasStuckThread();
  // The helper exits without waiting to be killed, because the suspended process may be the host itself.
  process.send?.({ ...reply, isLast } satisfies HelperAnswer, () => isLast && process.exit());
});
