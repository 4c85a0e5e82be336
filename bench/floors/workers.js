import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";

/** Neighbouring frames go to one worker, so that two seldom wait for one directory's lock. */
const FRAMES_PER_MESSAGE = 4;
/** A worker's next message is waiting when it finishes one. */
const MESSAGES_IN_FLIGHT = 2;

function* inBatches(frames) {
  let batch = [];
  for (const frame of frames) {
    if (batch.push(frame) < FRAMES_PER_MESSAGE) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

/** Starts a worker, and returns a function that calls one of its tasks. An error in it ends the process. */
function startWorker(workerData) {
  const worker = new Worker(new URL("worker.js", import.meta.url), { workerData });
  const waiting = [];
  worker.on("message", (reply) => waiting.shift()(reply));
  return (task, input) => {
    worker.postMessage({ task, input });
    return new Promise((resolve) => waiting.push(resolve));
  };
}

/** Runs `task` on every frame, on a thread for each core. `frames` is read only as fast as they need it. */
export async function shareOut(task, paths, frames, onDone) {
  const workers = Array.from({ length: availableParallelism() }, () => startWorker(paths));
  const batches = inBatches(frames);
  const feed = async (call) => {
    for (const batch of batches) {
      const results = await call(task, batch);
      if (onDone) for (const [i, frame] of batch.entries()) onDone(frame, results[i]);
    }
  };
  await Promise.all(
    workers.map(async (call) => {
      await Promise.all(Array.from({ length: MESSAGES_IN_FLIGHT }, () => feed(call)));
      await call("finish");
    }),
  );
}
