import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { Semaphore } from "../../src/platform/semaphore.ts";
import { SLICE_MS, TimeSlice } from "../../src/platform/time-slice.ts";

/** Takes seats by name, and notes who has been let in. */
function queueFor(seats) {
  const admitted = [];
  const take = async (name, wait) => {
    const leave = await seats.acquire(wait);
    admitted.push(name);
    leave();
  };
  return { admitted, take };
}

it("gives seats in order of arrival, the urgent first, and none to a call that gave up", async () => {
  const seats = new Semaphore(1);
  const { admitted, take } = queueFor(seats);
  const leave = await seats.acquire();
  const impatient = new AbortController();
  const waits = [take("a"), take("b", { signal: impatient.signal }), take("c"), take("d", { urgent: true })];

  impatient.abort();
  await expect(waits[1]).rejects.toMatchObject({ code: "ABORTED" });
  expect(admitted).toEqual([]);
  leave();
  await Promise.allSettled(waits);
  expect(admitted).toEqual(["d", "a", "c"]);
  expect(seats.idle).toBe(true);
});

it("gives the event loop a turn between any two calls that waited for the thread", async () => {
  const timeSlice = new TimeSlice();
  while (!timeSlice.isOver) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SLICE_MS);
  let [turn, counting] = [0, true];
  const count = async () => {
    for (; counting; turn++) await setImmediate();
  };
  const counter = count();
  const turns = await Promise.all(Array.from({ length: 20 }, () => timeSlice.yieldIfOver().then(() => turn)));
  counting = false;
  await counter;
  expect(new Set(turns).size).toBe(20);
  expect(turns).toEqual(turns.toSorted((a, b) => a - b));
});
