// Preloaded into the command line. A wait for a lock never wakes, so the call cannot notice that it was cancelled.
import { openSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import timers from "node:timers/promises";
import { fileURLToPath } from "node:url";

timers.setTimeout = () => {
  // The test sees this among the process's open files.
  openSync(fileURLToPath(import.meta.url), "r");
  return new Promise(() => setInterval(() => {}, 60_000));
};
syncBuiltinESMExports();
