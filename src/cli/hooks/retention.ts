/** The retention policy that comes with the hooks. */

import { existsSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { LongCall, RetentionPolicy, Workspace } from "../../index.js";

/** Marks the snapshots that nobody asked for by hand. */
export const AUTOMATIC = { automatic: "true" };

/** Every step of the last day and the last 200, then one an hour, then one a day. */
const HOOK_RETENTION: RetentionPolicy = {
  keepLast: 200,
  keepWithin: "1d",
  keepHourly: 48,
  keepDaily: 14,
  labels: AUTOMATIC,
};

/** Once this file exists, a workspace has no policy only if its user has dropped it. */
const markerOf = ({ statePath }: Workspace): string => join(dirname(statePath), "hook-retention");

/** Keeps a policy that the workspace has already. */
export async function setRetention(workspace: Workspace, call: LongCall): Promise<void> {
  if ((await workspace.info()).retention === null) await workspace.update({ retention: HOOK_RETENTION }, call);
  writeFileSync(markerOf(workspace), "", { mode: 0o600 });
}

/** For hooks that came with a clone, a fork or a pull, where `hooks install` has never run. */
export async function setRetentionOnce(workspace: Workspace, call: LongCall): Promise<void> {
  if (!existsSync(markerOf(workspace))) await setRetention(workspace, call);
}

/** Keeps a policy that the user has changed. */
export async function dropRetention(workspace: Workspace, call: LongCall): Promise<void> {
  if (isDeepStrictEqual((await workspace.info()).retention, HOOK_RETENTION))
    await workspace.update({ retention: null }, call);
  rmSync(markerOf(workspace), { force: true });
}
