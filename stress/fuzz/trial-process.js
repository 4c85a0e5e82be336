/** Feeds inputs to the parsers, in a process that `trial.js` watches. It works in its current directory. */
import { mkdirSync, openSync, writeSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { Dice } from "./dice.js";
import { CANARY } from "./files.js";
import { Host } from "./host.js";
import { TARGETS } from "./targets/index.js";
import { BATCH, CAPS, PROGRESS_FILE } from "./trial.js";

const { seed, plan } = JSON.parse(process.argv[2]);
const varve = await import(pathToFileURL(resolve("varve.mjs")));
const codec = new varve.NodeCodec();
const progress = openSync(PROGRESS_FILE, "r+");
mkdirSync(CANARY);

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

async function feedOne(name, number, context, tally) {
  const { feed, rate } = TARGETS[name];
  // Written first, so that it outlasts a crash.
  writeSync(progress, `${name} ${number}`.padEnd(40), 0);
  const dice = new Dice(seed, name, number);
  dice.rate = rate * dice.pick([0.5, 1, 1, 2]);
  const started = cpuMs();
  const isAccepted = await feed({ ...context, dice });
  const [ms, peakMiB] = [cpuMs() - started, process.resourceUsage().maxRSS / 1024];
  if (ms > CAPS.cpuMs) throw new Error(`It took ${Math.round(ms)} ms of processor time.`);
  if (peakMiB > CAPS.residentMiB) throw new Error(`The process grew to ${Math.round(peakMiB)} MiB.`);
  tally[isAccepted ? "accepted" : "refused"]++;
  if (isAccepted && dice.faults > 0) tally.acceptedOdd++;
  Object.assign(tally, { peakMiB, slowestMs: Math.max(tally.slowestMs, ms), cpuMs: tally.cpuMs + ms });
}

async function feedAll({ name, from, to }) {
  const { hasStore, prepare } = TARGETS[name];
  const tally = { name, accepted: 0, acceptedOdd: 0, refused: 0, slowestMs: 0, cpuMs: 0 };
  for (let first = from; first < to; first += BATCH) {
    const context = { varve, codec, host: hasStore ? await Host.open(varve) : undefined };
    Object.assign(context, await prepare?.(context));
    for (let number = first; number < Math.min(to, first + BATCH); number++)
      await feedOne(name, number, context, tally);
    await context.host?.close();
  }
  return tally;
}

const send = (message) => new Promise((sent) => process.send(message, sent));

try {
  for (const step of plan) await send({ tally: await feedAll(step) });
} catch (error) {
  await send({ failure: inspect(error, { depth: 3, maxStringLength: 300, maxArrayLength: 20 }).slice(0, 6000) });
  process.exit(1);
}
