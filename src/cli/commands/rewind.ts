/** rewind: back to just before a prompt. */
import type { Command } from "commander";
import { turnsOf } from "../../display/conversation.js";
import { counted, localTime, shortId } from "../../display/text.js";
import type { Snapshot, Workspace } from "../../index.js";
import { count } from "../arguments.js";
import { define } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import type { HookFailure } from "../hooks/failures.js";
import { installedAgents, keepingHooks, warnOfChangedHooks, warnOfFailures } from "../hooks/project.js";
import { hasUnsavedSince, promptText } from "../hooks/timeline.js";
import type { RestoreFlags } from "../restoring.js";
import { reportRestore, restoreOptions, UNDO_HINT, withGit, withRestoreFlags } from "../restoring.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { warnOfGaps } from "../warnings.js";

const FIRST_LOOK = 100;

/** Reads only as much of the chain as it must. */
async function findPrompt(session: Session, workspace: Workspace, wanted: number): Promise<Snapshot> {
  const [{ snapshots }, { active }] = [await session.store(), await workspace.info()];
  const hasUnsaved = active !== null && (await hasUnsavedSince(session, workspace, await snapshots.get(active)));
  for (let limit = FIRST_LOOK; ; limit *= 4) {
    const chain = active === null ? [] : await snapshots.log(active, { ...session.call, limit });
    const turns = turnsOf(chain, hasUnsaved);
    const prompts = turns.filter((turn) => turn.number);
    const found = prompts[wanted - 1]?.snapshots[0];
    if (found) return found;
    if (chain.length === limit) continue;
    const [pruned] = turns.find(({ state }) => state === "pruned")?.snapshots ?? [];
    if (pruned)
      throw new CliError(
        "SNAPSHOT_NOT_FOUND",
        `The snapshot before ${promptText(pruned)} has been pruned, so rewind cannot go that far back.`,
        { hint: '"varve log" shows the snapshots that are left, and "varve revert REF" goes to any of them.' },
      );
    const have = prompts.length === 0 ? "no prompt" : `only ${counted(prompts.length, "prompt")}`;
    throw new CliError("SNAPSHOT_NOT_FOUND", `This workspace's history has ${have} to rewind.`, {
      hint:
        installedAgents(workspace).length > 0
          ? '"varve log" shows it.'
          : '"varve hooks install AGENT" records them.',
    });
  }
}

/** A prompt without a snapshot would make the count lead too far back. A revert since then has discarded it. */
async function checkNoneMissed(workspace: Workspace, target: Snapshot, failures: HookFailure[]): Promise<void> {
  const [{ createdAt: revertedAt = "" } = {}] = await workspace.undoPoints();
  const missed = failures.findLast(({ step, at }) => step === "prompt" && at > target.createdAt && at > revertedAt);
  if (!missed) return;
  const message = `The checkpoint before the prompt of ${localTime(missed.at)} failed, so this would go back further than you may expect.`;
  throw new CliError("SNAPSHOT_NOT_FOUND", message, {
    details: { ref: target.id },
    hint: `"varve log" shows what there is. "varve revert ${shortId(target.id)}" goes to before ${promptText(target)}.`,
  });
}

async function rewind(session: Session, wanted: number, flags: RestoreFlags): Promise<void> {
  if (wanted < 1) throw new UsageError("N counts from 1, which is the last prompt.");
  const workspace = await session.workspace();
  const failures = await warnOfFailures(session, workspace);
  const target = await findPrompt(session, workspace, wanted);
  await checkNoneMissed(workspace, target, failures);
  const hooked = installedAgents(workspace);
  const [result, moved] = await keepingHooks(session, workspace, () =>
    withGit(session, workspace, target.repositories, flags, (dryRun) =>
      workspace.revert(target.id, { ...restoreOptions(session, flags), dryRun }),
    ),
  );
  const labels = { ...target.labels, rewound: new Date().toISOString() };
  if (!result.dryRun) await (await session.store()).snapshots.update(target.id, { labels });
  const headline = `${result.dryRun ? "Would rewind" : "Rewound"} to before ${promptText(target)}`;
  reportRestore(session, result, headline, ...moved, result.undoPoint && style.dim(UNDO_HINT));
  warnOfChangedHooks(session, workspace, hooked);
  warnOfGaps(session.out, { ...target, skipped: [] });
}

export function addRewind(program: Command, session: Session): void {
  const command = define(
    program,
    "rewind",
    `restore the files to just before a prompt to a coding agent
    It needs the checkpoints of "varve hooks install". Nothing is lost: "varve undo" takes it back.`,
    {
      rewind: "to before the last prompt; repeat to go further back",
      "rewind 3 --dry-run": '"varve log" has the numbers',
    },
  ).argument("[n]", "how many prompts to go back (default: 1)", count);
  withRestoreFlags(command).action((n: number | undefined, flags: RestoreFlags) => rewind(session, n ?? 1, flags));
}
