/**
 * The kinds of writer. Each has:
 *
 * - `prepare(directory, settings)`, which makes its files as they are before the first step;
 * - `open(directory, settings)`, which gives `{ step(number), close() }` in the writer's process, or else a `command`;
 * - `check(directory, settings)`, which throws if a copy is torn, and returns the number of steps that it holds if it can tell;
 * - `revert`: whether a revert beside it "succeeds" or "is refused". Where that depends on the moment, neither.
 */
import { appendAndClose, openLog } from "./appends.js";
import { build, gitCheckout } from "./builds.js";
import { sharedMap } from "./map.js";
import { postgres } from "./postgres.js";
import { sqliteReconnecting, sqliteRollback, sqliteWal } from "./sqlite.js";

export const KINDS = [
  sqliteWal,
  sqliteRollback,
  sqliteReconnecting,
  postgres,
  sharedMap,
  openLog,
  appendAndClose,
  build,
  gitCheckout,
];
