/** Reads a chain of snapshots as the conversation with a coding agent whose hooks took them. */

import type { Snapshot } from "../index.js";

/** The values of the label `step`: before a prompt, after a tool call, and at the end of a turn. */
export type StepKind = "prompt" | "tool" | "end";

/** The snapshots of one prompt, or one snapshot that no hook took. */
export interface Turn<Item extends Snapshot = Snapshot> {
  /** Oldest first. */
  snapshots: Item[];
  /** Why it is not a prompt that can be rewound. "pruned" means that the chain lacks the snapshot before it. */
  state?: "rewound" | "continued" | "pruned";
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

/** All steps of a turn have the same. */
const promptOf = ({ labels, description }: Snapshot): string => JSON.stringify([labels.conversation, description]);

function continues(snapshot: Snapshot, before: Snapshot | undefined): boolean {
  if (!before || !stepOf(before) || stepOf(snapshot) === "prompt") return false;
  return promptOf(before) === promptOf(snapshot);
}

/**
 * Groups a chain into turns. Both are newest first. `hasUnsaved` says whether the files differ from its tip. The
 * numbers end at a pruned prompt, since they would be too low from there on.
 */
export function turnsOf<Item extends Snapshot>(chain: readonly Item[], hasUnsaved = false): Turn<Item>[] {
  const turns: Turn<Item>[] = [];
  const oldest = new Map(
    chain.flatMap((each, index) => (stepOf(each) === "prompt" ? [[promptOf(each), index]] : [])),
  );
  const stateOf = (first: Item, index: number): Turn["state"] => {
    if (stepOf(first) === "prompt") return isRewound(first, chain[index - 1], hasUnsaved) ? "rewound" : undefined;
    // Without a description, the hooks never saw the prompt.
    if (!stepOf(first) || first.description === null) return undefined;
    return (oldest.get(promptOf(first)) ?? -1) > index ? "continued" : "pruned";
  };
  let [later, prompts, isCounting] = [[] as Item[], 0, true];
  for (const [index, snapshot] of chain.entries()) {
    later.push(snapshot);
    if (stepOf(snapshot) && continues(snapshot, chain[index + 1])) continue;
    const state = stateOf(snapshot, index);
    isCounting &&= state !== "pruned";
    const counts = isCounting && stepOf(snapshot) === "prompt" && !state;
    turns.push({ snapshots: later.reverse(), state, ...(counts && { number: ++prompts }) });
    later = [];
  }
  return turns;
}
