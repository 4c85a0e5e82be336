import type { FreezeHooks } from "../index.js";
import { capReached } from "./errors.js";
import { NAME_LENGTH } from "./schema.js";
import type { Call, Definition } from "./tool.js";
import type { SaveTool } from "./types.js";

/**
 * Enforces `maxSaves` inside the hooks. They run under the workspace lock, so no process can change the count
 * before the snapshot is committed.
 */
function withinCap({ thread: { store, workspace }, options: { maxSaves, freeze, thaw } }: Call): FreezeHooks {
  if (maxSaves === undefined) return { freeze, thaw };
  const checkLimit = async (): Promise<void> => {
    const taken = await store.snapshots.list({ workspace: workspace.id });
    if (taken.filter(({ labels }) => "threadId" in labels).length >= maxSaves) throw capReached("saves", maxSaves);
  };
  // Do not add a `freeze` hook: the library would then assume that the sandbox is frozen.
  if (!freeze) return { thaw: () => checkLimit().finally(thaw) };
  let withinLimit = false;
  return {
    async freeze() {
      await checkLimit();
      withinLimit = true;
      await freeze();
    },
    thaw: () => withinLimit && thaw?.(),
  };
}

export const save: Definition<SaveTool> = {
  name: "save_sandbox_snapshot",
  description:
    "Save the sandbox's files as they are now, as a checkpoint that never changes. " +
    "Do so before a risky step, and when a result is ready. Returns the checkpointId that the other tools take.",
  fields: {
    label: {
      description: 'A short name for the checkpoint, such as "tests pass".',
      maxLength: NAME_LENGTH,
      rule: {
        pattern: /^(?!@)(?=.*\S)[^\p{Cc}\p{Surrogate}]+$/u,
        expected: 'one line of text that does not start with "@"',
      },
    },
  },
  async run({ label }, call) {
    const { threadId, runId, writer } = call.options;
    const labels = { threadId, ...(runId !== undefined && { runId }) };
    const { id } = await call.thread.workspace.snapshot({
      name: label,
      labels,
      writer,
      signal: call.signal,
      ...withinCap(call),
    });
    return { checkpointId: id, label, threadId };
  },
};
