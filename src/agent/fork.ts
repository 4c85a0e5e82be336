import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { CreateWorkspaceOptions, Workspace, WorkspaceInfo } from "../index.js";
import { capReached, hookFailed } from "./errors.js";
import { checkpointField } from "./schema.js";
import type { Call, Definition } from "./tool.js";
import type { ForkTool } from "./types.js";

/** A fork gets the source's current settings, so that forking an old checkpoint cannot bypass a newer host rule. */
function inherited(source: WorkspaceInfo): CreateWorkspaceOptions {
  const { driver, exclude, ignoreFile, maxFileSize, config, compat } = source;
  const { requireStopped, autoDelete, undoLimit, undoMaxAge } = source;
  const labels = { ...source.labels, forkedFrom: source.id };
  return {
    driver,
    exclude,
    ignoreFile,
    maxFileSize,
    labels,
    config,
    compat,
    requireStopped,
    autoDelete,
    undoLimit,
    undoMaxAge,
  };
}

async function create({ thread, options, signal }: Call, from: string): Promise<Workspace> {
  const { createThreadId = randomUUID, forkPath, state } = options;
  let name: string;
  try {
    name = await createThreadId();
    if (typeof name !== "string") throw new TypeError("createThreadId must return a string.");
  } catch (error) {
    throw hookFailed("createThreadId", error);
  }
  const settings = inherited(await thread.workspace.info());
  return thread.store.workspaces.create({ ...settings, name, path: forkPath?.(name), from, state, signal });
}

/**
 * A fork must not wait for its source, so no lock stops two hosts from exceeding `maxForks` together. Each host
 * counts again after forking, and destroys its fork and retries if there are too many.
 */
async function createWithinCap(call: Call, from: string): Promise<Workspace> {
  const { maxForks } = call.options;
  if (maxForks === undefined) return create(call, from);
  const { store, workspace } = call.thread;
  const count = async (): Promise<number> =>
    (await store.workspaces.list()).filter(({ labels }) => labels.forkedFrom === workspace.id).length;
  for (let attempt = 1; (await count()) < maxForks; attempt++) {
    const began = performance.now();
    const made = await create(call, from);
    if ((await count()) <= maxForks) return made;
    await store.workspaces.destroy(made.id, { deleteFiles: true, discard: true });
    // Back off for a random time. Hosts that retried together would all exceed the limit again.
    await setTimeout(Math.random() * attempt * (performance.now() - began));
  }
  throw capReached("forks", maxForks);
}

export const fork: Definition<ForkTool> = {
  name: "fork_sandbox_snapshot",
  description:
    "Start a new thread with its own copy of a saved checkpoint, to try something else there. " +
    "Unsaved changes are not copied: save first. This thread and its files stay as they are.",
  fields: { checkpointId: { ...checkpointField("The checkpoint to copy. Default: the latest."), optional: true } },
  async run(input, call) {
    const [checkpointId, workspace] = await call.thread.withView(
      input.checkpointId,
      async ({ snapshot }) => [snapshot, await createWithinCap(call, snapshot)] as const,
    );
    const result = { checkpointId, destinationThreadId: workspace.name };
    // The hook may run the new thread to completion or call these tools, so it must not block the queue.
    call.releaseQueue();
    try {
      await call.options.onForked?.({ ...result, sourceThreadId: call.options.threadId, workspace });
    } catch (error) {
      throw hookFailed("onForked", error, `The thread ${JSON.stringify(workspace.name)} was still created.`);
    }
    return result;
  },
};
