/** Reads a chain of snapshots as the conversation with a coding agent whose hooks took them. */

import type { Snapshot } from "../index.js";

/** The values of the label `step`: before a prompt, after a tool call, and at the end of a turn. */
export type StepKind = "prompt" | "tool" | "end";

/** The snapshots of one prompt, or one snapshot that no hook took. */
export interface Turn<Item extends Snapshot = Snapshot> {
  /** Oldest first. The snapshot before the prompt may have been pruned. */
  snapshots: Item[];
  /** The N of `rewind N`. */
  number?: number;
}

export function stepOf({ labels: { step, agent } }: Snapshot): StepKind | undefined {
  return agent !== undefined && (step === "prompt" || step === "tool" || step === "end") ? step : undefined;
}

/** What caused a snapshot, in a word or two. */
export function stepTitle(snapshot: Snapshot): string | undefined {
  const titles = { prompt: "before the prompt", tool: snapshot.labels.tool ?? "a tool", end: "end of turn" };
  const step = stepOf(snapshot);
  return step && titles[step];
}

/**
 * A rewind goes to a prompt's snapshot, and so leaves it in the chain. It counts as a prompt again if the rewind is
 * undone, which brings back its steps or its unsaved changes.
 */
function isRewound({ labels }: Snapshot, next: Snapshot | undefined, hasUnsaved: boolean): boolean {
  if (labels.rewound === undefined) return false;
  if (!next) return !hasUnsaved;
  return next.createdAt >= labels.rewound && stepOf(next) !== "tool" && stepOf(next) !== "end";
}

function continues(snapshot: Snapshot, before: Snapshot | undefined): boolean {
  const isSamePrompt =
    before?.labels.conversation === snapshot.labels.conversation && before?.description === snapshot.description;
  return isSamePrompt && stepOf(before as Snapshot) !== undefined && stepOf(snapshot) !== "prompt";
}

/** Groups a chain into turns. Both are newest first. `hasUnsaved` says whether the files differ from its tip. */
export function turnsOf<Item extends Snapshot>(chain: readonly Item[], hasUnsaved = false): Turn<Item>[] {
  const turns: Turn<Item>[] = [];
  let [later, prompts] = [[] as Item[], 0];
  for (const [index, snapshot] of chain.entries()) {
    later.push(snapshot);
    if (stepOf(snapshot) && continues(snapshot, chain[index + 1])) continue;
    const counts = stepOf(snapshot) === "prompt" && !isRewound(snapshot, chain[index - 1], hasUnsaved);
    turns.push({ snapshots: later.reverse(), ...(counts && { number: ++prompts }) });
    later = [];
  }
  return turns;
}
