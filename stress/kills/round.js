/** One operation, one attempt to kill it, and the checks of what the next open finds. */
import { expectOneOf, expectSound } from "../audit.js";
import { CALLS } from "../calls.js";

/** After these every snapshot is read again. After the others, its digest and a full verify vouch for it. */
const MOVES_DATA = ["gc", "repair"];

async function strike({ killer, tally }, world, call) {
  const isHit = await killer.strike(world, call);
  world.history.push(`${isHit ? "killed" : "acknowledged"}: ${JSON.stringify(call)}`);
  if (!isHit) tally.add("calls that ended first, and are not counted");
  else for (const figure of ["kills", `kills in ${call[0]}`, `kills on ${world.driver}`]) tally.add(figure);
  return isHit;
}

function repeat(world, [name, ...args]) {
  world.history.push(`repeated: ${name}`);
  return CALLS[name](world.store, ...args);
}

function describeProgress(taken, steps) {
  if (taken === steps) return "done";
  return taken === 0 ? "undone" : "between two steps";
}

/** Resolves to whether the kill hit. `operation` is one of operations.js. */
export async function playRound(campaign, world, operation) {
  const { tally, tamper } = campaign;
  const {
    call,
    steps,
    check,
    damage,
    isRepeatable = () => true,
    simplify = (state) => state,
  } = await operation(world);
  const observe = async (options) => simplify(await world.observe(options));
  const states = [await observe()];
  for (const step of steps) states.push(step(states.at(-1)));
  const finished = states.slice(-1);
  const earlierRecoveries = world.recoveries.size;
  await world.close();
  damage?.();

  const isHit = await strike(campaign, world, call);
  if (isHit && !damage && world.random.chance(0.15)) await strike(campaign, world, ["recover"]);
  if (isHit) await tamper?.(world);

  await world.open();
  // The damage was there before the kill, and needs a repair that comes to its end.
  if (isHit && damage) await repeat(world, call);
  const state = await observe({ afresh: MOVES_DATA.includes(call[0]) });
  const taken = expectOneOf(state, states, `The state is not one that ${call[0]} may leave`);
  if (!isHit) expectOneOf(state, finished, "What was acknowledged is not done");
  await expectSound(world.store);
  if (isHit && steps.length > 0) tally.add(`kills that left a change ${describeProgress(taken, steps.length)}`);
  tally.add("reverts that the next open finished", world.recoveries.size - earlierRecoveries);

  let isDone = !isHit || (steps.length > 0 && taken === steps.length);
  // Not always, so that what kills leave behind also piles up.
  if (!isDone && isRepeatable(state) && world.random.chance(0.5)) {
    await repeat(world, call);
    expectOneOf(await observe(), finished, "The call has not done its work at the second attempt");
    isDone = true;
  }
  await check?.(isDone);
  return isHit;
}
