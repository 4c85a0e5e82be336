/** Takes the snapshot for one event of a coding agent. */

import { spawn } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stepOf } from "../../display/conversation.js";
import { quoted } from "../../display/text.js";
import type { Store, Workspace } from "../../index.js";
import type { HookEvent } from "./event.js";
import { recordFailure } from "./failures.js";
import type { HookRequest } from "./request.js";
import { AUTOMATIC, setRetentionOnce } from "./retention.js";

const RETENTION_EVERY_MS = 10 * 60_000;
/** How far back to look for a conversation's prompt, if another conversation has taken snapshots since. */
const SEARCHED = 100;

export async function findWorkspace(store: Store, directories: readonly string[]): Promise<Workspace> {
  for (const directory of directories) {
    const workspace = await store.workspaces.find(directory);
    if (workspace) return workspace;
  }
  throw new Error(`${quoted(directories[0] ?? ".")} is not in a workspace of the store at ${quoted(store.path)}.`);
}

async function promptOf(
  store: Store,
  workspace: Workspace,
  { conversation }: HookEvent,
): Promise<string | undefined> {
  const { active } = await workspace.info();
  for (const limit of active === null ? [] : [1, SEARCHED]) {
    const chain = await store.snapshots.log(active as string, { limit });
    const found = chain.find((each) => stepOf(each) && each.labels.conversation === conversation);
    if (found) return found.description ?? undefined;
  }
  return undefined;
}

/** Runs a varve command for the workspace in a process that the agent does not wait for. */
function runDetached(store: Store, workspace: Workspace, args: string[]): void {
  const argv = [process.argv[1] as string, ...args, "--store", store.path, "--workspace", workspace.id];
  spawn(process.execPath, argv, { cwd: "/", detached: true, stdio: "ignore" })
    .on("error", () => {})
    .unref();
}

/** For a process that must not apply the retention policy itself, since the agent is waiting for it. */
export async function pruneInBackground(store: Store, workspace: Workspace): Promise<void> {
  const stamp = join(dirname(workspace.statePath), "hook-pruned");
  const last = statSync(stamp, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (Math.abs(Date.now() - last) < RETENTION_EVERY_MS || !(await workspace.info()).retention) return;
  writeFileSync(stamp, "\n", { mode: 0o600 });
  runDetached(store, workspace, ["prune", "--retention"]);
}

export function noteFailure(request: HookRequest, event: HookEvent | undefined, error: unknown): void {
  const { agent = request.agent, kind: step, prompt, directories = [] } = event ?? {};
  recordFailure(request, { agent, step, prompt, directories: [...directories, ...request.directories] }, error);
}

export function tooSlow(): Error {
  return new Error("The snapshot took too long, and the agent went on without it.");
}

/** Returns the workspace if it found one. It never fails: a failure is recorded for later commands to report. */
export async function checkpoint(
  open: () => Promise<Store>,
  request: HookRequest,
  event: HookEvent,
  cancelled: AbortSignal,
): Promise<Workspace | undefined> {
  const { kind: step, agent, conversation, tool } = event;
  if (step === undefined) return undefined;
  const stop = new AbortController();
  let isLate = false;
  const timer = setTimeout(() => {
    isLate = true;
    stop.abort();
  }, request.deadline - Date.now());
  const cancel = (): void => stop.abort();
  cancelled.addEventListener("abort", cancel);
  let found: [Store, Workspace] | undefined;
  try {
    const store = await open();
    const workspace = await findWorkspace(store, [...event.directories, ...request.directories]);
    found = [store, workspace];
    await workspace.snapshot({
      description: step === "prompt" ? event.prompt : await promptOf(store, workspace, event),
      labels: { ...AUTOMATIC, agent, step, ...(conversation && { conversation }), ...(tool && { tool }) },
      // A prompt and the end of a turn get a snapshot even if nothing changed, but only one.
      ifChanged: step === "tool",
      skipDuplicate: true,
      allowEmpty: true,
      // One file that cannot be held still must not cost the checkpoint of all others. `log` and `rewind` name it.
      allowUnstable: true,
      signal: stop.signal,
    });
    // The checkpoint has not failed if this does, and the next one tries again.
    await setRetentionOnce(workspace, { signal: stop.signal }).catch(() => {});
  } catch (error) {
    noteFailure(request, event, isLate ? tooSlow() : error);
    // Otherwise a change too large for the deadline would make every later checkpoint fail too.
    if (isLate && found)
      runDetached(...found, ["snapshot", "--if-changed", "--allow-unstable", "-l", "automatic=true"]);
  } finally {
    clearTimeout(timer);
    cancelled.removeEventListener("abort", cancel);
  }
  return found?.[1];
}
