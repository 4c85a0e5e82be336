import { type ApplyConflict, VarveError } from "../index.js";
import { bounded } from "./history.js";
import { Refusal } from "./refusals.js";
import { checkpointField, NAME_LENGTH, pathField } from "./schema.js";
import { Thread } from "./thread.js";
import type { Definition } from "./tool.js";
import type { ApplyTool } from "./types.js";

/** One answer for a thread that is missing and for one that is another's, so that a model learns nothing of those. */
async function forkOf({ store, workspace }: Thread, threadId: string): Promise<Thread> {
  const forks = await store.workspaces.list({ labels: { forkedFrom: workspace.id } });
  if (forks.some(({ name }) => name === threadId)) return Thread.open(store, threadId);
  throw new Refusal("WORKSPACE_NOT_FOUND", "This thread has no such fork. Use the id that forking returned.");
}

function briefly(conflicts: ApplyConflict[]): ReturnType<typeof bounded<ApplyConflict>> {
  return bounded(conflicts.map(({ renamedTo, ...conflict }) => conflict));
}

async function explain(error: unknown): Promise<never> {
  if (!(error instanceof VarveError)) throw error;
  if (error.details.reason === "needs-base") {
    const advice = "The checkpoint that both went on from is no longer known, so this one cannot be applied.";
    throw new Refusal(error.code, advice, { reason: "needs-base" }, error);
  }
  if (error.code !== "APPLY_CONFLICT") throw error;
  const [conflicts, truncated] = await briefly(error.details.conflicts as ApplyConflict[]);
  const list = conflicts.map(({ path, reason }) => `${JSON.stringify(path)} (${reason})`).join(", ");
  const advice = `Nothing was changed, because of conflicts in ${list}${truncated ? " and more" : ""}. Give onConflict to go ahead.`;
  throw new Refusal(error.code, advice, { conflicts }, error);
}

export const apply: Definition<ApplyTool> = {
  name: "apply_sandbox_snapshot",
  description:
    "Merge what a checkpoint changed into the sandbox's files, usually to bring back the work of a fork. " +
    "Unsaved changes stay. By default a conflict changes nothing, and the error lists the paths. Save afterwards to keep the result.",
  fields: {
    threadId: {
      description: "A thread that was forked from this one, whose checkpoint it is. Default: this thread.",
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
    return source.holding(checkpointId, async ({ snapshot }) => {
      const paths = path === undefined ? undefined : [path];
      const done = await thread.workspace
        .apply(snapshot, { paths, onConflict, writer, freeze, thaw, signal })
        .catch(explain);
      const [changes, cutChanges] = await bounded(done.changes.map(({ path, kind }) => ({ path, kind })));
      const [conflicts, cutConflicts] = await briefly(done.conflicts);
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
