import { type ApplyConflict, VarveError } from "../index.js";
import { ToolError } from "./errors.js";
import { bounded } from "./history.js";
import { checkpointField, NAME_LENGTH, pathField } from "./schema.js";
import { Thread } from "./thread.js";
import type { Definition } from "./tool.js";
import type { ApplyTool } from "./types.js";

/** A missing thread and an unrelated thread give the same error, so that a model cannot probe for other threads. */
async function forkOf({ store, workspace }: Thread, threadId: string): Promise<Thread> {
  const forks = await store.workspaces.list({ labels: { forkedFrom: workspace.id } });
  if (forks.some(({ name }) => name === threadId)) return Thread.open(store, threadId);
  throw new ToolError("WORKSPACE_NOT_FOUND", "This thread has no such fork. Use the id that forking returned.");
}

function boundedConflicts(conflicts: ApplyConflict[]): ReturnType<typeof bounded<ApplyConflict>> {
  return bounded(conflicts.map(({ renamedTo, ...conflict }) => conflict));
}

async function explain(error: unknown): Promise<never> {
  if (!(error instanceof VarveError)) throw error;
  if (error.details.reason === "needs-base") {
    const advice = "The common ancestor is no longer known, so this checkpoint cannot be applied.";
    throw new ToolError(error.code, advice, { reason: "needs-base" }, error);
  }
  if (error.code !== "APPLY_CONFLICT") throw error;
  const [conflicts, truncated] = await boundedConflicts(error.details.conflicts as ApplyConflict[]);
  const list = conflicts.map(({ path, reason }) => `${JSON.stringify(path)} (${reason})`).join(", ");
  const advice = `Nothing was changed, because of conflicts in ${list}${truncated ? " and more" : ""}. Set onConflict to continue.`;
  throw new ToolError(error.code, advice, { conflicts }, error);
}

export const apply: Definition<ApplyTool> = {
  name: "apply_sandbox_snapshot",
  description:
    "Merge what a checkpoint changed into the sandbox's files, usually to bring back the work of a fork. " +
    "Unsaved changes stay. By default a conflict changes nothing, and the error lists the paths. " +
    "Save afterwards to keep the result.",
  fields: {
    threadId: {
      description: "The fork of this thread that has the checkpoint. Default: this thread.",
      maxLength: NAME_LENGTH,
      optional: true,
    },
    checkpointId: { ...checkpointField("The checkpoint to apply. Default: that thread's latest."), optional: true },
    path: { ...pathField("Apply only the changes to this file or directory."), optional: true },
    onConflict: {
      description:
        '"fail" (default), "markers" to write both sides into the file, "ours" to keep the sandbox\'s, or "theirs".',
      maxLength: 7,
      rule: { pattern: /^(fail|markers|ours|theirs)$/, expected: '"fail", "markers", "ours" or "theirs"' },
      optional: true,
    },
  },
  async run({ threadId, checkpointId, path, onConflict }, { thread, signal, options }) {
    const { writer, freeze, thaw } = options;
    const source =
      threadId === undefined || threadId === options.threadId ? thread : await forkOf(thread, threadId);
    return source.withView(checkpointId, async ({ snapshot }) => {
      const paths = path === undefined ? undefined : [path];
      const done = await thread.workspace
        .apply(snapshot, { paths, onConflict, writer, freeze, thaw, signal })
        .catch(explain);
      const [changes, cutChanges] = await bounded(done.changes.map(({ path, kind }) => ({ path, kind })));
      const [conflicts, cutConflicts] = await boundedConflicts(done.conflicts);
      return {
        checkpointId: snapshot,
        changes,
        conflicts,
        truncated: cutChanges || cutConflicts,
        totals: done.totals.files,
        keptPaths: done.kept.length,
      };
    });
  },
};
