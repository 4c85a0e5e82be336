import { watch } from "node:fs";
import { Caller } from "../caller.js";

const sleeper = new Int32Array(new SharedArrayBuffer(4));
/** What follows a commit is often brief, and is what recovery is for. So many kills wait for the next one. */
const AFTER_COMMIT = { share: 0.4, withinMs: 6 };

function succeeded(outcome) {
  if (outcome.error) throw new Error(`The victim's call failed: ${outcome.error.text}`);
  return outcome;
}

/** Calls `action` after a time that need not be whole milliseconds, unless `signal` comes first. */
function after(delay, signal, action) {
  const due = performance.now() + delay;
  const timer = setTimeout(() => {
    Atomics.wait(sleeper, 0, 0, due - performance.now());
    action();
  }, delay - 1);
  signal.addEventListener("abort", () => clearTimeout(timer));
}

function atNextCommit(storePath, signal, action) {
  const watcher = watch(storePath, { signal }, (_, file) => {
    if (file !== "catalog.db-wal") return;
    watcher.close();
    action();
  });
}

/** Has calls made by a process that it kills at a random moment. */
export class Killer {
  /** How long each call may take on each driver. It grows with every hit, so that the ends of calls are reached too. */
  #spans = new Map();
  #victim = new Caller();
  /** Starts up meanwhile. */
  #next = new Caller();

  /** Resolves to whether the kill hit the call in flight. Otherwise the call was acknowledged. */
  async strike({ storePath, driver, random }, call) {
    const [victim, [name], ended] = [this.#victim, call, new AbortController()];
    const spans = this.#spans.get(name) ?? {};
    const span = spans[driver] ?? Object.values(spans)[0];
    const [moment, lag, awaitsCommit] = [random.fraction(), random.fraction(), random.chance(AFTER_COMMIT.share)];
    const kill = () => victim.kill();
    const killAfterCommit = () =>
      atNextCommit(storePath, ended.signal, () => after(lag * AFTER_COMMIT.withinMs, ended.signal, kill));

    // A recovery begins with the open.
    if (name !== "recover") succeeded(await victim.call(storePath, ["open"]));
    let begun;
    const outcome = await victim.call(storePath, call, () => {
      begun = performance.now();
      // The first call of each name is only timed.
      if (span) after(moment * span, ended.signal, awaitsCommit ? killAfterCommit : kill);
    });
    ended.abort();
    const took = performance.now() - begun;
    this.#spans.set(name, { ...spans, [driver]: outcome.killed ? 1.05 * span : ((span ?? took) + took) / 2 });

    if (victim.killed) {
      await victim.kill();
      [this.#victim, this.#next] = [this.#next, new Caller()];
    } else {
      succeeded(await victim.call(storePath, ["close"]));
    }
    return succeeded(outcome).killed === "in flight";
  }

  async close() {
    await Promise.all([this.#victim.kill(), this.#next.kill()]);
  }
}
